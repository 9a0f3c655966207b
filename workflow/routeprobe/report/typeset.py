"""A CSV table as text cells, and those as Markdown and booktabs LaTeX."""

import re
from typing import NamedTuple

import pandas as pd

from routeprobe.report.captions import FLIP_NOTE, TABLES
from routeprobe.report.layouts import COLUMNS, ROWS, Column
from routeprobe.report.names import FLIP_MARK, NAMES

_ROWS_PER_PAGE = 44
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", ">": "$>$"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"} | {FLIP_MARK: r"$^\dagger$", "−": "$-$", "–": "--"}


class Typeset(NamedTuple):
    title: str
    caption: str
    headings: list[str]
    is_text: list[bool]
    blocks: list[tuple[str, list[list[str]]]]
    """Rows under a model's name, or under no name where the model is a column."""


def typeset(name: str, table: pd.DataFrame) -> Typeset:
    """A column `published_X` is set beside the measured X."""
    table = ROWS[name](table) if name in ROWS else table
    columns = []
    for column in COLUMNS[name]:
        columns.append(column)
        if f"published_{column.source}" in table:
            columns.append(Column(f"{column.heading} (published)", f"published_{column.source}", column.style))
    has_model_column = columns[0].source == "model"
    parts = [("", table)] if has_model_column else table.groupby("model", sort=False)
    blocks = [(str(model), [[_cell(row, c) for c in columns] for _, row in part.iterrows()]) for model, part in parts]
    title, caption = TABLES[name]
    if any(column.flip and table[column.flip].any() for column in columns):
        caption += f" {FLIP_NOTE}"
    if any(pd.isna(table[column.source]).any() for column in COLUMNS[name]):
        caption += " A dash is undefined, or does not apply."
    return Typeset(title, caption, [c.heading for c in columns], [c.style in ("text", "name") for c in columns], blocks)


def _cell(row: pd.Series, column: Column) -> str:
    value = row[column.source]
    if pd.isna(value):
        return "–"
    if column.style in ("text", "name"):
        return NAMES[value] if column.style == "name" else str(value)
    text = _number(value, column) + FLIP_MARK * bool(column.flip and row[column.flip])
    if column.has_interval and pd.notna(low := row[f"{column.source}_low"]):
        text += f" [{_number(low, column, False)}, {_number(row[f'{column.source}_high'], column, False)}]"
    return text


def _number(value: float, column: Column, shows_plus: bool = True) -> str:
    if column.style == "p":
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    sign = "+" if column.style == "points" and shows_plus else ""
    formatted = {"count": f"{value:.0f}", "number": f"{value:z.3f}"}.get(column.style, f"{100 * value:{sign}z.1f}")
    return formatted.replace("-", "−")


def as_markdown(table: Typeset) -> str:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(re.sub(r"([\\|*_<`])", r"\\\1", cell) for cell in cells) + " |"

    has_names = bool(table.blocks[0][0])
    rule = "|" + "|".join(" --- " if is_text else " ---: " for is_text in [True] * has_names + table.is_text) + "|"
    rows = [line([model] * has_names + row) for model, block in table.blocks for row in block]
    return "\n".join(
        [line(["Model"] * has_names + table.headings), rule, *rows, "", f"**{table.title}.** {table.caption}", ""]
    )


def as_latex(name: str, table: Typeset) -> str:
    """Needs booktabs alone. A table too long for a page goes on in further floats."""

    def line(cells: list[str]) -> str:
        return " & ".join(map(_latex, cells)) + r" \\"

    rows = [(model, row) for model, block in table.blocks for row in block]
    lines = []
    for start in range(0, len(rows), _ROWS_PER_PAGE):
        caption = f"{table.title}, continued." if start else f"{table.title}. {table.caption}"
        lines += [r"\begin{table*}[tp]", r"\centering\footnotesize\setlength{\tabcolsep}{3.5pt}"]
        lines += [rf"\begin{{tabular}}{{{''.join('l' if is_text else 'r' for is_text in table.is_text)}}}"]
        lines += [r"\toprule", line(table.headings)]
        current = None
        for model, row in rows[start : start + _ROWS_PER_PAGE]:
            if model != current:
                lines += [
                    r"\midrule",
                    *[rf"\multicolumn{{{len(row)}}}{{l}}{{\textit{{{_latex(model)}}}}} \\"] * bool(model),
                ]
                current = model
            lines.append(line(row))
        lines += [r"\bottomrule", r"\end{tabular}", rf"\caption{{{_latex(caption)}}}"]
        lines += [rf"\label{{tab:{name.replace('_', '-')}}}"] * (start == 0) + [r"\end{table*}", ""]
    return "\n".join(lines)


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)
