"""CSV and TSV as spreadsheets save them: any common separator, titles above the header, and empty rows."""

import csv
import io
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from routeprobe.errors import InputError
from routeprobe.files import MAX_TEXT_BYTES, read_text


class Row(NamedTuple):
    number: int
    """As a spreadsheet counts, from 1."""
    cells: list[str]


def read_rows(path: Path, is_header: Callable[[list[str]], bool], max_rows: int) -> list[Row]:
    """The header and the rows below it; empty where no separator gives a header. Cells stay text."""
    text = read_text(path)
    csv.field_size_limit(MAX_TEXT_BYTES)
    readings, quoting_faults = [], []
    for separator in "\t;,":
        try:
            rows = _split(text, separator, max_rows, path)
        except csv.Error as error:
            quoting_faults.append(f"{path}, {error}")
            continue
        start = next((place for place, row in enumerate(rows) if is_header(row.cells)), None)
        if start is not None:
            readings.append(_without_empty_columns(rows[start:]))
    if quoting_faults and not readings:
        raise InputError(f"{quoting_faults[-1]}. Is a quote left open?")
    # Of equally good readings the first wins, as commas also stand inside the numbers of a semicolon file.
    return max(readings, key=_fit, default=[])


def _split(text: str, separator: str, max_rows: int, path: Path) -> list[Row]:
    def parse(quoting: int) -> list[Row]:
        rows: list[Row] = []
        number = 0
        reader = csv.reader(
            io.StringIO(text),
            delimiter=separator,
            skipinitialspace=True,
            strict=True,
            quoting=quoting,  # type: ignore[arg-type]
        )
        try:
            for number, cells in enumerate(reader, start=1):
                if any(stripped := [cell.strip() for cell in cells]):
                    rows.append(Row(number, stripped))
                if len(rows) > 2 * max_rows:
                    raise InputError(f"{path} has more than the limit of {max_rows:,} rows")
        except csv.Error as error:
            raise csv.Error(f"row {number + 1}: {error}") from None
        return rows

    try:
        return parse(csv.QUOTE_MINIMAL)
    except csv.Error:
        if separator != "\t":
            raise
        return parse(csv.QUOTE_NONE)  # Plain TSV has no quoting, so a cell may start with a quote.


def _fit(rows: list[Row]) -> int:
    return sum(len(row.cells) == len(rows[0].cells) for row in rows)


def _without_empty_columns(rows: list[Row]) -> list[Row]:
    used = {place for row in rows for place, cell in enumerate(row.cells) if cell}
    return [Row(row.number, [cell for place, cell in enumerate(row.cells) if place in used]) for row in rows]
