"""The model's and the probes' scores for each value of the user's own columns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from routeprobe.analyses.controls import phrases
from routeprobe.config.settings import Settings
from routeprobe.outputs.columns import EMPTY, FORMAT, INTERVALS, Column, N, ranged
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import SLICES
from routeprobe.results.results import Results, Row
from routeprobe.results.scores import SCORES, scores
from routeprobe.stats.bootstrap import MIN_GROUPS
from routeprobe.stats.significance import not_made

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


_SHOWN = ("accuracy", "margin_auroc", "mean_auroc", "last_auroc")


def applies(settings: Settings) -> bool:
    """Return whether the study names columns to slice by."""
    return bool(settings.slices)


def rows(results: Results) -> Iterator[Row]:
    """Yield a row for each model, format, column and value.

    The probes are those fitted on all claims, so a slice only chooses among their held-out scores.
    """
    for cell in results.cells(results.formats):
        ids = cell.claims.read("claim_id")
        for column in results.settings.slices:
            values = np.array([results.study.columns.get(id, {}).get(column) or EMPTY for id in ids])
            for value in np.unique(values):
                bootstrap = results.bootstrap_of(cell.claims, chosen := values == value)
                found = scores(cell, bootstrap, chosen)
                row: Row = {
                    **cell.names,
                    "slice": column,
                    "value": str(value),
                    "n": chosen.sum(),
                    "groups": bootstrap.groups,
                }
                for name, estimate in found.items():
                    row |= estimate.columns(name)
                yield row | not_made(*(estimate.not_made for estimate in found.values()))


def notices(results: Results) -> Iterator[str]:
    """Yield a warning where the columns could not be read."""
    if not results.study.columns:
        yield "The claims file is not on this machine, so every claim's value in the slices is empty."


def draw(results: Results) -> Canvas:
    """Return a row of panels for each model and column, with a panel for each score."""
    style, table = results.style, results.table(rows)
    parts, formats = table.groupby(["model", "slice"], sort=False), list(table["format"].unique())
    heights = [0.9 + part["value"].nunique() * (0.14 + 0.07 * len(formats)) for _, part in parts]
    size: dict[str, Any] = {"width": 2.4, "height": float(np.mean(heights)), "height_ratios": heights}
    figure, grid = style.panels(len(parts), len(_SHOWN), sharex=True, sharey="row", **size)
    for line, ((model, column), part) in zip(grid, parts, strict=True):
        counts = dict(zip(part["value"], part["n"], strict=True))
        for axes, measure in zip(line, _SHOWN, strict=True):
            style.points(axes, part, part["value"].map(list(counts).index), measure, 50)
            axes.set_title(SCORES[measure].replace(", ", ",\n"))
        line[0].set_yticks(range(len(counts)), [f"{value[:30]} (n = {n})" for value, n in counts.items()])
        line[0].set(ylim=(len(counts) - 0.5, -0.5), ylabel=f"{model}\n{column[:30]}")
    for axes in grid[-1]:
        axes.set(xlabel="Percent", xlim=(-3, 103))
    style.legend(figure, formats)
    return figure


_TERMS = (
    f"A slice is the claims that share a value of one column. {phrases.MARGIN} {phrases.POOLINGS} {phrases.CONTROLLED} "
    f"The probes are fitted on all slices together. A slice with fewer than {MIN_GROUPS} groups has no interval, and "
    f"one with a single label has no AUROC. {phrases.UNPARSED}"
)
DECLARED = [
    Figure(
        name="slices",
        section=SLICES,
        place=1,
        applies=applies,
        title="Scores by slice",
        caption=f"Scores with 95% intervals over groups. Dashed lines mark 50%. {_TERMS}",
        draw=draw,
    ),
    Table(
        name="slices",
        section=SLICES,
        place=2,
        applies=applies,
        title="Scores by slice",
        caption=f"The model's accuracy and margin AUROC, and the controlled probes' AUROC (%). {_TERMS} {INTERVALS}",
        rows=rows,
        notices=notices,
        columns=[
            FORMAT,
            Column("Column", "slice", None),
            Column("Value", "value", None),
            N,
            ranged("Accuracy", "accuracy"),
            ranged("Margin AUROC", "margin_auroc"),
            ranged("Mean pool", "mean_auroc"),
            ranged("Last token", "last_auroc"),
        ],
    ),
]
