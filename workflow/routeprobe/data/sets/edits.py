"""What a kind of set works with: a table's values, and the edit of the table that turns two claims round."""

from typing import NamedTuple

from routeprobe.data.records import Table

Values = tuple[tuple[float, ...], ...]
"""The numbers that a table's chart shows, by row."""
Place = tuple[int, int]
"""A row and a column of the values. The table itself has the rows' names in a column before those."""
_LEAST_GAP = 0.2


class Edit(NamedTuple):
    """An edited copy of a table, and two claims of which one is true of the table and the other of the copy."""

    twin: Table
    claims: tuple[str, str]
    """Each should keep its form from set to set, so that what a probe learns on some sets holds for the others."""
    is_first_true: bool
    """Of the table before the edit."""
    about_trees: tuple[str, str] | None = None
    """Plainer words for the claims, for when every table is a generated one of tree heights."""


def exchanged(table: Table, first: Place, second: Place) -> Table:
    """Return the table with two of its values in each other's place."""
    rows = [list(row) for row in table.rows]
    for (row, column), (other_row, other_column) in ((first, second), (second, first)):
        rows[row][column + 1] = table.rows[other_row][other_column + 1]
    return Table(columns=table.columns, rows=tuple(map(tuple, rows)))


def clear_gap(values: Values) -> float:
    """Return the least difference that is plain to the eye in a chart of these values: a fifth of its value axis."""
    flat = [value for row in values for value in row]
    return _LEAST_GAP * (max(0, *flat) - min(0, *flat))
