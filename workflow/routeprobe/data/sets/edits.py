"""What a kind of set works with: a table's values, and the edit of the table that turns two claims round."""

import re
from typing import NamedTuple

from routeprobe.data.records import Table

Values = tuple[tuple[float, ...], ...]
"""The numbers that a table's chart shows, by row."""
Place = tuple[int, int]
"""A row and a column of the values. The table itself has the rows' names in a column before those."""
_LEAST_GAP = 0.2
_PLAIN_NUMBER = re.compile(r"(?P<before>[$€£]?)-?\d+(?:\.(?P<decimals>\d+))?(?P<after> ?%?)")


class Edit(NamedTuple):
    """An edited copy of a table, and two claims of which one is true of the table and the other of the copy."""

    twin: Table
    claims: tuple[str, str]
    """Each should keep its form from set to set, so that what a probe learns on some sets holds for the others."""
    is_first_true: bool
    """Of the table before the edit."""
    about_trees: tuple[str, str] | None = None
    """Plainer words for the claims, for when every table is a generated one of tree heights."""
    in_place_of_table: Table | None = None
    """What is shown beside the twin, where the table had to be rearranged too. `is_first_true` is then of this."""
    needs: tuple[Place, ...] = ()
    """The values that must be read to check the claims, unless those are just the ones that the edit changes."""


class Line(NamedTuple):
    """Values that share a unit: a column, or the row of a table that has only one."""

    measure: str
    names: tuple[str, ...]
    places: tuple[Place, ...]
    values: tuple[float, ...]
    texts: tuple[str, ...]
    gap: float
    """The least clear difference between neighbours in size. It narrows where more than four values share the axis."""


class Notation(NamedTuple):
    """How a line's numbers are written, such as with one decimal and a percent sign."""

    before: str
    decimals: int
    after: str

    def written(self, number: float) -> str:
        """Return the number as the table would hold it."""
        return f"{self.before}{round(number, self.decimals) + 0.0:.{self.decimals}f}{self.after}"


def lines_of(table: Table, values: Values) -> list[Line]:
    """Return the table's lines. Columns may differ in unit, so they make a line only where there is one row."""
    labels, headings = tuple(row[0] for row in table.rows), table.columns[1:]
    if len(values) == 1:
        spans = [(labels[0], headings, [(0, column) for column in range(len(headings))])]
    else:
        spans = [(name, labels, [(row, column) for row in range(len(labels))]) for column, name in enumerate(headings)]
    return [
        Line(
            measure,
            names,
            tuple(places),
            tuple(values[row][column] for row, column in places),
            tuple(table.rows[row][column + 1] for row, column in places),
            clear_gap(values) * min(1, 3 / (len(places) - 1)),
        )
        for measure, names, places in spans
    ]


def notation_of(line: Line) -> Notation | None:
    """Return how a new number is written in this line, or None unless all are plain numbers with the same marks."""
    found = [match for text in line.texts if (match := _PLAIN_NUMBER.fullmatch(text))]
    if len(found) < len(line.texts) or len({(match["before"], match["after"]) for match in found}) > 1:
        return None
    return Notation(found[0]["before"], max(len(match["decimals"] or "") for match in found), found[0]["after"])


def with_cells(table: Table, texts: dict[Place, str]) -> Table:
    """Return the table with these texts in place of some values."""
    rows = [list(row) for row in table.rows]
    for (row, column), text in texts.items():
        rows[row][column + 1] = text
    return Table(columns=table.columns, rows=tuple(map(tuple, rows)))


def exchanged(table: Table, first: Place, second: Place) -> Table:
    """Return the table with two of its values in each other's place."""
    one, other = (table.rows[row][column + 1] for row, column in (first, second))
    return with_cells(table, {first: other, second: one})


def clear_gap(values: Values) -> float:
    """Return the least difference that is plain to the eye in a chart of these values: a fifth of its value axis."""
    flat = [value for row in values for value in row]
    return _LEAST_GAP * (max(0, *flat) - min(0, *flat))
