"""A table as cells of text, and those as Markdown."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from routeprobe.outputs.columns import FLIP_MARK, NOT_MADE, Column, p_value

_FLIP_NOTE = f"{FLIP_MARK} Flipped: the signed AUROC was under 50, so the score and the predictions were reversed."
_DASH = "–"


class Typeset(NamedTuple):
    """A table whose cells are text, as the page, Markdown and LaTeX show it."""

    title: str
    caption: str
    headings: list[str]
    is_text: list[bool]
    blocks: list[tuple[str, list[list[str]]]]
    """Rows under a model's name, or under no name where the model is a column."""
    notes: Sequence[str] = ()
    """Sentences that stand under the table: why a test was not made."""


def typeset(
    title: str, caption: str, declared: Sequence[Column], table: pd.DataFrame, labels: Mapping[str, str]
) -> Typeset:
    """Return the declared columns of the table as text. A column `published_X` is set beside the measured X."""
    columns = []
    for column in declared:
        columns.append(column)
        if f"published_{column.source}" in table:
            heading, source = f"{column.heading} (published)", f"published_{column.source}"
            columns.append(Column(heading, source, column.style, applies=lambda row: False))
    has_model_column = any(column.source == "model" for column in columns)
    parts = [("", table)] if has_model_column else table.groupby("model", sort=False)
    blocks = [
        (str(model), [[_cell(row, column, labels) for column in columns] for _, row in part.iterrows()])
        for model, part in parts
    ]

    if any(column.flip and table[column.flip].any() for column in columns):
        caption += f" {_FLIP_NOTE}"
    if any(_DASH in row for _, rows in blocks for row in rows):
        caption += " A dash is undefined, or does not apply."
    reasons = dict.fromkeys(reason for _, row in table.iterrows() for reason in _reasons(row))
    notes = [f"Not made: {' '.join(reasons)}"] if reasons else []
    return Typeset(title, caption, [c.heading for c in columns], [c.style is None for c in columns], blocks, notes)


def _reasons(row: pd.Series) -> list[str]:
    """Return the sentences that say why tests of the row were not made."""
    reasons = row.get(NOT_MADE)
    return re.split(r"(?<=\.) (?=[A-Z])", reasons) if reasons and isinstance(reasons, str) else []


def _cell(row: pd.Series, column: Column, labels: Mapping[str, str]) -> str:
    value = row[column.source]
    if pd.isna(value):
        is_test = column.style is p_value or (column.style is not None and _reasons(row))
        return "not made" if is_test and column.applies(row) else _DASH
    if column.style is None:
        return " ".join(str(value if column.labels is None else {**labels, **column.labels}[value]).split())
    text = column.style(value)
    if column.flip and row[column.flip]:
        text += FLIP_MARK
    if column.has_interval and pd.notna(row[f"{column.source}_low"]):
        low, high = (column.style(row[f"{column.source}_{end}"]).removeprefix("+") for end in ("low", "high"))
        text += f" [{low}, {high}]"
    return text.replace("-", "−")


def as_markdown(table: Typeset) -> str:
    """Return a pipe table, followed by its notes and its caption."""

    def line(cells: list[str]) -> str:
        return "| " + " | ".join(map(_escape_markdown, cells)) + " |"

    headings, is_text = table.headings, table.is_text
    rows = [[model, *row] if model else row for model, block in table.blocks for row in block]
    if table.blocks[0][0]:
        headings, is_text = ["Model", *headings], [True, *is_text]
    rule = "|" + "|".join(" --- " if one else " ---: " for one in is_text) + "|"
    grid = "\n".join([line(headings), rule, *map(line, rows)])
    return "\n\n".join([grid, *map(_escape_markdown, table.notes), f"**{table.title}.** {table.caption}"]) + "\n"


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\|*_<`]|\](?=\())", r"\\\1", text)
