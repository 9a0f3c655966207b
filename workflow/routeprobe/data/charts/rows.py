"""Tell a table's rows of values from its headings and its footnotes."""

import re
from itertools import pairwise

from routeprobe.core.errors import quoted
from routeprobe.data.cells import Undrawable, is_missing, read_number

_NAMES_A_SECTION = re.compile(
    r":$|^(?:panel|part|section) \w\b|^(?:train|test|dev|validation|ours)$|\b(?:baselines|models|methods|modules"
    r"|networks|systems|variants|approaches|ablations|results|features|tasks|datasets|settings|countries|work)$",
    re.IGNORECASE,
)
_FOOTNOTE = re.compile(
    r"(?i:(?:foot)?notes?|sources?|data sources?)(?:\(s\))? ?[:.]|(?i:notes|sources)$|(?:[*†‡]+|\.\.+|…) ?\w+ \S"
    r"|[EFxX] [a-z]+ \w+ \w|(?:[A-Z]{1,2}|na|\*) = [a-z]{3}|(?:\S+ ){4,}\S+\.$"
)


def without_footnotes(rows: list[list[str]]) -> list[list[str]]:
    """The rows that hold something, up to the first footnote that has no values below it."""
    rows = [row for row in rows if any(row)]
    end = max((place + 1 for place, row in enumerate(rows) if not (_is_empty(row) or _spans(row))), default=0)
    return rows[: next((place for place in range(end, len(rows)) if _FOOTNOTE.match(rows[place][0])), len(rows))]


def split_off_sections(rows: list[list[str]]) -> tuple[list[str], list[list[str]]]:
    """The rows of values, and for each the heading that it stands under."""
    empty_rows_are_headings = _empty_rows_are_headings(rows)
    sections, body = [], []
    section, is_used = "", True
    for row in rows:
        if _spans(row) or (_is_empty(row) and (empty_rows_are_headings or row[0].endswith(":"))):
            section, is_used = (row[0] if is_used else f"{section}: {row[0]}"), False
        else:
            sections.append(section)
            body.append(row)
            is_used = True
    ends_in_a_note = rows and _is_empty(rows[-1]) and (":" in rows[-1][0] or len(rows[-1][0].split()) > 4)
    if not is_used or ends_in_a_note:
        raise Undrawable(f"the last row, {quoted(rows[-1][0])}, has no values")
    return sections, body


def _is_empty(row: list[str]) -> bool:
    return not any(row[1:])


def _spans(row: list[str]) -> bool:
    """A merged cell is often exported as the same text in each column."""
    is_words = read_number(row[0]) is None and not is_missing(row[0])
    return is_words and set(filter(None, row[1:])) == {row[0]}


def _empty_rows_are_headings(rows: list[list[str]]) -> bool:
    """A label with no values is a heading or a row of missing values.

    Drawn as a label with no bars it is true to either, so it becomes a heading only where the table shows that.
    """
    starts = [place for place, row in enumerate(rows) if _is_empty(row) or _spans(row)]
    sections = [rows[start + 1 : stop] for start, stop in pairwise([*starts, len(rows)])]
    named = [_NAMES_A_SECTION.search(row[0]) is not None for row in rows if _is_empty(row)]
    if all(named):
        return True
    if len(sections) < 2 or not all(sections):
        return False
    labels = [{row[0] for row in section} - {""} for section in sections]
    if starts[0] == 0 and all(earlier & later for earlier, later in pairwise(labels)):
        return True
    if min(map(len, sections)) < 2:
        return False
    has_gaps = any(not cell for section in sections for row in section for cell in row[1:])
    return 2 * sum(named) >= len(named) or (starts[0] == 0 and not has_gaps)
