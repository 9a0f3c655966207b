"""Split text into rows of cells, with the quoting that spreadsheets use."""

import csv
import re
from pathlib import Path

from routeprobe.core.errors import InputError
from routeprobe.core.files import MAX_TEXT_BYTES
from routeprobe.data.tables.rows import Limits, Row, filled_rows

# Of equally good readings the first wins, as commas also stand inside the numbers of a semicolon file.
SEPARATORS = "\t;,"
MAX_VALUES = 15_000_000


class OpenQuote(InputError):
    """Under this separator the text is no CSV. Under another it may be."""


def require_few_values(path: Path, text: str, separators: str) -> None:
    """Counted before anything is split, since each value takes some 60 bytes of memory."""
    if max(map(text.count, separators)) > MAX_VALUES:
        raise InputError(f"{path} has more than the limit of {MAX_VALUES:,} cells")


def split_rows(path: Path, text: str, separator: str, limits: Limits) -> list[Row]:
    if separator in ",;" or '"' not in text:
        return _split(path, text, separator, limits, has_quoting=True)
    # Files with other separators are often written with no quoting, so that a cell may start with a quote.
    try:
        rows = _split(path, text, separator, limits, has_quoting=True)
    except OpenQuote:
        return _split(path, text, separator, limits, has_quoting=False)
    if rows and rows[-1].number <= text.rstrip().count("\n"):
        plain = _split(path, text, separator, limits, has_quoting=False)
        if len({len(row.cells) for row in plain}) == 1 and len(plain) > len(rows):
            return plain  # Two ditto marks would have swallowed the rows between them.
    return rows


def _split(path: Path, text: str, separator: str, limits: Limits, has_quoting: bool) -> list[Row]:
    csv.field_size_limit(MAX_TEXT_BYTES)
    # Line by line, as a StringIO would copy the text at four bytes a character.
    lines = (line[0] for line in re.finditer(r"[^\n]*\n|[^\n]+", text))
    quoting = csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting)  # type: ignore[arg-type]
    rows_read = 0

    def stripped(cells: list[str]) -> list[str]:
        nonlocal rows_read
        rows_read += 1
        return [cell.strip() for cell in cells]

    try:
        return filled_rows(path, map(stripped, reader), limits)
    except csv.Error as error:
        raise OpenQuote(f"{path}, row {rows_read + 1}: {error}. Is a quote left open?") from None
