"""Find a table in a file's rows: which separator it has, and which row is its header."""

import re
from pathlib import Path
from typing import NamedTuple

from routeprobe.core.errors import InputError, quoted
from routeprobe.data.cells import is_year
from routeprobe.data.tables.delimited import SEPARATORS, OpenQuote, split_rows
from routeprobe.data.tables.rows import Limits, Row, without_empty_columns

# Never chosen for the user, since they also stand inside cells.
_OTHER_SEPARATORS = "#|^~¦:"
_FIGURE = re.compile(r"[-+−$€£]*\d[\d.,]*\s?%?")
_NUMBERED_TITLE = re.compile(r"(?:supplementary )?(?:tab(?:le|elle|leau|la|\.)|fig(?:ure|\.)) ?[a-z]?\d", re.IGNORECASE)


class Layout(NamedTuple):
    """A file's rows, divided into titles and table, with the separator that split them."""

    titles: list[Row]
    rows: list[Row]
    """The header, then the body."""
    separator: str = ""

    @property
    def fit(self) -> int:
        """How many rows are as wide as the header. None are where the separator splits nothing below it."""
        if not any(len(row.cells) > 1 for row in self.rows[1:]):
            return 0
        return sum(len(row.cells) == len(self.rows[0].cells) for row in self.rows)


def text_layout(path: Path, text: str, declared: str | None, limits: Limits) -> Layout:
    """The layout of delimited text, under the declared separator or the one that fits it best."""
    if not text.strip():
        raise InputError(f"{path} is empty")
    if hint := re.match(r"sep=([^\n\"])\n", text):  # Excel's way to name the separator.
        declared, text = hint[1], text[5:]
    layouts, faults = [], []
    for separator in declared or SEPARATORS:
        try:
            layouts.append(sheet_layout(split_rows(path, text, separator, limits), separator))
        except OpenQuote as fault:
            faults.append(fault)
    best = max(layouts, key=lambda layout: layout.fit, default=Layout([], []))
    if not declared:
        _require_no_other_separator(path, text, best, limits)
    # Another separator may split a few lines of a broken file, and it would take the header for a title.
    if faults and (not best.fit or (best.titles and best.fit < len(best.rows))):
        raise faults[-1]
    if not best.fit:
        tried = f"{declared!r}" if declared else "commas, semicolons or tabs"
        raise InputError(
            f"{path}: split at {tried}, it lacks a header and a row of two or more columns. Check dataset.separator."
        )
    return _one_of(path, text, [layout for layout in layouts if layout.fit == best.fit])


def sheet_layout(rows: list[Row], separator: str = "") -> Layout:
    """The layout of rows that are already split, without their empty columns."""
    # A table that was pasted from a chat keeps its code fence.
    rows = without_empty_columns([row for row in rows if any(row.cells[1:]) or not row.cells[0].startswith("```")])
    if separator == "|" and len(rows) > 1 and all(re.fullmatch(r":?-{2,}:?", cell) for cell in rows[1].cells):
        del rows[1]  # Markdown's rule under the header.
    start = 0
    while start < len(rows) and _is_title(rows[start], rows[start + 1 : start + 3]):
        start += 1
    return Layout(rows[:start], without_empty_columns(rows[start:]), separator)


def require_true_header(name: str, layout: Layout) -> None:
    """Refuse a table that starts with values below its supposed title, as that line may be its header."""
    if layout.titles and len(layout.rows) > 1 and _holds_values(layout.rows[0].cells, layout.rows[1:]):
        line = quoted(next(filter(None, layout.titles[-1].cells)))
        raise InputError(
            f"{name}: {line} could be a title or the header, since the row below it looks like values. "
            "Remove it if it is a title; otherwise name every column, or check dataset.separator."
        )


def _is_title(row: Row, below: list[Row]) -> bool:
    # A title fills the first cell alone, while a header may leave only that one empty.
    if not any(row.cells[1:]):
        return True
    filled = sum(map(bool, row.cells))
    if len(below) < 2 or not row.cells[0] or not all(below[0].cells[1:]) or _holds_values(below[0].cells, below[1:]):
        return False
    is_narrower = not any(row.cells[filled:]) and filled < len(below[0].cells)
    if _NUMBERED_TITLE.match(row.cells[0]):
        has_values_below = any(map(_FIGURE.fullmatch, below[1].cells[1:]))
        return bool(below[0].cells[0]) and (is_narrower or (filled == 2 and has_values_below))
    return is_narrower and below[0].number > row.number + 1


def _holds_values(cells: list[str], below: list[Row]) -> bool:
    """Whether a row is of a kind with those below it. Years above other numbers are names."""
    if not cells[0]:
        return False
    alike = []
    for place, cell in enumerate(cells[1:], start=1):
        column = [row.cells[place] for row in below if place < len(row.cells)]
        if any(map(_FIGURE.fullmatch, column)):
            alike.append(bool(_FIGURE.fullmatch(cell)) and (not is_year(cell) or any(map(is_year, column))))
        elif cell and cell in column:
            alike.append(True)
    return bool(alike) and all(alike)


def _require_no_other_separator(path: Path, text: str, best: Layout, limits: Limits) -> None:
    for separator in filter(text.__contains__, _OTHER_SEPARATORS):
        try:
            other = sheet_layout(split_rows(path, text, separator, limits), separator)
        except InputError:
            continue
        if 2 * other.fit > len(other.rows) and (not best.fit or _rivals(other, best)):
            raise InputError(
                f"{path}: its cells seem to be separated by {separator!r}. Set dataset.separator to {separator!r}"
                + (f", or to {best.separator!r} if they aren't." if best.fit else ".")
            )


def _rivals(other: Layout, best: Layout) -> bool:
    if other.fit < best.fit:
        return False
    if other.rows[0].number < best.rows[0].number:
        return other.fit == len(other.rows) or other.separator != ":"  # Its header would be dropped as a title.
    if other.separator == ":":
        return False  # Times and ratios hold colons.
    # Split at `#`, the header `Rank #,Team` leaves a comma at the edge of a cell.
    is_tidy = all(cell == cell.strip(",;") for row in other.rows for cell in row.cells)
    return other.fit > best.fit or (is_tidy and len(other.rows[0].cells) >= len(best.rows[0].cells))


def _one_of(path: Path, text: str, layouts: list[Layout]) -> Layout:
    """Of separators that fit equally well, the one that isn't just punctuation or a decimal comma."""
    plain = [layout for layout in layouts if re.search(rf"\D{layout.separator}\S|{layout.separator}[^\d ]", text)]
    if len(plain) > 1 and plain[0].separator != "\t":
        raise InputError(f"{path}: both ';' and ',' split it into a table. Set dataset.separator to one of them.")
    return (plain or layouts)[0]
