"""What a table cell says: its text without SciTab's markup, and the number in it."""

import math
import re
from typing import NamedTuple, Self

from routeprobe.core.files import digest

NOT_TEXT = re.compile("[\x00\ud800-\udfff]")
_MARKUP = re.compile(r"\[(?:BOLD|ITALIC|EMPTY|CONTINUE)\]|</?(?:bold|italic)>")
_MISSING = re.compile(r"[-–—−]*|(?i:n/?a|nan)|\.{2,3}|…|[xXF]")  # Statistical offices print the last ones.
_MAGNITUDE = r"(?:(?!0,)\d{1,3}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+"
_NUMBER = re.compile(
    rf"""[*∗]? [$€£]? (?P<sign>[-+−–])? \ ? [$€£]? (?P<digits>{_MAGNITUDE}) (?P<exponent>[eE][-+]?\d{{1,3}})?
    \ ? (?P<unit>%|[kKMB])?
    (?: \ ? \(? \ ? ± \ ? (?:{_MAGNITUDE}) %? \)? )?
    \ ? E? [*∗†‡⋆]*""",
    re.VERBOSE,
)
_MULTIPLIERS = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9}
_SIZES = re.compile(r"(?:16|32|64|128|256|512)(?:,(?:16|32|64|128|256|512))+")
_YEAR = re.compile(r"(?:1[89]|20|21)\d\d")


class Undrawable(Exception):
    """A table can't be drawn faithfully. The message says why."""


class Cell(NamedTuple):
    """A cell's text, and the height at which it is drawn, which is None for a missing value."""

    text: str
    value: float | None


class StoredNumber(str):
    """The text of a cell that its file holds as a number, so that its decimal mark is beyond doubt."""

    __slots__ = ()  # A JSON file may hold millions.


class StoredImage(str):
    """The text of a cell that holds an image's bytes. Equal bytes give equal text."""

    content: bytes

    def __new__(cls, content: bytes) -> Self:
        cell = super().__new__(cls, f"<image {digest(content)}>")
        cell.content = content
        return cell


class StoredImages(str):
    """The text of a cell that holds several images, each as a `StoredImage` or as its path."""

    images: list[str]

    def __new__(cls, images: list[str]) -> Self:
        cell = super().__new__(cls, f"<{len(images)} images>")
        cell.images = images
        return cell


def strip_markup(text: str) -> str:
    """The text without SciTab's marks for bold, italic and empty cells, and with single spaces."""
    return " ".join(_MARKUP.sub("", text).split())


def is_missing(text: str) -> bool:
    """Whether the cell is empty or says that it has no value."""
    return _MISSING.fullmatch(text) is not None


def is_year(text: str) -> bool:
    """Whether the cell is a whole number from 1800 to 2199."""
    return _YEAR.fullmatch(text) is not None


def lists_sizes(text: str) -> bool:
    """Whether the cell is like `128,256`, which names two sizes far more often than it counts something."""
    return _SIZES.fullmatch(text) is not None


def scale_letter(text: str) -> str:
    """The k, K, M or B after a cell's number, if it has one."""
    match = _NUMBER.fullmatch(text)
    return match["unit"] if match and match["unit"] in _MULTIPLIERS else ""


def read_number(text: str, *, scaled: bool = True) -> float | None:
    """The one number that a cell states, with a unit, an error or a footnote mark; otherwise None."""
    match = _NUMBER.fullmatch(text)
    if match is None or lists_sizes(text):
        return None
    value = float(match["digits"].replace(",", "") + (match["exponent"] or ""))
    value *= _MULTIPLIERS.get(match["unit"], 1) if scaled else 1
    if not math.isfinite(value):
        return None
    return value if match["sign"] in (None, "+") else -value
