"""A table as text cells, and those as Markdown and booktabs LaTeX."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from routeprobe.core.latex import escape_latex
from routeprobe.outputs.columns import FLIP_MARK, NOT_MADE, Column, p_value

_FLIP_NOTE = f"{FLIP_MARK} Flipped: the signed AUROC was under 50, so the score and the predictions were reversed."
_DASH = "–"
_ROWS_PER_PAGE = 44


class Typeset(NamedTuple):
    title: str
    caption: str
    headings: list[str]
    is_text: list[bool]
    blocks: list[tuple[str, list[list[str]]]]
    """Rows under a model's name, or under no name where the model is a column."""
    notes: list[str]
    """Sentences that stand under the table: why a test was not made."""


def typeset(
    title: str, caption: str, declared: Sequence[Column], table: pd.DataFrame, labels: Mapping[str, str]
) -> Typeset:
    """A column `published_X` is set beside the measured X."""
    columns = []
    for column in declared:
        columns.append(column)
        if f"published_{column.source}" in table:
            columns.append(Column(f"{column.heading} (published)", f"published_{column.source}", column.style))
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
    reasons = dict.fromkeys(_reason(row) for _, row in table.iterrows())
    notes = [f"Not made: {reason}" for reason in reasons if reason]
    return Typeset(title, caption, [c.heading for c in columns], [c.style is None for c in columns], blocks, notes)


def _reason(row: pd.Series) -> str:
    """Return why a test of the row was not made, or nothing where all were."""
    reason = row.get(NOT_MADE)
    return reason if isinstance(reason, str) else ""


def _cell(row: pd.Series, column: Column, labels: Mapping[str, str]) -> str:
    value = row[column.source]
    if pd.isna(value):
        is_test = column.style is p_value or (column.style is not None and _reason(row))
        return "not made" if is_test and not column.source.startswith("published_") else _DASH
    if column.style is None:
        return " ".join(str(value if column.labels is None else {**labels, **column.labels}[value]).split())
    text = column.style(value) + FLIP_MARK * bool(column.flip and row[column.flip])
    if column.has_interval and pd.notna(row[f"{column.source}_low"]):
        low, high = (column.style(row[f"{column.source}_{end}"]).removeprefix("+") for end in ("low", "high"))
        text += f" [{low}, {high}]"
    return text.replace("-", "−")


def as_markdown(table: Typeset) -> str:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(re.sub(r"([\\|*_<`]|\](?=\())", r"\\\1", cell) for cell in cells) + " |"

    has_names = bool(table.blocks[0][0])
    rule = "|" + "|".join(" --- " if is_text else " ---: " for is_text in [True] * has_names + table.is_text) + "|"
    rows = [line([model] * has_names + row) for model, block in table.blocks for row in block]
    grid = "\n".join([line(["Model"] * has_names + table.headings), rule, *rows])
    return "\n\n".join([grid, *table.notes, f"**{table.title}.** {table.caption}"]) + "\n"


def as_latex(name: str, table: Typeset) -> str:
    """Needs booktabs alone. A table too long for a page goes on in further floats, and one too wide is scaled."""

    def line(cells: list[str]) -> str:
        # After a line break, LaTeX would read a leading bracket or star as an option.
        return "{}" * cells[0].startswith(("[", "*")) + " & ".join(map(escape_latex, cells)) + r" \\"

    rows = [(model, row) for model, block in table.blocks for row in block]
    lines = []
    for start in range(0, len(rows), _ROWS_PER_PAGE):
        caption = f"{table.title}, continued." if start else " ".join([f"{table.title}.", table.caption, *table.notes])
        body = [rf"\begin{{tabular}}{{{''.join('l' if is_text else 'r' for is_text in table.is_text)}}}"]
        body += [r"\toprule", line(table.headings)]
        current = None
        for model, row in rows[start : start + _ROWS_PER_PAGE]:
            if model != current:
                heading = rf"\multicolumn{{{len(row)}}}{{l}}{{\textit{{{escape_latex(model)}}}}} \\"
                body += [r"\midrule", *[heading] * bool(model)]
                current = model
            body.append(line(row))
        body += [r"\bottomrule", r"\end{tabular}%"]
        lines += [r"\begin{table*}[tp]", r"\centering\footnotesize\setlength{\tabcolsep}{3.5pt}", *_fitted(body)]
        lines += [rf"\caption{{{escape_latex(caption)}}}"]
        lines += [rf"\label{{tab:{name.replace('_', '-')}}}"] * (start == 0) + [r"\end{table*}", ""]
    return "\n".join(lines)


def _fitted(tabular: list[str]) -> list[str]:
    """Set the table in ever smaller type until it fits the line, which needs no further package."""
    return [
        r"\def\routeprobetable{%",
        *tabular,
        r"}\sbox0{\routeprobetable}\dimen2=8pt",
        r"\loop\ifdim\wd0>\linewidth \advance\dimen2 by -1pt \tabcolsep=0.3\dimen2",
        r"\sbox0{\fontsize{\dimen2}{1.2\dimen2}\selectfont\routeprobetable}",
        r"\ifdim\dimen2<5.5pt \wd0=\linewidth\fi\repeat",
        r"\usebox0",
    ]
