"""A user's table, from a file or from the claims file itself, as a rectangle of text."""

from pathlib import Path

from routeprobe.core.errors import InputError, counted, quoted
from routeprobe.core.files import read_text
from routeprobe.data.cells import NOT_TEXT
from routeprobe.data.images import IMAGE_SUFFIXES
from routeprobe.data.records import Table
from routeprobe.data.tables import typed_files
from routeprobe.data.tables.decimal_marks import with_decimal_points
from routeprobe.data.tables.findings import Findings
from routeprobe.data.tables.rows import Limits
from routeprobe.data.tables.table_layout import Layout, require_true_header, sheet_layout, text_layout

MAX_TABLE_CELLS = 10_000
LIMITS = Limits(rows=MAX_TABLE_CELLS, cells=MAX_TABLE_CELLS, size=20_000_000)


def table_file_layout(path: Path, separator: str | None, findings: Findings) -> Layout:
    """The titles and rows of a table file of any kind."""
    suffix = path.suffix.lower()
    if suffix in typed_files.SUFFIXES:
        rows, notes = typed_files.read_typed(path, LIMITS, has_row_labels=True)
        for note in notes:
            findings.note("sheets", note)
        layout = Layout([], rows) if suffix == ".parquet" else sheet_layout(rows)
        if notes and len(layout.rows) < 2:
            raise InputError(f"{notes[0]} It holds no table: move the table's sheet to the front.")
    elif suffix in (*typed_files.OTHER_SPREADSHEETS, ".json", ".html", ".pdf", *IMAGE_SUFFIXES):
        raise InputError(f"{path} should be a CSV, TSV, .xlsx or .parquet file")
    else:
        LIMITS.check(path, size=path.stat().st_size if path.is_file() else 0)
        layout = text_layout(path, read_text(path), separator, LIMITS)
    if _starts_with_row_numbers(layout):
        findings.note("index", f"{path}: its unnamed first column counts the rows from 0, and was left out.")
        layout = layout._replace(rows=[row._replace(cells=row.cells[1:]) for row in layout.rows])
    require_true_header(str(path), layout)
    if layout.titles:
        title = quoted(", ".join(cell for row in layout.titles for cell in row.cells if cell))
        findings.note("title", f"{path}: {title} was skipped as a title.")
    return layout


def _starts_with_row_numbers(layout: Layout) -> bool:
    """Whether the first column is the index that pandas saves by default, before a table that is whole without it."""
    firsts = [row.cells[0] for row in layout.rows]
    return len(firsts) > 2 and len(layout.rows[0].cells) > 2 and firsts == ["", *map(str, range(len(firsts) - 1))]


def checked_table(name: str, layout: Layout, decimal: str | None, findings: Findings) -> Table | None:
    """The layout as a rectangle with decimal points, or None where it has a problem, which joins the findings."""
    rows = layout.rows
    if len(rows) < 2:
        findings.problem(name, "a table needs a header and a row, in two or more columns")
        return None
    header, body = rows[0].cells, rows[1:]
    if sum(max(len(row.cells), len(header)) for row in rows) > MAX_TABLE_CELLS:
        findings.problem(name, f"more than the limit of {MAX_TABLE_CELLS:,} cells")
        return None
    if any(NOT_TEXT.search(cell) for row in rows for cell in row.cells):
        findings.problem(name, "a cell holds a NUL or half a character")
        return None
    width = len(header)
    too_long = [row for row in body if any(row.cells[width:])]
    advice = ". Is a title above the header, does a cell lack its quotes, or is dataset.separator another?"
    for number, cells in too_long:
        what = f"{len(cells)} cells under {counted(width, 'header')}{advice if layout.separator else ''}"
        findings.problem(f"{name}, row {number}, column {width + 1}", what)
    if short := [row.number for row in body if len(row.cells) < width]:
        findings.note("short", f"{name}: row {short[0]} is shorter than the header, and got empty cells at its end.")
    if not header[-1] and any(header[1:]):
        findings.note(
            "header", f"{name}: the header {quoted(', '.join(header))} leaves columns unnamed. Is it a title?"
        )
    padded = [(row.cells + [""] * width)[:width] for row in body]
    converted, unclear = with_decimal_points(padded, decimal, has_semicolons=layout.separator == ";")
    for (row, column), problem in unclear.items():
        findings.problem(f"{name}, row {body[row].number}, column {column + 1}", problem)
    return None if too_long else Table(columns=tuple(map(str, header)), rows=tuple(map(tuple, converted)))
