"""The remedies as a figure: what each gains, what it fixes and breaks, and what it costs."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from routeprobe.analyses.remedies.scores import judged
from routeprobe.results.base import BaseResults, Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

_FIXED, _BROKEN = "#9ab8d3", "#d9a58f"
_BLANK = {"facecolor": "white", "linewidth": 0, "pad": 0.5}


def draw(results: BaseResults) -> Canvas:
    """Return a row of panels for each model and format in which a remedy was tried."""
    style, families = results.style, [[row for _, row in family] for family in judged(results)]
    if not (families := [rows for rows in families if any(row["n"] for row in rows)]):
        return style.message("No remedy could be tried.")
    heights = [0.9 + 0.27 * len(rows) for rows in families]
    size: dict[str, Any] = {"width": 2.9, "height": float(np.mean(heights)), "height_ratios": heights}
    figure, grid = style.panels(len(families), 3, sharey="row", width_ratios=[2, 1.2, 1], **size)
    for (changes, answers, costs), rows in zip(grid, families, strict=True):
        _draw_changes(results, changes, rows)
        _draw_answers(answers, rows)
        _draw_costs(costs, rows, style.GREY)
    style.legend(
        figure,
        (),
        style.entry("Shown to help", ls="", marker="o"),
        style.entry("Not shown to help", ls="", marker="o", markerfacecolor="white"),
        style.entry("Change in substance", ls="", marker="|", ms=9, color="black"),
    )
    return figure


def _draw_changes(results: BaseResults, axes: Axes, rows: list[Row]) -> None:
    style, format = results.style, rows[0]["format"]
    colour = style.colours[format]
    for place, row in enumerate(rows):
        if not row["n"]:
            middle: dict[str, Any] = {"ha": "center", "va": "center", "transform": axes.get_yaxis_transform()}
            axes.text(0.5, place, "not made", size=7, color=style.GREY, backgroundcolor="white", **middle)
            continue
        axes.plot([100 * row["change_low"], 100 * row["change_high"]], [place] * 2, color=colour, lw=1.3)
        axes.plot(100 * row["change"], place, "o", color=colour, markerfacecolor=colour if row["helps"] else "white")
        axes.plot(100 * row["change_in_substance"], place, "|", ms=9, color="black")
    axes.axvline(0, color=style.GREY, lw=0.7, ls=(0, (4, 3)), zorder=0)
    labels = [textwrap.fill(row["label"], 34) for row in rows]
    for label, row in zip(axes.set_yticks(range(len(rows)), labels), rows, strict=True):
        label.label1.set_fontweight("bold" if row["is_recommended"] else "normal")
    title = textwrap.fill(f"{rows[0]['model']}, {results.labels[format]}", 50)
    axes.set(title=title, xlabel="Change in held-out accuracy (points)", ylim=(len(rows) - 0.5, -0.5))


def _draw_answers(axes: Axes, rows: list[Row]) -> None:
    made = {place: row for place, row in enumerate(rows) if row["n"]}
    for what, sign, colour in (("fixed", 1, _FIXED), ("broken", -1, _BROKEN)):
        counts = [row[what] for row in made.values()]
        bars = axes.barh(list(made), sign * np.array(counts), 0.6, color=colour, lw=0)
        axes.bar_label(bars, [f"{count:.0f}" if count else "" for count in counts], padding=2, size=7)
    reach = 1.35 * max(1, *(row[what] for row in made.values() for what in ("fixed", "broken")))
    axes.axvline(0, color="black", lw=0.6)
    axes.set(xlim=(-reach, reach), xlabel="Answers")
    axes.set_xticks([-reach / 2, reach / 2], ["Broken", "Fixed"])
    axes.tick_params(length=0)


def _draw_costs(axes: Axes, rows: list[Row], colour: str) -> None:
    known = {place: row["token_ratio"] for place, row in enumerate(rows) if np.isfinite(row["token_ratio"])}
    bars = axes.barh(list(known), list(known.values()), 0.6, color="#cccccc", lw=0)
    axes.bar_label(bars, [f"{ratio:.1f}" for ratio in known.values()], padding=2, size=7, bbox=_BLANK)
    axes.axvline(1, color=colour, lw=0.7, ls=(0, (4, 3)), zorder=0)
    axes.set(xlim=(0, 1.25 * max([1, *known.values()])), xlabel="Tokens (times the usual)")
    axes.tick_params(axis="y", length=0)
