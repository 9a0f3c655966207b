"""CSV files that are safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from routeprobe.core.files import write_text

# Users name these, and a model or a group may be called 007 or NA.
_TEXT_COLUMNS = (
    "model",
    "format",
    "variant",
    "group",
    "claim_id",
    "slice",
    "claim",
    "response",
    "id",
    "question",
    "answer",
)
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-\d[\d.,]*%?")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write the table as a CSV file, whole or not at all."""
    write_text(path, as_csv(table))


def as_csv(table: pd.DataFrame) -> str:
    """The table as CSV, with an apostrophe before text that a spreadsheet would run as a formula."""
    safe = table.map(_as_plain_text).rename(columns=_as_plain_text)
    text = safe.to_csv(index=False, lineterminator="\n")
    if "\r" in text:
        # Python leaves a lone carriage return unquoted, and every reader would end the row there.
        text = safe.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    return text


def read_csv(path: Path, text_columns: Iterable[str] = ()) -> pd.DataFrame:
    """A table that `write_csv` wrote. `text_columns` names further columns of users' text, which stays text."""
    types = dict.fromkeys([*_TEXT_COLUMNS, *text_columns], str)
    return pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""])


def _as_plain_text(cell: object) -> object:
    # A spreadsheet would run such text as a formula.
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell.strip(" "))
    return f"'{cell}" if is_formula else cell
