"""Decide whether a table can be drawn faithfully, and what its chart shows. Nothing is drawn here."""

import unicodedata
from collections import Counter
from functools import cache
from importlib.metadata import distribution
from typing import NamedTuple

from routeprobe.data.cells import Cell, is_missing, read_number, strip_markup
from routeprobe.data.records import Table

MAX_SERIES = 20
MAX_VALUES = 130
MAX_LABEL_LENGTH = 120
MAX_VALUE_LENGTH = 24
MAX_MAGNITUDE = 1e30


class Undrawable(Exception):
    """The message says why the table stays table-only."""


class ChartSpec(NamedTuple):
    categories: tuple[str, ...]
    series: tuple[str, ...]
    cells: tuple[tuple[Cell, ...], ...]
    """By category, then by series."""
    category_title: str = ""
    series_title: str = ""

    def swapped(self) -> "ChartSpec":
        cells = tuple(zip(*self.cells, strict=True))
        return ChartSpec(self.series, self.categories, cells, self.series_title, self.category_title)


def chart_spec(table: Table) -> ChartSpec:
    columns = [strip_markup(name) for name in table.columns]
    sections, rows = _split_off_sections([[strip_markup(cell) for cell in row] for row in table.rows])
    label_count = _count_label_columns(rows, len(columns))
    if not rows or label_count == len(columns):
        raise Undrawable("no column of numbers")
    cells = tuple(tuple(_cell(text) for text in row[label_count:]) for row in rows)
    names = [
        (f"{section}: " if section else "") + " / ".join(dict.fromkeys(filter(None, row[:label_count])))
        for section, row in zip(sections, rows, strict=True)
    ]
    spec = ChartSpec(
        categories=_told_apart(names, "row"),
        series=_told_apart(columns[label_count:], "column"),
        cells=cells,
        category_title=" / ".join(dict.fromkeys(filter(None, columns[:label_count]))),
    )
    _require_readable(spec)
    return spec


def _split_off_sections(rows: list[list[str]]) -> tuple[list[str], list[list[str]]]:
    """A row that holds one heading and nothing else names the rows below it."""
    sections, body = [], []
    section, is_used = "", True
    for row in rows:
        texts = set(filter(None, row))
        if len(texts) == 1 and row[0] and (read_number(row[0]) is None or not any(row[1:])):
            section, is_used = (row[0] if is_used else f"{section}: {row[0]}"), False
        elif texts:
            sections.append(section)
            body.append(row)
            is_used = True
    if not is_used:
        raise Undrawable(f"the last row, {section!r}, has no values")
    return sections, body


def _count_label_columns(rows: list[list[str]], width: int) -> int:
    count = 1
    while count < width and all(read_number(row[count]) is None for row in rows):
        count += 1
    return count


def _cell(text: str) -> Cell:
    value = read_number(text)
    if value is None and not is_missing(text):
        raise Undrawable(f"the cell {text!r} is not one number")
    if value and not 1 / MAX_MAGNITUDE < abs(value) < MAX_MAGNITUDE:
        raise Undrawable(f"the cell {text!r} is too large or too small for an axis")
    return Cell(text, value)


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
    labels = [*spec.categories, *spec.series, spec.category_title]
    values = [cell.text for row in spec.cells for cell in row]
    for texts, limit in ((labels, MAX_LABEL_LENGTH), (values, MAX_VALUE_LENGTH)):
        if len(longest := max(texts, key=len)) > limit:
            raise Undrawable(f"{longest[:40]!r} is longer than {limit} characters")
    for character in "".join(labels + values):
        if not " " <= character <= "~" and (
            ord(character) not in _font_characters() or unicodedata.bidirectional(character) in ("R", "AL")
        ):
            raise Undrawable(f"the chart font can't set {character!r}")


@cache
def _font_characters() -> frozenset[int]:
    from fontTools.ttLib import TTFont

    # Found without importing Matplotlib, which would slow every plan.
    path = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    with TTFont(str(path), lazy=True) as font:
        return frozenset(font.getBestCmap())
