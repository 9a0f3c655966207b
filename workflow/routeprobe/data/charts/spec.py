"""Decide whether a table can be drawn faithfully, and what its chart shows. Nothing is drawn here."""

import unicodedata
from collections import Counter
from functools import cache
from importlib.metadata import distribution
from typing import NamedTuple

from routeprobe.data.cells import Cell, Undrawable, strip_markup
from routeprobe.data.charts.headers import Header, joined, require_one_header, split_off_header
from routeprobe.data.charts.labels import column_places, count_leading_labels
from routeprobe.data.charts.rows import split_off_sections, without_footnotes
from routeprobe.data.charts.values import value_cells, without_digit_groups
from routeprobe.data.records import Table

__all__ = ["ChartSpec", "Undrawable", "chart_spec"]

MAX_SERIES = 20
MAX_VALUES = 130
MAX_LABEL_LENGTH = 120
MAX_VALUE_LENGTH = 24


class ChartSpec(NamedTuple):
    """All that a table's chart shows. Its hash names the image, so stored activations depend on it."""

    categories: tuple[str, ...]
    series: tuple[str, ...]
    cells: tuple[tuple[Cell, ...], ...]
    """By category, then by series."""
    category_title: str = ""
    series_title: str = ""

    def swapped(self) -> "ChartSpec":
        """The chart with its categories and series exchanged."""
        cells = tuple(zip(*self.cells, strict=True))
        return ChartSpec(self.series, self.categories, cells, self.series_title, self.category_title)


def chart_spec(table: Table) -> ChartSpec:
    """The table's chart. `Undrawable` says why a table has none."""
    if any(len(row) != len(table.columns) for row in table.rows):
        raise Undrawable("its rows differ in length")
    rows = without_footnotes([list(map(strip_markup, row)) for row in without_digit_groups(table.rows)])
    label_count = count_leading_labels(rows, len(table.columns))
    if label_count >= len(table.columns):
        raise Undrawable("no column of numbers")
    header = Header(list(map(strip_markup, table.columns)))
    if not table.has_one_header:
        header, rows = split_off_header(header.names, rows, label_count)
    sections, rows = split_off_sections(rows)
    places = column_places(header.names, rows)
    if not places.values:
        raise Undrawable("no column of numbers")
    columns, *rows = ([row[place] for place in places.labels + places.values] for row in (header.names, *rows))
    label_count = len(places.labels)
    require_one_header(columns, rows, label_count)
    labels = [joined(row[:label_count]) for row in rows]
    measures = [joined([header.shared, name]) for name in columns[label_count:]]
    names = [(f"{section}: " if section else "") + label for section, label in zip(sections, labels, strict=True)]
    spec = ChartSpec(
        categories=_told_apart(names, "row"),
        series=_told_apart(columns[label_count:], "column"),
        cells=value_cells(labels, measures, [row[label_count:] for row in rows]),
        category_title=joined(columns[:label_count]),
        series_title=header.shared,
    )
    _require_readable(spec)
    return spec


def _told_apart(names: list[str], noun: str) -> tuple[str, ...]:
    counts = Counter(names)
    return tuple(
        name if name and counts[name] == 1 else f"{name} ({noun} {place})".strip()
        for place, name in enumerate(names, start=1)
    )


def _require_readable(spec: ChartSpec) -> None:
    rows, columns = len(spec.categories), len(spec.series)
    if max(rows, columns) > MAX_SERIES:
        raise Undrawable(f"{rows} rows by {columns} columns: more than {MAX_SERIES} series can't be told apart")
    if rows * columns > MAX_VALUES:
        raise Undrawable(f"{rows * columns} values: more than {MAX_VALUES} can't be read in one chart")
    labels = [*spec.categories, *spec.series, spec.category_title, spec.series_title]
    values = [cell.text for row in spec.cells for cell in row]
    for texts, limit in ((labels, MAX_LABEL_LENGTH), (values, MAX_VALUE_LENGTH)):
        if len(longest := max(texts, key=len)) > limit:
            raise Undrawable(f"{longest[:40]!r} is longer than {limit} characters")
    require_settable("".join(labels + values))


def require_settable(text: str) -> None:
    """Refuse text that the charts' font lacks, or that runs right to left."""
    for character in text:
        if not " " <= character <= "~" and (
            ord(character) not in _font_characters() or unicodedata.bidirectional(character) in ("R", "AL")
        ):
            raise Undrawable(f"the chart font can't set {character!r}")


@cache
def _font_characters() -> frozenset[int]:
    from fontTools.ttLib import TTFont

    with TTFont(font_path(), lazy=True) as font:
        return frozenset(font.getBestCmap())


def font_path() -> str:
    """The file of DejaVu Sans that comes with Matplotlib."""
    # Found without importing Matplotlib, which would slow every plan.
    return str(distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"))
