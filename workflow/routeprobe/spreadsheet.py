"""CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from routeprobe.files import write_text


def write_csv(path: Path, table: pd.DataFrame) -> None:
    write_text(path, table.map(_as_plain_text).to_csv(index=False, lineterminator="\n"))


def read_csv(path: Path) -> pd.DataFrame:
    # A model may be called 007 or NA.
    return pd.read_csv(path, dtype={"model": str}, keep_default_na=False, na_values=[""])


def _as_plain_text(cell: object) -> object:
    # A spreadsheet would run such text as a formula.
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
