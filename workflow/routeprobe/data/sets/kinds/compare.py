"""Which of two values is the higher. The twin has them exchanged."""

import random
from itertools import combinations, product

from routeprobe.data.records import Table
from routeprobe.data.sets.edits import Edit, Place, Values, clear_gap, exchanged

TOPIC = "comparisons of two values"


def edit(table: Table, values: Values, rng: random.Random) -> Edit | None:
    """Return an exchange of two values that are clearly apart, or None if no two are."""
    if not (pairs := _clear_pairs(values)):
        return None
    # In random order, so that the place of the higher value says nothing about which one a claim names first.
    first, second = rng.sample(rng.choice(pairs), 2)
    twin, is_higher = exchanged(table, first, second), values[first[0]][first[1]] > values[second[0]][second[1]]
    (row, column), (other_row, other_column) = ((table.rows[r][0], table.columns[c + 1]) for r, c in (first, second))
    # The two claims differ in the comparative. Were the names exchanged instead, a linear probe could
    # subtract the second value from the first by itself, in a model that only looks them up.
    if row == other_row:
        return Edit(twin, _both(f"For {row}, {column} is", "higher", "lower", f"than {other_column}."), is_higher)
    claims = _both(f"{column} is", "higher", "lower", f"for {row} than for {other_row}.")
    about_trees = _both(f"{row} is", "taller", "shorter", f"than {other_row}{column.removeprefix('Height')}.")
    return Edit(twin, claims, is_higher, about_trees)


def _clear_pairs(values: Values) -> list[tuple[Place, Place]]:
    least = clear_gap(values)
    # Columns may differ in unit, so they are compared only where there is one row.
    return [
        (a, b)
        for a, b in combinations(product(range(len(values)), range(len(values[0]))), 2)
        if (a[1] == b[1] or len(values) == 1) and abs(values[a[0]][a[1]] - values[b[0]][b[1]]) >= least
    ]


def _both(before: str, word: str, opposite: str, after: str) -> tuple[str, str]:
    return f"{before} {word} {after}", f"{before} {opposite} {after}"
