"""The figure of the marks: attention by layer and by head, and what blocking does."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.analyses.causal.floor import FLOOR, draw_floor, floor_entry
from routeprobe.analyses.causal.marks import blocking
from routeprobe.analyses.causal.marks.attention import LOOKERS, RATIO, head_rows, layer_rows
from routeprobe.analyses.causal.marks.runs import MARKS, NEEDED, NO_CHARTS
from routeprobe.analyses.causal.marks.wording import findings
from routeprobe.analyses.causal.on_sets import for_questions_too, rows_of
from routeprobe.outputs.columns import NOT_MADE
from routeprobe.outputs.kinds import Figure
from routeprobe.outputs.sections import TRACE
from routeprobe.results.base import BaseResults

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

    from routeprobe.results.style import Style

_COLOURS = {"claim": "#b2182b", "last": "#2166ac"}


def draw(results: BaseResults) -> Canvas:
    """Draw a row of panels for each run that was made, and a line of text for each other."""
    style, runs, unmade = results.style, list(MARKS.runs(results)), list(MARKS.not_made(results))
    if not (runs or unmade):
        return style.message(NO_CHARTS)
    heights = [2.6] * len(runs) + [0.7] * len(unmade)
    figure = style.blank(10.5, sum(heights) + 0.4)
    figure.set_layout_engine("constrained")
    lines = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)[:, 0]
    for line, run in zip(lines, runs, strict=False):
        line.suptitle(run.title, size="medium")
        by_layer, *by_head, blocked = line.subplots(1, 4, width_ratios=[4, 3, 3, 2.6])
        _draw_layers(style, by_layer, rows_of(results.table(layer_rows), run))
        _draw_heads(by_head, rows_of(results.table(head_rows), run))
        _draw_blocking(style, blocked, rows_of(results.table(blocking.rows), run))
    for line, (run, row) in zip(lines[len(runs) :], unmade, strict=True):
        line.suptitle(run.title, size="medium")
        style.say(line.subplots(), textwrap.fill(f"Not made: {row[NOT_MADE]}", 140))
    if runs:
        lookers = [style.entry(label, color=_COLOURS[name], marker="o", ms=3) for name, label in LOOKERS.items()]
        floors = results.table(blocking.rows)["floor"].dropna()
        style.legend(figure, (), *lookers, style.entry("Other marks", ls=":"), floor_entry(style, floors))
    return figure


def _draw_layers(style: Style, axes: Axes, table: pd.DataFrame) -> None:
    for place, colour in _COLOURS.items():
        rows = table[table["place"] == place]
        axes.plot(rows["layer"], rows["ratio"], color=colour, marker="o", ms=2.5, lw=1.1)
        axes.fill_between(rows["layer"], rows["ratio_low"], rows["ratio_high"], color=colour, alpha=0.13, lw=0)
        axes.plot(rows["layer"], rows["other_ratio"], color=colour, ls=":", lw=1.1)
    style.reference_line(axes, 1)
    axes.set(xlabel="Layer", ylabel="Attention over area")
    axes.locator_params(axis="x", integer=True)


def _draw_heads(panels: list[Axes], table: pd.DataFrame) -> None:
    from matplotlib.colors import TwoSlopeNorm

    heads, layers = table["head"].max() + 1, table["layer"].max()
    norm = TwoSlopeNorm(1, 0, max(2, *table["ratio"].fillna(0)))
    for axes, (place, label) in zip(panels, LOOKERS.items(), strict=True):
        rows, ratios = table[table["place"] == place], np.full((heads, layers), np.nan)
        ratios[rows["head"], rows["layer"] - 1] = rows["ratio"]
        extent = (0.5, layers + 0.5, -0.5, heads - 0.5)
        image = axes.imshow(ratios, "PuOr_r", norm, origin="lower", aspect="auto", extent=extent)
        axes.set(xlabel="Layer", ylabel=f"Head, from the {label.lower()}", facecolor="#bbbbbb")
        axes.locator_params(integer=True)
    panels[-1].figure.colorbar(image, ax=panels[-1], label="Attention over area")


def _draw_blocking(style: Style, axes: Axes, rows: pd.DataFrame) -> None:
    places = np.arange(len(rows))
    axes.vlines(places, rows["margin_change_low"], rows["margin_change_high"], "black", lw=1.2)
    axes.plot(places, rows["margin_change"], "o", color="black", ms=4)
    names = [
        blocking.KINDS[row["blocked"]].replace(" ", "\n") + ("\n(not made)" if np.isnan(row["margin_change"]) else "")
        for row in rows.to_dict("records")
    ]
    axes.set_xticks(places, names, size="small")
    axes.set(xlim=(-0.5, len(rows) - 0.5), xlabel="Blocked", ylabel="Change in margin (nats)")
    style.reference_line(axes, 0)
    draw_floor(axes, rows["floor"].iloc[0])


DECLARED = for_questions_too(
    Figure(
        name="marks",
        section=TRACE,
        place=7,
        applies=MARKS.applies,
        title="Did the model look at the right bars?",
        caption=f"{NEEDED} {RATIO} On the left is each layer, and in the middle each head, in grey where it has no "
        f"attention to the image. On the right the marks are blocked. {blocking.BLOCKING} {FLOOR} Bands and lines are "
        "95% intervals over sets.",
        draw=draw,
        findings=findings,
        notices=MARKS.notices,
    )
)
