"""A file's rows of text, whichever kind of file they came from."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from routeprobe.core.errors import InputError

MAX_ROWS = 2**20  # As many as a spreadsheet has.


class Row(NamedTuple):
    """One row of a file: its number and the text of its cells."""

    number: int
    """As a spreadsheet counts, from 1."""
    cells: list[str]


class Limits(NamedTuple):
    """The most rows, cells and bytes that a kind of file may have."""

    rows: int
    cells: int
    size: int
    """In bytes, after unpacking."""

    def check(self, path: Path, rows: int = 0, cells: int = 0, size: int = 0) -> None:
        """Refuse a file whose count is over its limit."""
        if cells > self.cells:
            raise InputError(f"{path} has more than the limit of {self.cells:,} cells")
        if rows > self.rows + 100:  # Titles and the header aren't counted.
            raise InputError(f"{path} has more than the limit of {self.rows:,} rows")
        if size > self.size:
            raise InputError(f"{path} is larger than the limit of {self.cells:,} cells or {self.size // 10**6} MB")


def filled_rows(path: Path, lines: Iterable[list[str]], limits: Limits) -> list[Row]:
    """The rows that hold something. A file over the limits is refused before the rest of it is read."""
    rows, count = [], 0
    for number, cells in enumerate(lines, start=1):
        if filled := sum(map(bool, cells)):
            rows.append(Row(number, cells))
            count += filled
            limits.check(path, len(rows), count)
        if number > MAX_ROWS:
            raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows, counting the empty ones")
    return rows


def without_empty_columns(rows: list[Row]) -> list[Row]:
    """The rows without the columns in which no row holds anything."""
    used = {place for row in rows for place, cell in enumerate(row.cells) if cell}
    return [Row(row.number, [cell for place, cell in enumerate(row.cells) if place in used]) for row in rows]
