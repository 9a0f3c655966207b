"""Write a section's typeset tables and figures."""

import json
import warnings
from collections.abc import Callable
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from routeprobe.files import atomic, read_text, write_text
from routeprobe.plan.outputs import FIGURE_SUFFIXES, sections
from routeprobe.plan.study import Study
from routeprobe.report import causal_figures, paper_figures
from routeprobe.report.examples_figure import error_examples
from routeprobe.report.protocols_figure import protocols
from routeprobe.report.style import use_theme
from routeprobe.report.typeset import as_latex, as_markdown, typeset
from routeprobe.spreadsheet import read_csv


def render_paper(study: Study) -> None:
    def data(name: str) -> pd.DataFrame:
        return read_csv(study.figure_data(f"{name}.csv"))

    layers = read_csv(study.table("probe_layers"))
    drawers: dict[str, Callable[[], Figure]] = {
        "auroc_by_layer": lambda: paper_figures.auroc_by_layer(layers),
        "auroc_heatmap": lambda: paper_figures.auroc_heatmap(layers),
        "probe_vs_model": lambda: paper_figures.probe_vs_model(read_csv(study.table("mcnemar"))),
        "image_attention": lambda: paper_figures.image_attention(data("attention_layers"), data("attention_claims")),
        "attention_concentration": lambda: paper_figures.attention_concentration(data("attention_layers")),
        "format_similarity": lambda: paper_figures.format_similarity(data("similarity")),
        "error_examples": lambda: error_examples(json.loads(read_text(study.figure_data("examples.json")))),
    }
    for model, rows in layers.groupby("model"):
        drawers[f"auroc_by_layer_{model}"] = partial(paper_figures.auroc_by_layer, rows)
    _render(study, "paper", lambda name: drawers[name]())


def render_controls(study: Study) -> None:
    drawers = {
        "protocols": lambda: protocols(read_csv(study.table("protocols"))),
        "controlled_by_layer": lambda: paper_figures.auroc_by_layer(
            read_csv(study.table("probe_layers")), "controlled"
        ),
    }
    _render(study, "control", lambda name: drawers[name]())


def render_causal(study: Study) -> None:
    _render(study, "causal", lambda name: getattr(causal_figures, name)(read_csv(study.table(name))))


def _render(study: Study, section: str, draw: Callable[[str], Figure]) -> None:
    names = sections(study)[section]
    for name in names.tables:
        table = typeset(name, read_csv(study.table(name)))
        write_text(study.table(name, "md"), as_markdown(table))
        write_text(study.table(name, "tex"), as_latex(name, table))
    use_theme()
    # A response may hold any character. The page shows those that the figure's font lacks.
    warnings.filterwarnings("ignore", "Glyph .* missing from")
    for name in names.figures:
        figure = draw(name)
        for suffix in FIGURE_SUFFIXES:
            with atomic(study.figure(name, suffix)) as scratch:
                figure.savefig(scratch, format=suffix, metadata={"CreationDate": None} if suffix == "pdf" else None)
