"""What a table cell says: its text without SciTab's markup, and the number in it."""

import math
import re
from typing import NamedTuple

_MARKUP = re.compile(r"\[(?:BOLD|ITALIC|EMPTY|CONTINUE)\]|</?(?:bold|italic)>")
_MISSING = re.compile(r"[-–—−]*|n/?a|nan", re.IGNORECASE)
_MAGNITUDE = r"(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+"
_NUMBER = re.compile(
    rf"""[*∗]? [$€£]? (?P<sign>[-+−–])? \ ? [$€£]? (?P<digits>{_MAGNITUDE}) (?P<exponent>[eE][-+]?\d{{1,3}})?
    \ ? (?P<unit>%|[kKMB])?
    (?: \ ? \(? \ ? ± \ ? (?:{_MAGNITUDE}) %? \)? )?
    \ ? [*∗†‡⋆]*""",
    re.VERBOSE,
)
_MULTIPLIERS = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9}


class Cell(NamedTuple):
    text: str
    value: float | None


def strip_markup(text: str) -> str:
    return " ".join(_MARKUP.sub("", text).split())


def is_missing(text: str) -> bool:
    return _MISSING.fullmatch(text) is not None


def read_number(text: str) -> float | None:
    """The one number that a cell states, with a unit, an error or a footnote mark; otherwise None."""
    match = _NUMBER.fullmatch(text)
    if match is None:
        return None
    value = float(match["digits"].replace(",", "") + (match["exponent"] or "")) * _MULTIPLIERS.get(match["unit"], 1)
    if not math.isfinite(value):
        return None
    return value if match["sign"] in (None, "+") else -value
