"""The controlled AUROC at each layer, with true and with mismatched evidence."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.outputs.columns import BANDS
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import CONTROLS
from routeprobe.results.cell import Cell
from routeprobe.results.results import Results, Row
from routeprobe.stats.bootstrap import UNDEFINED, Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


def rows(results: Results) -> Iterator[Row]:
    for cell in results.cells(results.formats):
        arms = {"auroc": cell}
        if (wrong := cell.condition.mismatched()) in results.study.conditions:
            arms["mismatched_auroc"] = results[cell.model, wrong]
        for pooling in PAPER_POOLINGS:
            for place, layer in enumerate(cell.layers):
                row: Row = {**cell.names, "pooling": pooling, "layer": layer}
                for name in ("auroc", "mismatched_auroc"):
                    row |= _estimate(results, arms.get(name), pooling, place).columns(name)
                yield row


def _estimate(results: Results, cell: Cell | None, pooling: str, place: int) -> Estimate:
    if cell is None or cell.folds is None or cell.probes(pooling, "constant")[place]:
        return UNDEFINED
    return results.bootstrap.auroc(cell.probes(pooling, "controlled")[place]).of_fixed_layer()


def draw(results: Results) -> Canvas:
    """A panel per format, since the bands of several would hide each other."""
    style, table = results.style, results.table(rows)
    lines = table.groupby(["model", "pooling"], sort=False)
    figure, grid = style.panels(len(lines), len(results.formats), width=2.1, height=2, sharey=True)
    for line, ((model, pooling), part) in zip(grid, lines, strict=True):
        for axes, (format, shown) in zip(line, part.groupby("format", sort=False), strict=True):
            axes.set_title(results.labels[format])
            if shown["auroc"].isna().all():
                style.say(axes, "Too few groups, or\nno layer that varies")
                continue
            style.by_layer(axes, shown, "auroc", 100)
            style.by_layer(axes, shown, "mismatched_auroc", 100, color=style.GREY, ls="--", marker="")
            style.reference_line(axes, 50)
        line[0].set_ylabel(f"{model}\n{results.labels[pooling]}, AUROC (%)")
    style.legend(figure, table["format"], style.entry("Mismatched evidence", ls="--"))
    return figure


DECLARED = [
    Figure(
        name="controlled_by_layer",
        section=CONTROLS,
        place=4,
        title="Controlled AUROC by layer",
        caption=f"Signed AUROC with whole groups held out. Dashed lines have mismatched evidence. {BANDS}",
        draw=draw,
    ),
    Table(name="controlled_by_layer", section=CONTROLS, rows=rows),
]
