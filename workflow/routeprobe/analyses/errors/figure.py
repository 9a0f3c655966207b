"""The error budget as a figure that can stand alone: the causes, beside how often their trials fail."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from routeprobe.analyses.errors.shares import budget, trial_failures
from routeprobe.results.base import BaseResults
from routeprobe.trials.records import Cause, TrialName

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

_WEAK: dict[str, Any] = {"facecolor": "white", "hatch": "/////"}
_SIDES: dict[str, dict[str, Any]] = {"wrong": {}, "right": {"markerfacecolor": "white"}}


def draw(results: BaseResults) -> Canvas:
    """Return a row for each model with a wrong answer: its causes, and its trials if any were made."""
    style, causes, trials = results.style, results.table(budget), results.table(trial_failures)
    if causes.empty or not causes["count"].any():
        return style.message("There is no wrong answer to explain.")
    parts = dict(list(causes[causes["wrong"] > 0].groupby("model", sort=False)))
    heights = [0.8 + part["cause"].nunique() * (0.16 + 0.16 * part["format"].nunique()) for part in parts.values()]
    size: dict[str, Any] = {"width": 4.2, "height": float(np.mean(heights)), "height_ratios": heights}
    figure, grid = style.panels(len(parts), 1 if trials.empty else 2, **size)
    for line, (model, part) in zip(grid, parts.items(), strict=True):
        _draw_causes(results, line[0], str(model), part)
        if not trials.empty:
            _draw_trials(results, line[1], trials[trials["model"] == model])
    entries: list[Any] = []
    if causes["says_little"].any():
        entries.append(style.swatch("Cause says little here", edgecolor=style.GREY, **_WEAK))
    if not trials.empty:
        entries += [style.entry(f"On {side} answers", ls="", marker="o", **look) for side, look in _SIDES.items()]
    formats = causes["format"].unique()
    entries[:0] = [style.swatch(results.labels[format], color=style.colours[format]) for format in formats]
    style.legend(figure, (), *entries)
    return figure


def _heights(rows: pd.DataFrame, column: str, order: list[str]) -> tuple[np.ndarray, float]:
    """Return each row's height, at which the formats share their value's line, and the room that each has."""
    formats = list(rows["format"].unique())
    room = 0.8 / len(formats)
    shifts = room * (rows["format"].map(formats.index) - (len(formats) - 1) / 2)
    return (rows[column].map(order.index) + shifts).to_numpy(float), room


def _draw_causes(results: BaseResults, axes: Axes, model: str, rows: pd.DataFrame) -> None:
    order = [cause.value for cause in Cause if cause in set(rows["cause"])]
    heights, room = _heights(rows, "cause", order)
    for height, row in zip(heights, rows.to_dict("records"), strict=True):
        colour = results.style.colours[row["format"]]
        look = {"facecolor": colour, "edgecolor": colour} | (_WEAK if row["says_little"] else {})
        axes.barh(height, 100 * row["share"], 0.85 * room, lw=0.8, **look)
        axes.hlines(height, 100 * row["share_low"], 100 * row["share_high"], "black", lw=0.9)
    by_format = rows.groupby("cause")["count"].agg(lambda counts: ", ".join(map(str, counts)))
    axes.set_yticks(range(len(order)), [textwrap.fill(f"{one.capitalize()} ({by_format[one]})", 20) for one in order])
    axes.set(xlabel="Share of the wrong answers (%)", xlim=(0, 100), ylim=(len(order) - 0.5, -0.5))
    totals = rows.drop_duplicates("format").to_dict("records")
    counts = [f"{row['wrong']:,} of {row['n']:,} ({results.labels[row['format']]})" for row in totals]
    axes.set_title(textwrap.fill(model, 45) + "\n" + textwrap.fill(f"Wrong: {', '.join(counts)}", 45))


def _draw_trials(results: BaseResults, axes: Axes, rows: pd.DataFrame) -> None:
    if rows.empty:
        results.style.say(axes, "No trial was made.")
        return
    order = [name.value for name in TrialName if name in set(rows["trial"])]
    heights, room = _heights(rows, "trial", order)
    for height, row in zip(heights, rows.to_dict("records"), strict=True):
        colour = results.style.colours[row["format"]]
        for shift, (side, look) in zip((-0.2, 0.2), _SIDES.items(), strict=True):
            value, low, high = (100 * row[f"fails_on_{side}{end}"] for end in ("", "_low", "_high"))
            axes.plot([low, high], [height + shift * room] * 2, color=colour, lw=1)
            axes.plot(value, height + shift * room, "o", ms=4.5, color=colour, **look)
    axes.set_yticks(range(len(order)), [textwrap.fill(TrialName(name).label, 14) for name in order])
    axes.set(xlabel="Failed (%)", xlim=(-3, 103), ylim=(len(order) - 0.5, -0.5), title="How often each trial fails")
    axes.grid(axis="x", color="#eeeeee")
