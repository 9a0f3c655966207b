"""The one form of the figures on questions: points with intervals, and a panel for each of the two scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from routeprobe.results.questions import QuestionResults

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure as Canvas


class Panel(NamedTuple):
    """A row of panels."""

    title: str
    rows: pd.DataFrame
    column: str
    """The column whose values are listed down the side."""


def draw_panels(
    results: QuestionResults, panels: Sequence[Panel], titles: Mapping[str, str], difference: str | None = None
) -> Canvas:
    """Return a panel for each score in `titles`. It is a column of percentages, or the `measure` of a `difference`."""
    style = results.style
    heights = [0.7 + one.rows[one.column].nunique() * (0.14 + 0.07 * one.rows["format"].nunique()) for one in panels]
    size: dict[str, Any] = {"width": 4, "height": float(np.mean(heights)), "height_ratios": heights}
    figure, grid = style.panels(len(panels), len(titles), sharex=True, sharey="row", **size)
    for line, (title, rows, column) in zip(grid, panels, strict=True):
        sizes = {str(value): _span(counts) for value, counts in rows.groupby(column, sort=False)["n"]}
        for axes, (measure, name) in zip(line, titles.items(), strict=True):
            shown = rows[rows["measure"] == measure] if difference else rows
            level = 0 if difference else None
            style.points(axes, shown, shown[column].map(list(sizes).index), difference or measure, level)
            axes.set_title(f"{title[:50]}\n{name}")
            if not difference:
                axes.grid(axis="x", color="#eeeeee")
        line[0].set_yticks(range(len(sizes)), [f"{value[:40]} (n = {n})" for value, n in sizes.items()])
        line[0].set_ylim(len(sizes) - 0.5, -0.5)
    for axes in grid[-1]:
        axes.set(**({"xlabel": "Points"} if difference else {"xlabel": "Accuracy (%)", "xlim": (-3, 103)}))
    style.legend(figure, [format for one in panels for format in one.rows["format"]])
    return figure


def _span(counts: pd.Series) -> str:
    """Formats may differ in how many questions they have."""
    return " to ".join(f"{count:,}" for count in sorted({counts.min(), counts.max()}))
