"""Draw the four chart variants. The canvas is sized in pixels from the measured text, so that all of it fits."""

import io
import math
import textwrap
from collections.abc import Sequence
from functools import cache
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.colors import to_rgb
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import FuncFormatter, SymmetricalLogLocator

from routeprobe.data.charts.spec import ChartSpec

DPI = 72  # One point is one pixel.
FONT_SIZE = 14
LINE_HEIGHT = 20
MIN_PLOT_WIDTH, MIN_PLOT_HEIGHT = 480, 360
MARGIN = 600  # Room for labels and the legend; what they leave is cropped.
PADDING = 0.15  # Inches that the crop leaves.
STYLE: dict[str, Any] = {
    "font.size": FONT_SIZE,
    "text.parse_math": False,
    "hatch.linewidth": 0.9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
}
# Okabe and Ito's colour-blind safe set, then further colours that differ in lightness as well as hue.
COLOURS = (
    "#0072B2 #E69F00 #009E73 #CC79A7 #56B4E9 #D55E00 #F0E442 #222222 #7B3294 #A6D854 "
    "#8C510A #BBBBBB #B2003C #00E0D0 #1B1B8F #FFB8A0 #1F5C1F #FF2FD0 #C9B6FF #6E6E6E"
).split()
HATCHES = r"/// ... \\\ xxx --- oo ||| +++ ** / OO \ x - + . ///... \\\oo ---... /|".split()
MARKERS = "o s ^ D v P X * < > p h d H 8".split()
DASHES = ("-", "--", "-.", ":")


def chart_png(spec: ChartSpec, format: str) -> bytes:
    """The chart in one of the four formats, as a PNG file whose bytes are the same on every run."""
    content = io.BytesIO()
    with matplotlib.style.context(["default", STYLE]):
        figure = chart_figure(spec, format)
        # With bbox_inches="tight", Matplotlib would draw it once more to measure it.
        crop = figure.get_tightbbox(_ruler()).padded(PADDING)
        figure.savefig(content, format="png", bbox_inches=crop, metadata={"Software": None})
    return content.getvalue()


def chart_figure(spec: ChartSpec, format: str) -> Figure:
    """The chart in one of the four formats, as a figure that is not yet cropped."""
    if format == "swapped_chart":
        spec = spec.swapped()
    with matplotlib.style.context(["default", STYLE]):
        axes = _lines(spec) if format == "line_chart" else _bars(spec, hatched=format == "chart_symbol")
    assert isinstance(axes.figure, Figure)
    return axes.figure


def artist_id(kind: str, series: int, category: int | None = None) -> str:
    """The `gid` of a bar, a label or a series' line, by which boxes.py finds it."""
    return f"{kind} {series} {category}"


@cache
def _ruler() -> RendererAgg:
    """The one renderer that measures text, as Matplotlib remembers the sizes for each."""
    return RendererAgg(1, 1, DPI)


@cache
def _width(text: str) -> float:
    renderer, font = _ruler(), FontProperties(family="DejaVu Sans", size=FONT_SIZE)
    return max(renderer.get_text_width_height_descent(line, font, ismath=False)[0] for line in text.split("\n"))


def _wrap(text: str, lines: int, shortest: int) -> str:
    longest_word = max(map(len, text.split()), default=0)
    width = max(shortest, min(longest_word, 24), math.ceil(len(text) / lines))
    return textwrap.fill(text, width)


def _values(spec: ChartSpec) -> np.ndarray:
    return np.array([[np.nan if cell.value is None else cell.value for cell in row] for row in spec.cells])


def _widest_value(spec: ChartSpec) -> float:
    return max(_width(cell.text) for row in spec.cells for cell in row)


def _canvas(spec: ChartSpec, least_slot: float, height: float) -> tuple[Axes, float]:
    """Axes whose x unit is a pixel, and the width of one category's slot."""
    count = len(spec.categories)
    slot = max(least_slot, MIN_PLOT_WIDTH / count)
    labels = [_wrap(name, lines=4, shortest=int(slot / 10)) for name in spec.categories]
    slot = max(slot, max(map(_width, labels)) + 16)
    total_width, total_height = slot * count + 2 * MARGIN, height + 2 * MARGIN
    figure = Figure(figsize=(total_width / DPI, total_height / DPI), dpi=DPI)
    FigureCanvasAgg(figure)
    axes = figure.add_axes(
        (MARGIN / total_width, MARGIN / total_height, slot * count / total_width, height / total_height)
    )
    axes.set_xlim(0, slot * count)
    axes.set_xticks((np.arange(count) + 0.5) * slot, labels)
    axes.set_xlabel(textwrap.fill(spec.category_title, 50), fontweight="bold")
    axes.grid(axis="y", color="#E8E8E8")
    return axes, slot


def _set_value_axis(axes: Axes, values: np.ndarray, below: float, above: float) -> None:
    """Span the values, with so many pixels free below and above them."""
    sizes = np.abs(values[values != 0])
    # On a linear axis the smaller values of such a table would all look like zero.
    if sizes.size and sizes.max() > 200 * np.quantile(sizes, 0.25):
        threshold = 10 ** math.floor(math.log10(np.quantile(sizes, 0.25)))
        axes.set_yscale("symlog", linthresh=threshold)
        locator = SymmetricalLogLocator(base=10, linthresh=threshold)
        locator.set_params(numticks=8)
        axes.yaxis.set_major_locator(locator)
        axes.set_ylabel("log scale")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda tick, _: f"{round(tick, 30):,.10g}"))
    scale = axes.yaxis.get_transform()
    low, high = scale.transform(np.array([values.min(), values.max()]))
    high = high if high > low else low + max(abs(low), 1)
    per_pixel = (high - low) / (axes.bbox.height - below - above)
    axes.set_ylim(*scale.inverted().transform(np.array([low - below * per_pixel, high + above * per_pixel])))


def _legend(axes: Axes, spec: ChartSpec, handles: Sequence[Artist | BarContainer]) -> None:
    axes.legend(
        handles,
        [_wrap(name, lines=2, shortest=30) for name in spec.series],
        title=textwrap.fill(spec.series_title, 30),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        handlelength=2.8,
        handleheight=1.5,
        labelspacing=0.3,
        alignment="left",
    )


def _bars(spec: ChartSpec, hatched: bool) -> Axes:
    values, widest = _values(spec), _widest_value(spec)
    is_upright = values.size * (widest + 8) <= 900
    bar_width = max(widest + 8, 36) if is_upright else LINE_HEIGHT
    label_room = (LINE_HEIGHT if is_upright else widest) + 12
    room_below = label_room if (values < 0).any() else 0
    height = MIN_PLOT_HEIGHT + (label_room + room_below)
    axes, slot = _canvas(spec, bar_width * len(spec.series) + 24, height)
    bar_width = max(bar_width, min(0.75 * slot / len(spec.series), 70))
    _set_value_axis(axes, np.append(values[~np.isnan(values)], 0), room_below, label_room)
    handles = []
    for index in range(len(spec.series)):
        places = (np.arange(len(values)) + 0.5) * slot + (index - (len(spec.series) - 1) / 2) * bar_width
        heights = np.nan_to_num(values[:, index])
        colour, hatch = ("white", HATCHES[index]) if hatched else (COLOURS[index], None)
        handles.append(axes.bar(places, heights, bar_width, color=colour, hatch=hatch, edgecolor="black", lw=0.7))
        for category, (place, top, bar) in enumerate(zip(places, heights, handles[-1], strict=True)):
            bar.set_gid(artist_id("bar", index, category))
            axes.annotate(
                spec.cells[category][index].text,
                (place, top),
                xytext=(0, -4 if top < 0 else 4),
                textcoords="offset points",
                ha="center",
                va="top" if top < 0 else "bottom",
                rotation=0 if is_upright else 90,
                gid=artist_id("label", index, category),
            )
    _legend(axes, spec, handles)
    return axes


def _lines(spec: ChartSpec) -> Axes:
    values, widest, count = _values(spec), _widest_value(spec), len(spec.series)
    spread = min(4 * (count - 1), 28)  # Series with equal values would otherwise hide each other.
    axes, slot = _canvas(spec, widest + spread + 58, max(MIN_PLOT_HEIGHT, (count + 2) * (LINE_HEIGHT + 8)))
    _set_value_axis(axes, values[~np.isnan(values)], LINE_HEIGHT, LINE_HEIGHT)
    starts = (np.arange(len(values)) + 0.5) * slot - (widest + spread + 26) / 2
    shifts = np.linspace(0, spread, count)
    handles = []
    for index in range(count):
        style: dict[str, Any] = {
            "marker": MARKERS[index % len(MARKERS)],
            "ls": DASHES[index % len(DASHES)],
            "mec": "#333333",
            "gid": artist_id("line", index),
        }
        handles += axes.plot(starts + shifts[index], values[:, index], c=COLOURS[index], ms=8, mew=0.5, **style)
    for category, (start, row, cells) in enumerate(zip(starts, values, spec.cells, strict=True)):
        present = np.flatnonzero(~np.isnan(row))
        present = present[np.argsort(row[present], kind="stable")]
        for index, level in zip(present.tolist(), _stacked(axes, row[present]), strict=True):
            colour, point = COLOURS[index], (start + shifts[index], row[index])
            axes.plot([point[0], start + spread + 22], [point[1], level], color=colour, lw=0.7, zorder=1)
            tint = tuple(0.8 + 0.2 * part for part in to_rgb(colour))
            box = {"boxstyle": "square,pad=0.15", "fc": tint, "ec": colour, "lw": 1.5}
            name = artist_id("label", index, category)
            axes.text(start + spread + 24, level, cells[index].text, va="center", bbox=box, gid=name)
    _legend(axes, spec, handles)
    return axes


def _stacked(axes: Axes, ascending: np.ndarray) -> np.ndarray:
    """Heights for labels: each as near its value as it can be without touching the next."""
    from scipy.optimize import isotonic_regression  # It takes as long to import as Matplotlib.

    if not ascending.size:
        return ascending
    pixels = axes.transData.transform(np.column_stack([np.zeros_like(ascending), ascending]))
    steps = np.arange(len(ascending)) * (LINE_HEIGHT + 3)
    lowest, highest = axes.bbox.y0 + LINE_HEIGHT * 0.7, axes.bbox.y1 - LINE_HEIGHT * 0.7 - steps[-1]
    pixels[:, 1] = np.clip(isotonic_regression(pixels[:, 1] - steps).x, lowest, highest) + steps
    return axes.transData.inverted().transform(pixels)[:, 1]
