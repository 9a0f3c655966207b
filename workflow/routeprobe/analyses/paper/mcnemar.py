"""The mean-pool probe against the model's own answers, claim by claim, under both protocols."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.outputs.columns import FLIP_MARK, FORMAT, LAYER, MCNEMAR, Column
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import CONTROLS, PAPER
from routeprobe.results.cell import Cell
from routeprobe.results.results import Results, Row
from routeprobe.stats.auroc import predictions
from routeprobe.stats.significance import mcnemar_columns, with_holm

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


_BAR_LABEL = {"size": 8, "padding": 2, "bbox": {"fc": "white", "ec": "none", "pad": 0.5}}
_COUNTS = "Only the probe got b claims right, and only the model c."


def paper_rows(results: Results) -> list[Row]:
    def compare(cell: Cell) -> Row:
        best = cell.best_layer("mean")
        return {
            **cell.names,
            "layer": best.layer,
            "flipped": best.flipped,
            "probe_accuracy_unflipped": np.mean(predictions(best.signed_scores) == cell.labels),
            **mcnemar_columns(best.predicted == cell.labels, cell.answers == cell.labels),
        }

    return with_holm(map(compare, results.cells(results.formats)))


def controlled_rows(results: Results) -> list[Row]:
    def compare(cell: Cell) -> Row:
        model_right = cell.answers == cell.labels
        if controlled := cell.controlled("mean"):
            return cell.names | mcnemar_columns(controlled.predicted == cell.labels, model_right)
        undefined = dict.fromkeys(["probe_accuracy", "b", "c", "p"], np.nan)
        return cell.names | mcnemar_columns(model_right, model_right) | undefined

    return with_holm(map(compare, results.cells(results.formats)))


def draw(rows: Callable[[Results], list[Row]], results: Results) -> Canvas:
    style, table = results.style, results.table(rows)
    table = table if "flipped" in table else table.assign(flipped=False)
    figure, grid = style.panels(1, len(results.models), width=4, height=2.7, sharey=True)
    for axes, (model, part) in zip(grid.flat, table.groupby("model", sort=False), strict=True):
        places, colours = np.arange(len(part)), [style.colours[format] for format in part["format"]]
        probe = axes.bar(places - 0.2, 100 * part["probe_accuracy"], 0.38, color=colours, edgecolor=colours)
        own = axes.bar(places + 0.2, 100 * part["model_accuracy"], 0.38, color="white", edgecolor=colours, hatch="////")
        marks = np.where(part["b"] > part["c"], "*", "") + np.where(part["flipped"], FLIP_MARK, "")
        labels = [f"{100 * share:.0f}{mark}" for share, mark in zip(part["probe_accuracy"], marks, strict=True)]
        axes.bar_label(probe, labels, **_BAR_LABEL)
        axes.bar_label(own, fmt="%.0f", **_BAR_LABEL)
        axes.set_xticks(places, list(map(style.tick, part["format"])))
        axes.set(title=model, ylim=(0, 108))
        style.reference_line(axes, 50)
    grid[0, 0].set_ylabel("Accuracy (%)")
    bars = (
        style.swatch("Mean-pool probe", color=style.GREY),
        style.swatch("Model", fc="white", ec=style.GREY, hatch="////"),
    )
    notes = ["* probe ahead", *[f"{FLIP_MARK} flipped"] * bool(table["flipped"].any())]
    style.legend(figure, [], *bars, *(style.entry(note, ls="") for note in notes))
    return figure


DECLARED = [
    Figure(
        name="probe_vs_model",
        section=PAPER,
        place=5,
        title="Probe against model (the paper's Figure 3)",
        caption=f"The best mean-pool probe's accuracy beside the model's. * marks a probe that is ahead, {FLIP_MARK} "
        "a flipped one.",
        draw=partial(draw, paper_rows),
    ),
    Table(
        name="mcnemar",
        section=PAPER,
        place=6,
        title="Probe against the model (the paper's Section 4)",
        caption=f"Accuracy (%) and McNemar's exact test for the best mean-pool probe. {_COUNTS}",
        rows=paper_rows,
        columns=[
            FORMAT,
            LAYER,
            Column("Probe", "probe_accuracy", flip="flipped"),
            Column("Unflipped", "probe_accuracy_unflipped"),
            *MCNEMAR,
        ],
    ),
    Figure(
        name="probe_vs_model_controlled",
        section=CONTROLS,
        place=6,
        title="Controlled probe against model",
        caption="The controlled mean-pool probe's accuracy beside the model's. * marks a probe that is ahead.",
        draw=partial(draw, controlled_rows),
    ),
    Table(
        name="mcnemar_controlled",
        section=CONTROLS,
        place=7,
        title="Controlled probe against the model",
        caption=f"Accuracy (%) and McNemar's exact test for the controlled mean-pool probe. {_COUNTS} The test treats "
        "claims as independent.",
        rows=controlled_rows,
        columns=[FORMAT, Column("Probe", "probe_accuracy"), *MCNEMAR],
    ),
]
