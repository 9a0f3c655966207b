"""How alike one claim's states are in two formats: the paper's Figure 11."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING

from routeprobe.config.settings import Settings
from routeprobe.outputs.kinds import Figure, FigureData
from routeprobe.outputs.sections import PAPER
from routeprobe.results.results import Results, Row
from routeprobe.store.keyed import read_arrays

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


def applies(settings: Settings) -> bool:
    """Return whether the study has the reference format and another."""
    return settings.reference in settings.formats and len(settings.formats) > 1


def rows(results: Results) -> Iterator[Row]:
    """Yield the mean cosine similarity to the reference format, by layer, with true and with mismatched evidence."""
    others = [format for format in results.formats if format != results.reference]
    for model, path in results.study.similarity.items():
        cosines = read_arrays(results.output / path)
        for layer, format in product(range(results.settings.model_registry[model].layer_count), others):
            for pair, condition in (("matched", format), ("mismatched", format.mismatched())):
                if condition.name in cosines:
                    cosine = cosines[condition.name][layer]
                    yield {"model": model, "format": format.name, "pair": pair, "layer": layer, "cosine": cosine}


def draw(results: Results) -> Canvas:
    """Draw the similarity by layer, in a panel per model."""
    style, table = results.style, results.table(rows)
    figure, grid = style.panels(1, len(results.models), height=2.8, sharey=True)
    for axes, (model, part) in zip(grid.flat, table.groupby("model", sort=False), strict=True):
        style.by_layer(axes, part[part["pair"] == "matched"], "cosine")
        style.by_layer(axes, part[part["pair"] == "mismatched"], "cosine", ls="--", marker="")
        axes.set_title(model)
    grid[0, 0].set_ylabel(f"Cosine similarity to\n{results.settings.reference_condition.label}")
    wrong = [style.entry("Mismatched evidence", ls="--")] if (table["pair"] == "mismatched").any() else []
    style.legend(figure, table["format"], *wrong)
    return figure


DECLARED = [
    Figure(
        name="format_similarity",
        section=PAPER,
        place=12,
        applies=applies,
        title="Similarity between formats",
        in_paper="Figure 11",
        caption="Cosine similarity of mean-pooled states to the reference format's. Dashed lines use another group's "
        "evidence: what they share with the solid lines is not due to the data shown.",
        draw=draw,
    ),
    FigureData(name="similarity", section=PAPER, title="Similarity by layer", applies=applies, rows=rows),
]
