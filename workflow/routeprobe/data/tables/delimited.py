"""Split text into rows of cells, with the quoting that spreadsheets use."""

import csv
import re
from pathlib import Path
from typing import Any

from routeprobe.core.errors import InputError
from routeprobe.core.files import MAX_TEXT_BYTES
from routeprobe.data.tables.rows import Limits, Row, filled_rows

# Of equally good readings the first wins, as commas also stand inside the numbers of a semicolon file.
SEPARATORS = "\t;,"
MAX_VALUES = 15_000_000


class OpenQuote(InputError):
    """Under this separator the text is no CSV. Under another it may be."""


def require_few_values(path: Path, count: int) -> None:
    """Refuse a text with too many values. They are counted before it is split, as each takes some 60 bytes."""
    if count > MAX_VALUES:
        raise InputError(f"{path} has more than the limit of {MAX_VALUES:,} cells")


def split_rows(path: Path, text: str, separator: str, limits: Limits) -> list[Row]:
    """The rows that hold something, with the white space around each cell removed."""
    if separator in ",;" or '"' not in text:
        return _split_quoted(path, text, separator, limits)
    # Files with other separators are often written with no quoting, so that a cell may start with a quote.
    try:
        rows = _split_quoted(path, text, separator, limits)
    except OpenQuote:
        return _split(path, text, separator, limits, quoting=csv.QUOTE_NONE)
    if rows and rows[-1].number <= text.rstrip().count("\n"):
        plain = _split(path, text, separator, limits, quoting=csv.QUOTE_NONE)
        if len({len(row.cells) for row in plain}) == 1 and len(plain) > len(rows):
            return plain  # Two ditto marks would have swallowed the rows between them.
    return rows


def _split_quoted(path: Path, text: str, separator: str, limits: Limits) -> list[Row]:
    """Spreadsheets double a quote inside a cell. R, Spark and databases put a backslash before it."""
    try:
        rows = _split(path, text, separator, limits)
        if '\\"' not in text or '\\""' in text or not _has_escaped_quotes(rows):
            return rows
    except OpenQuote:
        if '\\"' not in text:
            raise
    # Not every such program escapes the backslash itself, and Python would drop one that stands alone.
    escaped = re.sub(r'(\\["\\])|\\', lambda match: match[1] or "\\\\", text)
    return _split(path, escaped, separator, limits, escapechar="\\")


def _has_escaped_quotes(rows: list[Row]) -> bool:
    """Whether every quote in the cells follows a backslash, and not just as LaTeX's accent on a letter."""
    cells = "\n".join(cell for row in rows for cell in row.cells if '"' in cell)
    return cells.count('"') == cells.count('\\"') > len(re.findall(r'\\"[A-Za-z{\\]', cells))


def _split(path: Path, text: str, separator: str, limits: Limits, **dialect: Any) -> list[Row]:
    csv.field_size_limit(MAX_TEXT_BYTES)
    # Line by line, as a StringIO would copy the text at four bytes a character.
    lines = (line[0] for line in re.finditer(r"[^\n]*\n|[^\n]+", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True, **dialect)
    rows_read = 0

    def stripped(cells: list[str]) -> list[str]:
        nonlocal rows_read
        rows_read += 1
        return [cell.strip() for cell in cells]

    try:
        return filled_rows(path, map(stripped, reader), limits)
    except csv.Error as error:
        raise OpenQuote(f"{path}, row {rows_read + 1}: {error}. Is a quote left open?") from None
