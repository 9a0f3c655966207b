"""The height at which each cell is drawn, where that depends on the cells and headers around it."""

import re
from collections.abc import Sequence

from routeprobe.core.errors import quoted
from routeprobe.data.cells import Cell, Undrawable, is_missing, read_number, scale_letter

MAX_MAGNITUDE = 1e30
GROUPED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:[ \u00a0\u2009\u202f'’]\d{3})+(?!\d)")
# No second number is set off by a no-break space or an apostrophe, or starts with a zero.
_SURELY_GROUPED = re.compile(r"\d[\u00a0\u2009\u202f'’]\d{3}|\d 0\d\d")
COUNTS = re.compile(
    r"#|[$€£]|\b(?:param\w*|count|number|population|tokens|words|users|views|followers|examples|samples|steps|flops"
    r"|revenue|sales|profit|cost|price|budget|gdp|income|salary|visitors|downloads|vocab\w*|usd|eur)\b",
    re.IGNORECASE,
)
_MEASURES = {
    "K": re.compile(r"\b(?:temp|temperature|kelvins?|melting|boiling)\b|^T[a-z]?$|\(K\)", re.IGNORECASE),
    "M": re.compile(r"\b(?:conc|concentration|molar\w*|height|distance|altitude)\b", re.IGNORECASE),
    "B": re.compile(r"\b(?:bytes?|memory|cache|file|block|buffer|packet|payload|storage|disk|ram)\b", re.IGNORECASE),
}


def ungrouped(text: str) -> str:
    """The text without the spaces or apostrophes between a number's thousands."""
    return GROUPED.sub(lambda match: re.sub(r"\D", "", match[0]), text)


def without_digit_groups(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """The rows with `12 500` as `12500` where its column shows that it is one number, as `800 200` may be two."""
    columns = [list(column) for column in zip(*rows, strict=True)]
    for column in columns[1:]:
        if any(_SURELY_GROUPED.search(text) or read_number(text) is not None for text in column):
            column[:] = [text if read_number(ungrouped(text)) is None else ungrouped(text) for text in column]
    return [list(row) for row in zip(*columns, strict=True)]


def value_cells(labels: list[str], names: list[str], rows: list[list[str]]) -> tuple[tuple[Cell, ...], ...]:
    """Each cell with its height, by row and then by column. The rows' labels and the columns' names settle units."""
    letters = [[scale_letter(text) for text in column if not is_missing(text)] for column in zip(*rows, strict=True)]
    is_uniform = len({letter for column in letters for letter in column}) == 1

    def cell(text: str, label: str, name: str, column_letters: list[str]) -> Cell:
        scales = _letter_scales(text, (name, label), set(column_letters))
        # With the same letter on every value, the bare figures are in proportion whatever it means.
        if scales is None and not is_uniform:
            raise Undrawable(f"the {scale_letter(text)} of {quoted(text)} could be a unit or a multiplier")
        value = read_number(text, scaled=bool(scales))
        if value is None and not is_missing(text):
            raise Undrawable(f"the cell {quoted(text)} is not one number (column {quoted(name)})")
        if value and not 1 / MAX_MAGNITUDE < abs(value) < MAX_MAGNITUDE:
            raise Undrawable(f"the cell {quoted(text)} is too large or too small for an axis")
        return Cell(text, value)

    return tuple(
        tuple(cell(text, label, name, own) for text, name, own in zip(row, names, letters, strict=True))
        for label, row in zip(labels, rows, strict=True)
    )


def _letter_scales(text: str, headers: tuple[str, str], column_letters: set[str]) -> bool | None:
    """Whether K, M or B multiplies the number, or is kelvin, molar or bytes. None where the table doesn't say."""
    letter = scale_letter(text)
    if letter not in _MEASURES or COUNTS.search(text):
        return True
    for header in headers:
        if _MEASURES[letter].search(header):
            # Beside K and M, bytes would need a scale of their own.
            is_clear = not COUNTS.search(header) and (letter != "B" or column_letters <= {"B", ""})
            return False if is_clear else None
        if COUNTS.search(header):
            return True
    is_spaced = f" {letter}" in text
    if letter == "K":
        return True if not is_spaced or "M" in column_letters else None
    if letter == "B" and "." not in text:
        could_be_bytes = column_letters & {"k", "K"} or read_number(text, scaled=False) in (64, 128, 256, 512, 1024)
        return None if could_be_bytes or (is_spaced and "M" not in column_letters) else True
    return True
