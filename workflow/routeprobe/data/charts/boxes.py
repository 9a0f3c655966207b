"""Where each value's mark and label lie in a drawn chart."""

import math
from itertools import product
from typing import NamedTuple

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from routeprobe.data.charts.draw import DPI, PADDING, STYLE, artist_id, chart_figure
from routeprobe.data.charts.spec import ChartSpec

Box = tuple[int, int, int, int]
"""Left, top, right and bottom in whole pixels, as Pillow's `crop` takes them."""
_OUTLINE = 1  # Pixels by which an outline, snapped to the pixel grid, can pass its shape.


class ValueBoxes(NamedTuple):
    """The bar or point of one value, and the number that is printed for it."""

    mark: Box
    label: Box


class ChartBoxes(NamedTuple):
    """A chart's width and height in pixels, and the boxes of its values by category and series."""

    size: tuple[int, int]
    values: dict[tuple[int, int], ValueBoxes]


def chart_boxes(spec: ChartSpec, format: str) -> ChartBoxes:
    """Return the boxes in the picture that `chart_png` gives. A missing value has none."""
    with matplotlib.style.context(["default", STYLE]):
        figure = chart_figure(spec, format)
        figure.draw_without_rendering()
        crop = figure.get_tightbbox().padded(PADDING)
        size = int(crop.width * DPI), int(crop.height * DPI)
        left, top = crop.x0 * DPI, crop.y0 * DPI + size[1]
        artists = {artist.get_gid(): artist for artist in figure.axes[0].get_children()}

        def in_pixels(artist: Artist, category: int) -> Box:
            x0, y0, x1, y1 = _extent(artist, category).padded(_OUTLINE).extents
            return math.floor(x0 - left), math.floor(top - y1), math.ceil(x1 - left), math.ceil(top - y0)

        values = {}
        for row, column in product(range(len(spec.categories)), range(len(spec.series))):
            if spec.cells[row][column].value is not None:
                category, series = (column, row) if format == "swapped_chart" else (row, column)
                mark = artists.get(artist_id("line", series)) or artists[artist_id("bar", series, category)]
                label = artists[artist_id("label", series, category)]
                values[row, column] = ValueBoxes(in_pixels(mark, category), in_pixels(label, category))
    return ChartBoxes(size, values)


def _extent(artist: Artist, category: int) -> Bbox:
    if isinstance(artist, Line2D):
        point = artist.get_transform().transform(artist.get_xydata())[category]
        # A diamond is a square on its corner, and so wider than its size.
        reach = artist.get_markersize() / 2 * (math.sqrt(2) if artist.get_marker() in ("D", "d") else 1)
        return Bbox([point - reach, point + reach])
    frame = artist.get_bbox_patch() if isinstance(artist, Text) else None
    return Bbox.union([(frame or artist).get_window_extent()])  # A bar below zero has its corners the other way round.
