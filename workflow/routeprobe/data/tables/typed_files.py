"""Excel and Parquet files, whose cells have types, as the text that a person sees."""

import json
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from routeprobe.core.errors import InputError, quoted
from routeprobe.data.tables.rows import Limits, Row, filled_rows
from routeprobe.data.tables.shown_values import shown

SUFFIXES = (".xlsx", ".xlsm", ".parquet")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")


def read_typed(path: Path, limits: Limits) -> tuple[list[Row], list[str]]:
    """The rows, and notes for the user."""
    if path.suffix.lower() == ".parquet":
        with _as_input_error(path, "a Parquet file"):
            return filled_rows(path, _parquet_lines(path, limits), limits), []
    with _as_input_error(path, "an Excel workbook, or it has a password"):
        return _first_sheet(path, limits)


@contextmanager
def _as_input_error(path: Path, kind: str) -> Iterator[None]:
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}") from None
    try:
        # openpyxl warns of each feature that it leaves out, and none of them holds a cell's value.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:  # These libraries raise a dozen kinds for a damaged file.
        raise InputError(f"{path} is damaged or is not {kind}: {quoted(str(error), 100)}") from None


def _first_sheet(path: Path, limits: Limits) -> tuple[list[Row], list[str]]:
    # pandas reads workbooks with openpyxl too, but drops the number formats that make 0.125 into 12.5%.
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        limits.check(path, size=sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml")))
    with (
        closing(load_workbook(path, read_only=True, data_only=True)) as values,
        closing(load_workbook(path, read_only=True)) as formulas,
    ):
        names = [sheet.title for sheet in values.worksheets if sheet.sheet_state == "visible"]
        for name in names:
            if rows := filled_rows(path, _sheet_lines(path, values[name], formulas[name]), limits):
                width = max(len(row.cells) for row in rows)
                limits.check(path, cells=len(rows) * width // 10)  # Empty cells cost little, but not nothing.
                notes = [f"{path} has further sheets, and only {quoted(name)} was read."] if name != names[-1] else []
                return [Row(number, cells + [""] * (width - len(cells))) for number, cells in rows], notes
    return [], []


def _sheet_lines(path: Path, values: Any, formulas: Any) -> Iterator[list[str]]:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # Many programs state the size wrongly.
    for cells, sources in zip(values.iter_rows(), formulas.iter_rows(), strict=True):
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


def _parquet_lines(path: Path, limits: Limits) -> Iterator[list[str]]:
    import pandas as pd
    from pyarrow import float32, parquet

    about = parquet.read_metadata(path)
    size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    limits.check(path, about.num_rows, about.num_rows * about.num_columns, size)
    # Arrow's types keep a column of whole numbers whole where one is missing.
    frame = pd.read_parquet(path, dtype_backend="pyarrow")
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
    # Widened, a single-precision 0.1 would show as 0.10000000149.
    singles = [kind == pd.ArrowDtype(float32()) for kind in frame.dtypes]
    yield [" ".join(filter(None, map(shown, name if isinstance(name, tuple) else [name]))) for name in frame.columns]
    for values in frame.itertuples(index=False, name=None):
        yield [
            "" if value is pd.NA or value is pd.NaT else _parquet_text(value, is_single)
            for value, is_single in zip(values, singles, strict=True)
        ]


def _parquet_text(value: object, is_single: bool) -> str:
    if isinstance(value, list | dict):  # As in a CSV file, where a list is a cell that holds JSON.
        return json.dumps(_with_shown_numbers(value), ensure_ascii=False, default=shown)
    return shown(float(f"{value:.7g}") if is_single else value)


def _with_shown_numbers(value: object) -> object:
    if isinstance(value, list):
        return [_with_shown_numbers(item) for item in value]
    if isinstance(value, float):
        return int(value) if value.is_integer() else None if value != value else value
    return value
