"""The two protocols side by side, with intervals and baselines."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from routeprobe.report.names import FLIP_MARK, NAMES
from routeprobe.report.style import COLOURS, GREY, add_legend, key, panels

_ORDER = ["mean", "last", "image_mean"]
_SHUFFLED = {"marker": "x", "ls": "", "color": "black", "ms": 5}
_MISMATCHED = {"marker": "s", "ls": "", "color": GREY, "mfc": "white", "ms": 3.5}
_WORDS = {"color": GREY, "ls": ":", "lw": 1.2}


def protocols(table: pd.DataFrame) -> Figure:
    table = pd.concat([table[table["pooling"] == pooling] for pooling in _ORDER])
    row_count = len(table) // table["model"].nunique()
    figure, grid = panels(
        table["model"].nunique(), 2, width=4.1, height=1.3 + 0.24 * row_count, sharex=True, sharey="row"
    )
    for (paper, controlled), (model, rows) in zip(grid, table.groupby("model", sort=False), strict=True):
        places = np.arange(len(rows)) + 1.2 * pd.factorize(rows["pooling"])[0]
        _points(paper, rows, places, "paper_auroc")
        _points(controlled, rows, places, "controlled_auroc")
        paper.plot(100 * rows["paper_shuffled_auroc"], places + 0.3, **_SHUFFLED)
        for place in places[rows["flipped"]]:
            paper.text(102, place, FLIP_MARK, va="center")
        wrong = 100 * rows["mismatched_auroc"]
        controlled.hlines(
            places + 0.33, 100 * rows["mismatched_auroc_low"], 100 * rows["mismatched_auroc_high"], GREY, lw=0.6
        )
        controlled.plot(wrong, places + 0.33, **_MISMATCHED)
        controlled.axvline(100 * rows["bag_of_words_auroc"].iloc[0], **_WORDS)
        starts = ~rows["pooling"].duplicated().to_numpy()
        headings = [NAMES[pooling] for pooling in rows["pooling"][starts]]
        paper.set_yticks([*places, *(places[starts] - 0.9)], [NAMES[format] for format in rows["format"]] + headings)
        for label in paper.get_yticklabels()[len(rows) :]:
            label.set_fontweight("bold")
        paper.set(title=f"{model}: the paper's protocol", ylim=(places[-1] + 1, -1.6))
        controlled.set_title(f"{model}: controlled")
        if rows["controlled_auroc"].isna().all():
            controlled.text(0.5, 0.5, "Too few groups", ha="center", color=GREY, transform=controlled.transAxes)
        for axes in (paper, controlled):
            axes.axvline(50, color=GREY, lw=0.7, ls=(0, (4, 3)), zorder=0)
            axes.tick_params(left=False)
    lowest = table.filter(regex="^(controlled|mismatched|paper)_auroc(_low)?$").min().min()
    for axes in grid[-1]:
        axes.set(xlabel="AUROC (%)", xlim=(min(40, 100 * lowest - 2), 105))
    keys = [
        key("Labels shuffled", **_SHUFFLED),
        key("Mismatched evidence", **_MISMATCHED),
        key("Bag of words", **_WORDS),
    ]
    add_legend(figure, keys + [key(f"{FLIP_MARK} flipped by Eq. 3", ls="")] * bool(table["flipped"].any()))
    return figure


def _points(axes: Axes, rows: pd.DataFrame, places: np.ndarray, column: str) -> None:
    colours = [COLOURS[format] for format in rows["format"]]
    axes.hlines(places, 100 * rows[f"{column}_low"], 100 * rows[f"{column}_high"], colours, lw=1.6)
    axes.scatter(100 * rows[column], places, 22, colours, zorder=3)
