"""The controlled AUROC at each layer, with true and with mismatched evidence."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from routeprobe.analyses.controls import phrases
from routeprobe.config.conditions import Condition
from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.outputs.columns import BANDS
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import CONTROLS
from routeprobe.results.results import NO_MISMATCH, Results, Row
from routeprobe.stats.bootstrap import Estimate
from routeprobe.stats.significance import not_made

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


def rows(results: Results) -> Iterator[Row]:
    """Yield a row for each model, format, pooling and layer."""
    for cell in results.cells(results.formats):
        for pooling in PAPER_POOLINGS:
            for place, layer in enumerate(cell.layers):
                own, wrong = (
                    _estimate(results, cell.model, condition, pooling, place)
                    for condition in (cell.condition, cell.condition.mismatched())
                )
                row: Row = {**cell.names, "pooling": pooling, "layer": layer, **own.columns("auroc")}
                yield row | wrong.columns("mismatched_auroc") | not_made(own.not_made, wrong.not_made)


def _estimate(results: Results, model: str, condition: Condition, pooling: str, place: int) -> Estimate:
    if condition not in results.study.conditions:
        return Estimate.missing(NO_MISMATCH)
    cell = results[model, condition]
    if cell.why_uncontrolled:
        return Estimate.missing(cell.why_uncontrolled)
    if cell.probes(pooling, "constant")[place]:
        return Estimate.missing("The state is the same for every claim at this layer.")
    return results.bootstrap.auroc(cell.probes(pooling, "controlled")[place]).of_fixed_layer()


def draw(results: Results) -> Canvas:
    """Return a panel for each model, pooling and format, since the bands of several would hide each other."""
    style, table = results.style, results.table(rows)
    lines = table.groupby(["model", "pooling"], sort=False)
    figure, grid = style.panels(len(lines), len(results.formats), width=2.1, height=2, sharey=True)
    for line, ((model, pooling), part) in zip(grid, lines, strict=True):
        for axes, (format, shown) in zip(line, part.groupby("format", sort=False), strict=True):
            axes.set_title(results.labels[format])
            if shown["auroc"].isna().all():
                style.say(axes, textwrap.fill(f"Not made: {shown['not_made'].iloc[0]}", 26))
                continue
            style.by_layer(axes, shown, "auroc", 100)
            style.by_layer(axes, shown, "mismatched_auroc", 100, color=style.GREY, ls="--", marker="")
            style.reference_line(axes, 50)
        line[0].set_ylabel(f"{model}\n{results.labels[pooling]}, AUROC (%)")
    label, line_style = "Mismatched evidence", "--"
    if table["mismatched_auroc"].isna().all():
        label, line_style = f"{label}: not made", ""
    style.legend(figure, table["format"], style.entry(label, ls=line_style))
    return figure


DECLARED = [
    Figure(
        name="controlled_by_layer",
        section=CONTROLS,
        place=4,
        title="Controlled AUROC by layer",
        caption=f"Each layer's probe, scored on held-out groups (claims that share evidence). {phrases.AUROC} "
        f"{phrases.POOLINGS} The level line is 50%, and the dashed curve has another group's evidence. A layer whose "
        f"state is the same for every claim is left out. {BANDS}",
        draw=draw,
    ),
    Table(name="controlled_by_layer", section=CONTROLS, rows=rows),
]
