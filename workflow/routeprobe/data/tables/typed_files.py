"""Excel and Parquet files, whose cells have types, as the text that a person sees."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from routeprobe.core.errors import InputError, quoted
from routeprobe.data.tables.rows import Limits, Row, filled_rows

SUFFIXES = (".xlsx", ".xlsm", ".parquet")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_PARQUET, _WORKBOOK = "a Parquet file", "an Excel workbook, or it has a password"


def read_typed(path: Path, limits: Limits, has_row_labels: bool) -> tuple[list[Row], list[str]]:
    """The file's rows, and notes for the user. A table has row labels, and a claims file has none."""
    # pandas and openpyxl would slow the plans of those who have no such files.
    if path.suffix.lower() == ".parquet":
        from routeprobe.data.tables.parquet_files import parquet_lines

        with _as_input_error(path, _PARQUET):
            return filled_rows(path, parquet_lines(path, limits, has_row_labels), limits), []
    from routeprobe.data.tables.workbooks import first_sheet

    with _as_input_error(path, _WORKBOOK):
        return first_sheet(path, limits)


def first_rows(path: Path, limits: Limits, count: int) -> list[list[str]]:
    """A Parquet file's header, or so many of a workbook's first rows. The rest is not read."""
    if path.suffix.lower() == ".parquet":
        from pyarrow.parquet import read_schema

        with _as_input_error(path, _PARQUET):
            return [read_schema(path).names]
    from routeprobe.data.tables.workbooks import top_rows

    with _as_input_error(path, _WORKBOOK):
        return top_rows(path, limits, count)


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
