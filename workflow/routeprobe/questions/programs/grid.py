"""A table as the search sees it: labelled rows and columns of numbers."""

import math
from collections.abc import Sequence

from routeprobe.questions.numbers import numbers_in
from routeprobe.questions.programs.steps import AXES, COLUMN, ROW, Block, Place
from routeprobe.questions.programs.words import date_in

_MOST_LABELS_WRITTEN = 4


def number_in(text: str) -> float | None:
    """The one number in a cell, without its unit or footnote mark. None for `nan`, `-` and text."""
    try:
        value = float(text.rstrip("%*"))
    except ValueError:
        found = numbers_in(text) if any(map(str.isdigit, text)) else []
        value = found[0].value if len(found) == 1 else math.nan
    return value if math.isfinite(value) else None


class Grid:
    """A table whose first column holds the rows' labels. A line is a row or a column."""

    def __init__(self, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        self._rows = rows
        self.labels = ([row[0] if row else "" for row in rows], columns)
        """By axis, then by line."""
        lines = (range(len(rows)), range(1, len(columns)))
        directions = [self._direction_of_time(axis, lines[axis]) for axis in AXES]
        self.is_dated = [direction != 0 for direction in directions]
        self.lines = [one[:: direction or 1] for one, direction in zip(lines, directions, strict=True)]
        """By axis, the lines that may hold numbers. Dates run from the oldest."""
        self.is_flat = min(map(len, self.lines)) == 1
        """Whether there is a single series."""

    def _direction_of_time(self, axis: int, lines: range) -> int:
        if len(lines) < 2:
            return 0
        first, last = date_in(self.labels[axis][lines[0]]), date_in(self.labels[axis][lines[-1]])
        return (first < last) - (first > last) if first and last else 0

    def text(self, place: Place) -> str:
        """The cell as the table writes it."""
        row = self._rows[place[ROW]]
        return row[place[COLUMN]] if place[COLUMN] < len(row) else ""

    def value(self, place: Place) -> float | None:
        """The cell's number, if it holds one."""
        return number_in(self.text(place))

    def name(self, block: Block) -> str:
        """A block by its labels, such as `[2018 & 2019, Sales]`. An axis that is taken whole is left out."""
        parts = []
        for axis, lines in enumerate(block):
            if len(lines) < len(self.lines[axis]):
                names = [self.labels[axis][line] for line in lines]
                is_short = len(names) <= _MOST_LABELS_WRITTEN
                parts.append(" & ".join(names) if is_short else f"{len(names)} from {names[0]} to {names[-1]}")
        return f"[{', '.join(parts) or 'all'}]"
