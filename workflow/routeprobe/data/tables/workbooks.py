"""An Excel workbook's first sheet. pandas reads workbooks too, but drops the formats that make 0.125 into 12.5%."""

import re
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from openpyxl import Workbook, load_workbook
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet.cell_range import CellRange

from routeprobe.core.errors import InputError, quoted
from routeprobe.data.tables.rows import Limits, Row, filled_rows
from routeprobe.data.tables.shown_values import shown

_MERGED = re.compile(rb"""mergeCell\s+ref=["']([$\w]+:[$\w]+)""")


def first_sheet(path: Path, limits: Limits) -> tuple[list[Row], list[str]]:
    """The rows of the first visible sheet that holds anything, and a note if other sheets follow it."""
    _require_small(path, limits)
    with (
        closing(load_workbook(path, read_only=True, data_only=True)) as values,
        closing(load_workbook(path, read_only=True)) as formulas,
    ):
        names = [sheet.title for sheet in values.worksheets if sheet.sheet_state == "visible"]
        for name in names:
            if rows := filled_rows(path, _lines(path, name, values, formulas), limits):
                width = max(len(row.cells) for row in rows)
                limits.check(path, cells=len(rows) * width // 10)  # Empty cells cost little, but not nothing.
                rows = [Row(number, cells + [""] * (width - len(cells))) for number, cells in rows]
                _fill_merged(rows, _merged_ranges(path, name))
                notes = [f"{path} has further sheets, and only {quoted(name)} was read."] if name != names[-1] else []
                return rows, notes
    return [], []


def top_rows(path: Path, limits: Limits, count: int) -> list[list[str]]:
    """So many rows from the top of that sheet."""
    _require_small(path, limits)
    with closing(load_workbook(path, read_only=True, data_only=True)) as book:
        for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
            sheet.reset_dimensions()
            rows = [list(map(shown, values)) for values in sheet.iter_rows(max_row=count, values_only=True)]
            if any(map(any, rows)):
                return rows
    return []


def _require_small(path: Path, limits: Limits) -> None:
    with zipfile.ZipFile(path) as archive:
        limits.check(path, size=sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml")))


def _lines(path: Path, name: str, values: Workbook, formulas: Workbook) -> Iterator[list[str]]:
    for book in (values, formulas):
        book[name].reset_dimensions()  # Many programs state the size wrongly.
    for cells, sources in zip(values[name].iter_rows(), formulas[name].iter_rows(), strict=True):
        for cell, source in zip(cells, sources, strict=True):
            if source.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise InputError(
                    f"{path}, cell {source.coordinate}: a formula has no saved result. "
                    "Open the file in a spreadsheet and save it."
                )
        texts = [shown(cell.value, cell.number_format or "General") for cell in cells]
        while texts and not texts[-1]:
            texts.pop()  # A row may be coloured out to the sheet's last column.
        yield texts


def _merged_ranges(path: Path, name: str) -> list[CellRange]:
    """The sheet's merged cells. openpyxl lists them only once it holds every cell of every sheet in memory."""
    reader = ExcelReader(path, read_only=True)
    with reader.archive as archive:
        reader.read_manifest()
        reader.read_workbook()
        part = next(link.target for sheet, link in reader.parser.find_sheets() if sheet.name == name)
        return [CellRange(reference.decode()) for reference in _MERGED.findall(archive.read(part))]


def _fill_merged(rows: list[Row], ranges: list[CellRange]) -> None:
    """Give a merged cell's text to each row and column that it covers and that holds anything of its own."""
    numbers = [row.number for row in rows]
    used = sorted({place for row in rows for place, cell in enumerate(row.cells) if cell})
    for merged in ranges:
        covered = rows[bisect_left(numbers, merged.min_row) : bisect_right(numbers, merged.max_row)]
        places = used[bisect_left(used, merged.min_col - 1) : bisect_left(used, merged.max_col)]
        if not (covered and places and (covered[0].number, places[0] + 1) == (merged.min_row, merged.min_col)):
            continue  # The merged cell is empty.
        for row in covered:
            # A title, a heading or a footnote has its row to itself, and stands once.
            is_a_line = places[0] == used[0] and not any(row.cells[places[0] + 1 :])
            for place in places[:1] if is_a_line else places:
                row.cells[place] = covered[0].cells[places[0]]
