"""One look for all figures: a colour and a marker per format, and panels of one size."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from routeprobe.config.conditions import CLAIM_ONLY, FORMATS
from routeprobe.report.names import NAMES

_PALETTE = sns.color_palette("colorblind")
COLOURS = dict(zip([*FORMATS, CLAIM_ONLY], [_PALETTE[place] for place in (0, 1, 2, 3, 4, 7)], strict=True))
MARKERS = dict(zip(COLOURS, "os^DvP", strict=True))
GREY = "#555555"


def use_theme() -> None:
    # Type 42 fonts, since publishers refuse Type 3. Users' text is never read as mathematics.
    sns.set_theme("paper", "ticks", rc={"pdf.fonttype": 42, "text.parse_math": False, "savefig.dpi": 200})
    sns.set_style("ticks", {"axes.spines.top": False, "axes.spines.right": False})


def panels(
    rows: int, columns: int, width: float = 3.5, height: float = 2.5, **options: Any
) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(max(7, width * columns), height * rows + 0.6), layout="constrained")
    return figure, np.asarray(figure.subplots(rows, columns, squeeze=False, **options))


def key(label: str, **look: Any) -> Line2D:
    look.setdefault("color", GREY)
    return Line2D([], [], label=label, **look)


def format_keys(formats: Iterable[str]) -> list[Line2D]:
    return [key(NAMES[format], color=COLOURS[format], marker=MARKERS[format]) for format in dict.fromkeys(formats)]


def add_legend(figure: Figure, keys: list[Any]) -> None:
    most = int(figure.get_figwidth() / 1.6)
    columns = -(-len(keys) // -(-len(keys) // most))
    figure.legend(handles=keys, loc="outside lower center", ncols=columns, frameon=False)


def by_layer(axes: Axes, table: pd.DataFrame, column: str, scale: float = 1, x: str = "layer", **look: Any) -> None:
    """A line per format, with a band where the table has the column's interval."""
    for format, rows in table.groupby("format", sort=False):
        colour = COLOURS[format]
        axes.plot(
            rows[x], scale * rows[column], **{"color": colour, "marker": MARKERS[format], "ms": 3, "lw": 1.1} | look
        )
        if f"{column}_low" in rows:
            axes.fill_between(
                rows[x], scale * rows[f"{column}_low"], scale * rows[f"{column}_high"], color=colour, alpha=0.13, lw=0
            )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("Layer")


def reference_line(axes: Axes, level: float) -> None:
    axes.axhline(level, color=GREY, lw=0.7, ls=(0, (4, 3)), zorder=0)


def say(axes: Axes, message: str) -> None:
    """In place of a plot that can't be made."""
    axes.set_axis_off()
    axes.text(0.5, 0.5, message, ha="center", va="center", color=GREY, transform=axes.transAxes)
