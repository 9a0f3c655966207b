"""A table as text, in each of the forms that a format can name."""

import csv
import io
from collections.abc import Callable, Sequence

from routeprobe.config.conditions import TABLE
from routeprobe.core.latex import escape_latex
from routeprobe.data.records import Table

Rows = Sequence[Sequence[str]]


def table_text(table: Table, caption: str, form: str = TABLE) -> str:
    """The table in one of the forms, under its caption."""
    rows = [[" ".join(cell.split()) for cell in cells] for cells in (table.columns, *table.rows)]
    heading = f"Caption: {caption}\n\n" if caption else ""
    return f"{heading}Table Data:\n{_FORMS[form](rows)}"


def benchmark_table_text(table: Table, caption: str) -> str:
    """The table as the benchmark's runner writes it, which tidies no cell and keeps an empty caption's line."""
    return f"Caption: {caption}\n\nTable Data:\n{_tagged([table.columns, *table.rows])}"


def _tagged(rows: Rows) -> str:
    return "\n".join(f"{f'row {n}' if n else 'col'} : {' | '.join(cells)}" for n, cells in enumerate(rows))


def _markdown(rows: Rows) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |" for cells in lines)


def _csv(rows: Rows) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().removesuffix("\n")


def _latex(rows: Rows) -> str:
    header, *body = (" & ".join(map(escape_latex, cells)) + r" \\" for cells in rows)
    return "\n".join([rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}", header, r"\hline", *body, r"\end{tabular}"])


_FORMS: dict[str, Callable[[Rows], str]] = {TABLE: _tagged, "markdown": _markdown, "csv": _csv, "latex": _latex}
