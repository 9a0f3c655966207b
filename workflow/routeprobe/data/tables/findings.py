"""What is wrong with a user's files, and what they should know. Each kind is one line, with a count."""

import re
from collections import Counter

from routeprobe.core.errors import raise_if_any

_PARTICULARS = re.compile(r"""(?<!\w)'.*?'(?!\w)|".*?"|\d[\d,]*""")


class Findings:
    """The problems and notes that reading has gathered, to be told at once."""

    def __init__(self) -> None:
        self._problems: dict[str, list[tuple[str, str]]] = {}
        self._notes: dict[str, str] = {}
        self._note_counts: Counter[str] = Counter()

    def problem(self, where: str, what: str, kind: str | None = None) -> None:
        """Add a problem. Those that differ only in rows, numbers and quoted text, or share `kind`, are one line."""
        column = re.search(r", column (\D.*)", where)
        key = f"{column[1] if column else ''}: {kind or without_particulars(what)}"
        self._problems.setdefault(key, []).append((where, what))

    def note(self, kind: str, sentence: str) -> None:
        """Add a sentence for the user. Of one kind, only the first is kept, with a count."""
        self._notes.setdefault(kind, sentence)
        self._note_counts[kind] += 1

    def raise_if_any(self, heading: str) -> None:
        """Raise an `InputError` with a line for each kind of problem, if there is one."""
        raise_if_any(heading, [_line(list(dict.fromkeys(cases))) for cases in self._problems.values()])

    def notes(self) -> list[str]:
        """The notes, one sentence for each kind."""
        return [
            sentence + (f" The like holds for {count:,} tables." if (count := self._note_counts[kind]) > 1 else "")
            for kind, sentence in self._notes.items()
        ]


def without_particulars(message: str) -> str:
    """The message without its numbers and quoted text, which is equal for problems of one kind."""
    return _PARTICULARS.sub("", message)


def _line(cases: list[tuple[str, str]]) -> str:
    where, what = cases[0]
    if len(cases) == 1:
        return f"{where}: {what}"
    file = where.partition(", row ")[0]
    return f"{where}: {what} ({len(cases):,} like this; the next is at {cases[1][0].removeprefix(f'{file}, ')})"
