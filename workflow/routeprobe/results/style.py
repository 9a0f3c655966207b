"""One look for all figures: a colour and a marker per format, and panels of one size."""

import io
import textwrap
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from routeprobe.config.conditions import BUILT_IN_FORMATS, CLAIM_ONLY

_PALETTE = sns.color_palette("colorblind")
_LOOKS = [(_PALETTE[colour], marker) for colour, marker in zip((0, 1, 2, 3, 4, 9, 5, 6, 8), "os^DvX<>p", strict=True)]


class Style:
    """The look of a study's figures, and the plots that several of them share."""

    GREY = "#555555"
    heatmap, boxplot = staticmethod(sns.heatmap), staticmethod(sns.boxplot)

    def __init__(self, formats: Sequence[str], labels: Mapping[str, str]) -> None:
        # Type 42 fonts, since publishers refuse Type 3. Users' text is never read as mathematics.
        sns.set_theme("paper", "ticks", rc={"pdf.fonttype": 42, "text.parse_math": False, "savefig.dpi": 200})
        sns.set_style("ticks", {"axes.spines.top": False, "axes.spines.right": False})
        # A response may hold any character. The page shows those that the figure's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        # The paper's formats keep their looks in every study, and the user's own take those that are left.
        looks = {name: look for name, look in zip(BUILT_IN_FORMATS, cycle(_LOOKS)) if name in formats}
        free = [look for look in _LOOKS if look not in looks.values()] or _LOOKS
        looks |= dict(zip([name for name in formats if name not in looks], cycle(free)))
        looks[CLAIM_ONLY.name] = (_PALETTE[7], "P")
        self.labels = labels
        self.colours = {name: colour for name, (colour, _) in looks.items()}
        self.markers = {name: marker for name, (_, marker) in looks.items()}

    def panels(
        self, rows: int, columns: int, width: float = 3.5, height: float = 2.5, **options: Any
    ) -> tuple[Figure, np.ndarray]:
        """Return a figure and its axes, (rows, columns). The width and height are one panel's, in inches."""
        figure = Figure(figsize=(max(7, width * columns), height * rows + 0.6), layout="constrained")
        return figure, np.asarray(figure.subplots(rows, columns, squeeze=False, **options))

    def blank(self, width: float, height: float) -> Figure:
        """Return an empty figure of this size in inches, for a layout of its own."""
        return Figure(figsize=(width, height))

    def tick(self, name: str) -> str:
        """Return a condition's label, wrapped to stand under an axis."""
        return textwrap.fill(self.labels[name], 8, break_long_words=False)

    def entry(self, label: str, **look: Any) -> Line2D:
        """Return a legend's entry for a line or a marker."""
        look.setdefault("color", self.GREY)
        return Line2D([], [], label=label, **look)

    def swatch(self, label: str, **look: Any) -> Patch:
        """Return a legend's entry for a filled area."""
        return Patch(label=label, **look)

    def legend(self, figure: Figure, formats: Iterable[str] = (), *others: Artist) -> None:
        """Put a legend under the figure, with an entry for each format and then the others."""
        entries = [
            *(
                self.entry(self.labels[f], color=self.colours[f], marker=self.markers[f])
                for f in dict.fromkeys(formats)
            ),
            *others,
        ]
        most = int(figure.get_figwidth() / 1.6)
        columns = -(-len(entries) // -(-len(entries) // most))
        figure.legend(handles=entries, loc="outside lower center", ncols=columns, frameon=False)

    def by_layer(
        self, axes: Axes, table: pd.DataFrame, column: str, scale: float = 1, x: str = "layer", **look: Any
    ) -> None:
        """Draw a line per format, with a band where the table has the column's interval."""
        for format, rows in table.groupby("format", sort=False):
            own: dict[str, Any] = {
                "color": self.colours[format],
                "marker": self.markers[format],
                "ms": 3,
                "lw": 1.1,
            } | look
            axes.plot(rows[x], scale * rows[column], **own)
            if f"{column}_low" in rows:
                low, high = (scale * rows[f"{column}_{end}"] for end in ("low", "high"))
                axes.fill_between(rows[x], low, high, color=own["color"], alpha=0.13, lw=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_xlabel("Layer")

    def measures_by_layer(
        self,
        parts: list[tuple[str, pd.DataFrame]],
        measures: list[tuple[str, float, str, float]],
        undefined: str,
        *entries: Artist,
    ) -> Figure:
        """Return a figure with a row of panels per titled part, and in it a panel per measure.

        A measure is its column, its scale, its axis label and the level of no effect. `entries` join the legend.
        """
        figure, grid = self.panels(len(parts), len(measures), width=3.1)
        for line, (title, rows) in zip(grid, parts, strict=True):
            for axes, (column, scale, label, level) in zip(line, measures, strict=True):
                axes.set(title=title, ylabel=label)
                if rows[column].isna().all():
                    self.say(axes, f"{label}\n\n{undefined}")
                    continue
                self.by_layer(axes, rows, column, scale)
                self.reference_line(axes, level)
                if len(missing := rows["format"][rows[column].isna()].unique()):
                    axes.set_xlabel("Layer\nUndefined: " + ",\n".join(self.labels[name].lower() for name in missing))
        self.legend(figure, [format for _, rows in parts for format in rows["format"]], *entries)
        return figure

    def points(self, axes: Axes, table: pd.DataFrame, places: pd.Series, column: str, level: float | None) -> None:
        """Draw percentages with their intervals: a row per place, and in it a point per format."""
        formats = list(table["format"].unique())
        for number, format in enumerate(formats):
            rows, colour = table[table["format"] == format], self.colours[format]
            heights = places[rows.index] + 0.7 * ((number + 0.5) / len(formats) - 0.5)
            axes.hlines(heights, 100 * rows[f"{column}_low"], 100 * rows[f"{column}_high"], colour, lw=1.2)
            axes.plot(100 * rows[column], heights, ls="", ms=4, color=colour, marker=self.markers[format])
            for height in heights[rows[column].isna()]:
                middle: dict[str, Any] = {"ha": "center", "va": "center", "transform": axes.get_yaxis_transform()}
                axes.text(0.5, height, "not made", size=7, color=self.GREY, **middle)
        if level is not None:
            axes.axvline(level, color=self.GREY, lw=0.7, ls=(0, (4, 3)), zorder=0)

    def reference_line(self, axes: Axes, level: float) -> None:
        """Draw a dashed line at the level of no effect."""
        axes.axhline(level, color=self.GREY, lw=0.7, ls=(0, (4, 3)), zorder=0)

    def say(self, axes: Axes, message: str) -> None:
        """Write a message in place of a plot that can't be made."""
        axes.set_axis_off()
        axes.text(0.5, 0.5, message, ha="center", va="center", color=self.GREY, transform=axes.transAxes)

    def message(self, text: str) -> Figure:
        """Return a figure that only says why it has nothing to show."""
        figure, grid = self.panels(1, 1, height=0.1)
        self.say(grid[0, 0], text)
        return figure

    def save(self, figure: Figure) -> tuple[bytes, bytes]:
        """Return the figure as PDF and as PNG."""
        pdf, png = io.BytesIO(), io.BytesIO()
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)  # With any engine, even "none", each saving would draw the figure twice.
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        figure.savefig(png, format="png")
        return pdf.getvalue(), png.getvalue()
