"""The figure of the heads: a map of them all, the strongest with their intervals, and the top ones together."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.analyses.causal.floor import FLOOR, draw_floor, floor_entry
from routeprobe.analyses.causal.heads.effects import EFFECT, HEADS, together_rows
from routeprobe.analyses.causal.on_sets import GAP, NO_RUNS, for_questions_too, rows_of
from routeprobe.outputs.columns import NOT_MADE
from routeprobe.outputs.kinds import Figure
from routeprobe.outputs.sections import TRACE
from routeprobe.results.base import BaseResults

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

    from routeprobe.results.style import Style

_STRONGEST = 8
_COLOUR = "#b2182b"


def draw(results: BaseResults) -> Canvas:
    """Draw a row of panels for each run that has a gap, and a line of text for each that has none."""
    style, runs = results.style, list(HEADS.runs(results))
    if not runs:
        return style.message(NO_RUNS)
    table, together = results.table(HEADS.rows), results.table(together_rows)
    reasons = [rows_of(table, run)[NOT_MADE].iloc[0] for run in runs]
    heights = [0.7 if reason else 2.7 for reason in reasons]
    figure = style.blank(9.3, sum(heights) + 0.4)
    figure.set_layout_engine("constrained")
    lines = figure.subfigures(len(runs), 1, squeeze=False, height_ratios=heights)[:, 0]
    for line, run, reason in zip(lines, runs, reasons, strict=True):
        line.suptitle(run.title, size="medium")
        if reason:
            style.say(line.subplots(), textwrap.fill(f"Not made: {reason}", 120))
            continue
        rows, (all_heads, strongest, joined) = rows_of(table, run), line.subplots(1, 3, width_ratios=[4, 3, 2])
        _draw_map(all_heads, rows)
        _draw_strongest(style, strongest, rows)
        _draw_together(style, joined, rows_of(together, run))
    if not all(reasons):
        top, random = (
            style.entry("Top heads", color=_COLOUR, marker="o", ls=""),
            style.entry("Random heads", marker="x", ls=""),
        )
        style.legend(figure, (), top, random, floor_entry(style, table["floor"]))
    return figure


def _draw_map(axes: Axes, rows: pd.DataFrame) -> None:
    effects = np.full((rows["head"].max() + 1, rows["layer"].max()), np.nan)
    effects[rows["head"], rows["layer"] - 1] = 100 * rows["effect"].where(rows["above_floor"].eq(True))
    reach, (heads, layers) = 100 * rows["effect"].abs().max(), effects.shape
    extent = (0.5, layers + 0.5, -0.5, heads - 0.5)
    image = axes.imshow(effects, "RdBu_r", vmin=-reach, vmax=reach, origin="lower", aspect="auto", extent=extent)
    axes.figure.colorbar(image, ax=axes, label="Effect (%)")
    axes.set(xlabel="Layer", ylabel="Head", facecolor="#dddddd")
    axes.locator_params(integer=True)


def _draw_strongest(style: Style, axes: Axes, rows: pd.DataFrame) -> None:
    strongest = rows[rows["exact"]].sort_values("effect", key=np.abs, ascending=False).head(_STRONGEST)
    _draw_shares(axes, strongest, "effect", 0, _COLOUR, "o")
    names = [f"{row['layer']}\n{row['head']}" for row in strongest.to_dict("records")]
    axes.set_xticks(range(len(strongest)), names, size="small")
    _finish(style, axes, rows, "Layer, and head below it")


def _draw_together(style: Style, axes: Axes, rows: pd.DataFrame) -> None:
    _draw_shares(axes, rows, "effect", -0.12, _COLOUR, "o")
    _draw_shares(axes, rows, "random", 0.12, style.GREY, "x")
    axes.set_xticks(range(len(rows)), rows["heads"])
    axes.set_xlim(-0.5, len(rows) - 0.5)
    _finish(style, axes, rows, "Heads together")


def _draw_shares(axes: Axes, rows: pd.DataFrame, column: str, shift: float, colour: str, marker: str) -> None:
    places = np.arange(len(rows)) + shift
    axes.vlines(places, 100 * rows[f"{column}_low"], 100 * rows[f"{column}_high"], colour, lw=1.2)
    axes.plot(places, 100 * rows[column], marker, color=colour, ms=4, mew=1)


def _finish(style: Style, axes: Axes, rows: pd.DataFrame, label: str) -> None:
    style.reference_line(axes, 0)
    draw_floor(axes, 100 * (rows["floor"] / rows["gap"]).iloc[0])
    axes.set(xlabel=label, ylabel="Gap closed (%)")


DECLARED = for_questions_too(
    Figure(
        name="heads",
        section=TRACE,
        place=3,
        applies=HEADS.applies,
        title="Which heads carry the difference?",
        caption=f"{GAP} {EFFECT} On the left are all heads, most of them estimated from gradients in a large model, "
        "and grey where the effect is beneath the floor or the layer has no heads. In the middle are the strongest, "
        "patched exactly. On the right, the top heads are patched together on sets that they were not chosen on. "
        f"{FLOOR} Lines are 95% intervals over sets.",
        draw=draw,
    )
)
