"""Every declared table, filled with long names and wide numbers, in LaTeX and in print."""

import re
import shutil
import subprocess
from collections import defaultdict
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
from report_page import needs_chromium, opened

import routeprobe.report
from routeprobe.analyses import all_outputs
from routeprobe.outputs.columns import MODEL, Column
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.latex_table import as_latex
from routeprobe.outputs.templates import render
from routeprobe.outputs.typeset import typeset
from routeprobe.report.terms import Glossary

TABLES = [output for output in all_outputs() if isinstance(output, Table) and output.columns]
NAMES = {
    "short": ("tiny", "Table"),
    "long": (
        "Qwen2.5-VL-32B-Instruct_tuned-on-charts_checkpoint-12000",
        "Scanned chart with its [2024] table & 5% noise",
    ),
    "widest": ("W" * 80, "M" * 80),
}
needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def filled(table, model, text, count=2):
    row = {"model": model}
    for column in table.columns:
        number = {column.source + end: -0.888 for end in ("", "_low", "_high")} | {column.flip: True}
        row = ({column.source: text} if column.style is None else number) | row
    columns = [column._replace(labels=None) for column in table.columns]
    return typeset(table.title, table.caption, columns, pd.DataFrame([row] * count), {})


def compiled(folder, tables):
    """pdflatex's log, on ACL's page and in its type size."""
    preamble = r"\documentclass[11pt,twocolumn]{article}\usepackage{booktabs}"
    page = r"\textwidth=455pt\textheight=704pt\pdfpageheight=1000pt\hoffset=-20pt"
    body = "\\clearpage\n".join(as_latex(f"t{number}", table) for number, table in enumerate(tables))
    assert not re.search(r"\\(fontsize|resizebox|scalebox|scriptsize|tiny)", body)
    (folder / "all.tex").write_text(rf"{preamble}{page}\begin{{document}}{body}\end{{document}}")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "all.tex"], cwd=folder, capture_output=True)
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log[-2000:]
    return log


@needs_pdflatex
@pytest.mark.parametrize("names", NAMES)
def test_every_table_fits_a_two_column_papers_page_at_footnote_size(names, tmp_path):
    log = compiled(tmp_path, [filled(table, *NAMES[names], count) for table, count in product(TABLES, (2, 45))])
    assert "Overfull" not in log
    assert "Float too large" not in log


def test_a_table_that_is_split_keeps_every_cell_beside_its_rows_name():
    columns = [MODEL, *(Column(f"H{n}", f"c{n}") for n in range(30))]
    rows = pd.DataFrame({"model": f"row{r}", **{f"c{n}": r + n / 100 for n in range(30)}} for r in range(50))
    found = defaultdict(list)
    for name, cells in re.findall(r"^(row\d+) & (.*) \\\\$", as_latex("x", typeset("T", "", columns, rows, {})), re.M):
        found[name] += cells.split(" & ")
    assert found == {f"row{r}": [f"{100 * r + n}.0" for n in range(30)] for r in range(50)}


@needs_chromium
def test_printing_cuts_no_column(tmp_path):
    templates = shutil.copytree(Path(routeprobe.report.__file__).parent, tmp_path / "templates")
    (templates / "tables.html").write_text(
        "{% import 'blocks.html' as show with context %}<!DOCTYPE html><meta charset='utf-8'>"
        "<style>{% include 'page.css' %}</style>{% for block in blocks %}{{ show.table(block) }}{% endfor %}"
    )
    about = {"paths": ["tables/name.csv"], "in_paper": "", "is_folded": False}
    blocks = [
        about | {"name": table.name, **filled(table, *names)._asdict()} for table in TABLES for names in NAMES.values()
    ]
    page = render(templates / "tables.html", blocks=blocks, glossary=Glossary(), downloads={})
    (tmp_path / "tables.html").write_text(page)
    a4_less_margins = round(180 / 25.4 * 96)
    with opened(tmp_path / "tables.html", {"width": a4_less_margins, "height": 1000}) as tab:
        tab.emulate_media(media="print")
        edges = tab.evaluate("[...document.querySelectorAll('table')].map(one => one.getBoundingClientRect().right)")
    assert not {block["name"] for block, edge in zip(blocks, edges, strict=True) if edge > a4_less_margins}


def test_nothing_that_is_exported_speaks_of_the_paper():
    """In the user's own paper, those words would mean hers."""
    texts = [text for output in all_outputs() for text in (output.title, output.caption)]
    for column in (column for table in TABLES for column in table.columns):
        texts += [column.heading, *(column.labels or {}).values()]
    assert not [text for text in texts if re.search(r"(?i)\bpaper\b|\*", text)]
