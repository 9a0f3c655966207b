"""The numbers in a text, as a reader takes them: `5,627`, `47%`, `1.4 billion`, `1:4` or `seven`."""

import re
from typing import NamedTuple

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_WORDS = {word: value for value, word in enumerate(_SMALL)} | {word: 10 * n for n, word in enumerate(_TENS, start=2)}
_SCALES = {"hundred": 1e2, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_SCALES |= {"k": 1e3, "m": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9}
_DIGITS = r"(?:\d{1,3}(?:[, \u00a0\u202f]\d{3}(?!\d))+|\d+)(?:\.\d+)?|\.\d+"
_NUMBER = re.compile(
    rf"""(?<![\w.])(?P<minus>[-−–]|minus\ |negative\ )?[$€£¥]?
    (?:(?P<digits>{_DIGITS})(?:\ ?[:/]\ ?(?P<divisor>{_DIGITS}))?
      |(?P<words>(?:{"|".join(_TENS)})(?:[-\ ](?:{"|".join(_SMALL[1:10])}))?|{"|".join(_SMALL)})\b)
    (?:\ ?(?P<percent>%|per\ ?cent)|\ ?(?P<scale>{"|".join(_SCALES)})s?\b)?""",
    re.IGNORECASE | re.VERBOSE,
)


class Number(NamedTuple):
    """A number in a text."""

    value: float
    """As written, so 47 for `47%` and 1.4 for `1.4 billion`."""
    is_percent: bool
    scale: float
    start: int
    end: int

    @property
    def readings(self) -> set[float]:
        """The value as written, and with its percent sign or its scale applied."""
        return {self.value, self.value * self.scale / (100 if self.is_percent else 1)}


def numbers_in(text: str) -> list[Number]:
    """Every number in the text, in order."""
    return [
        Number(_value(found), bool(found["percent"]), _SCALES.get((found["scale"] or "").lower(), 1), *found.span())
        for found in _NUMBER.finditer(text)
    ]


def as_number(text: str) -> Number | None:
    """The number that the text is, or None if it holds more or less than one."""
    found = numbers_in(text := text.strip())
    return found[0] if found and (found[0].start, found[0].end) == (0, len(text)) else None


def _value(found: re.Match[str]) -> float:
    if found["words"]:
        size: float = sum(_WORDS[word] for word in re.split("[- ]", found["words"].lower()))
    else:
        size, divisor = (float(re.sub(r"[,\s]", "", part)) for part in (found["digits"], found["divisor"] or "1"))
        size = size / divisor if divisor else float("nan")
    return -size if found["minus"] else size
