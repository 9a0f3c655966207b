"""Counterbalanced sets of one shape: two tables that differ by an exchange of two values, and two opposite claims."""

import random
from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

from routeprobe.core.errors import InputError
from routeprobe.data.charts.spec import ChartSpec, Undrawable, chart_spec
from routeprobe.data.records import Claim, Table

LEAST_GAP = 0.2
"""The exchanged values differ by at least this share of the value axis."""
_WIDEST_RATIO = 200  # Past this a chart may get a log axis, on which a height means something else.
_TRIES = 40
_TREES = (
    "Oak Elm Ash Fir Pine Birch Maple Cedar Beech Palm Yew Willow Alder Aspen Hazel Larch Spruce Poplar Rowan Holly"
).split()

Place = tuple[int, int]
Values = tuple[tuple[float, ...], ...]


class Sets(NamedTuple):
    claims: list[Claim]
    generated: int
    """How many of the sets come from generated tables. They are the last ones."""


class _Cut(NamedTuple):
    table: Table
    twin: Table
    exchanged: tuple[Place, Place]


def cut_sets(tables: Sequence[Table], count: int, shape: tuple[int, int], seed: int) -> Sets:
    """`count` sets of four claims on parts of `tables`, filled up with generated tables where those run out."""
    if min(shape) < 1 or shape[0] * shape[1] < 2 or max(shape) > len(_TREES):
        raise InputError(f"a set's shape needs two or more values, in at most {len(_TREES)} rows and columns: {shape}")
    taken: set[Hashable] = set()
    cuts = _from_tables(tables, count, shape, seed, taken)
    own = len(cuts)
    rng = random.Random(f"generated/{seed}")
    while len(cuts) < count:
        if cut := _with_twin(_generated_table(shape, rng), rng, taken):
            cuts.append(cut)
    # One wording for all sets, so that what a probe learns on some holds for the others.
    claims = [claim for index, cut in enumerate(cuts) for claim in _set_of_four(cut, index, seed, is_plain=not own)]
    return Sets(claims, count - own)


def table_values(table: Table) -> Values | None:
    """The numbers that a table's chart shows, by row. None if it has no chart, or a gap."""
    try:
        cells = chart_spec(table).cells
    except Undrawable:
        return None
    values = tuple(tuple(cell.value for cell in row if cell.value is not None) for row in cells)
    return values if all(len(row) == len(cells[0]) for row in values) else None


def _from_tables(
    tables: Sequence[Table], count: int, shape: tuple[int, int], seed: int, taken: set[Hashable]
) -> list[_Cut]:
    """Every table gives one set before any gives a second."""
    ordered = sorted(set(tables), key=lambda table: (table.columns, table.rows))
    random.Random(f"tables/{seed}").shuffle(ordered)
    sources = [_cuts_of(table, shape, seed, taken) for table in ordered]
    cuts: list[_Cut] = []
    for source in sources:
        if len(cuts) < count and (cut := next(source, None)):
            cuts.append(cut)
            sources.append(source)
    return cuts


def _cuts_of(table: Table, shape: tuple[int, int], seed: int, taken: set[Hashable]) -> Iterator[_Cut]:
    """Parts with no row in common, since a probe could recall a held-out set from one that shows the same rows."""
    try:
        spec = chart_spec(table)
    except Undrawable:
        return
    rng = random.Random(f"{seed}/{table.model_dump_json()}")
    free, failures = list(range(len(spec.categories))), 0
    while len(free) >= shape[0] and len(spec.series) >= shape[1] and failures < _TRIES:
        rows, columns = sorted(rng.sample(free, shape[0])), sorted(rng.sample(range(len(spec.series)), shape[1]))
        # Datasets often hold a table beside an edited copy, so cells are tracked across tables as well.
        cells = {(spec.categories[r], spec.series[c], spec.cells[r][c].text) for r, c in product(rows, columns)}
        if taken.isdisjoint(cells) and (cut := _with_twin(_part(spec, rows, columns), rng, taken)):
            taken.update(cells)
            free = [row for row in free if row not in rows]
            yield cut
        else:
            failures += 1


def _part(spec: ChartSpec, rows: list[int], columns: list[int]) -> Table:
    return Table(
        columns=(spec.category_title or "Name", *(spec.series[column] for column in columns)),
        rows=tuple((spec.categories[row], *(spec.cells[row][column].text for column in columns)) for row in rows),
    )


def _generated_table(shape: tuple[int, int], rng: random.Random) -> Table:
    rows, columns = shape
    # Whole numbers read most easily, but two bars of them make only a few thousand charts.
    decimals = int(rows * columns == 2)
    names = ["Height"] if columns == 1 else [f"Height in {2000 + column}" for column in range(columns)]
    table = Table(
        columns=("Tree", *names),
        rows=tuple(
            (tree, *(f"{rng.uniform(10, 99):.{decimals}f}" for _ in names)) for tree in rng.sample(_TREES, rows)
        ),
    )
    try:
        chart_spec(table)
    except Undrawable as error:
        raise InputError(f"sets of shape {shape} can't be drawn: {error}") from None
    return table


def _with_twin(table: Table, rng: random.Random, taken: set[Hashable]) -> _Cut | None:
    """None if no two values are far enough apart, or if another set shows the same bars. Records them in `taken`."""
    values = table_values(table)
    if values is None or (len(values), len(values[0])) != (len(table.rows), len(table.columns) - 1):
        return None
    if not (pairs := _clear_pairs(values)):
        return None
    # In random order, so that the place of the higher value says nothing about which one a claim names first.
    first, second = rng.sample(rng.choice(pairs), 2)
    rows = [list(row) for row in table.rows]
    for (row, column), (other_row, other_column) in ((first, second), (second, first)):
        rows[row][column + 1] = table.rows[other_row][other_column + 1]
    twin = Table(columns=table.columns, rows=tuple(map(tuple, rows)))
    twin_values = table_values(twin)
    if twin_values is None or values in taken or twin_values in taken:
        return None
    taken.update((values, twin_values))
    return _Cut(table, twin, (first, second))


def _clear_pairs(values: Values) -> list[tuple[Place, Place]]:
    flat = [value for row in values for value in row]
    sizes = [abs(value) for value in flat if value]
    if not sizes or max(sizes) > _WIDEST_RATIO * min(sizes):
        return []
    least = LEAST_GAP * (max(0, *flat) - min(0, *flat))
    # Columns may differ in unit, so they are compared only where there is one row.
    return [
        (a, b)
        for a, b in combinations(product(range(len(values)), range(len(values[0]))), 2)
        if (a[1] == b[1] or len(values) == 1) and abs(values[a[0]][a[1]] - values[b[0]][b[1]]) >= least
    ]


def _set_of_four(cut: _Cut, index: int, seed: int, is_plain: bool) -> Iterator[Claim]:
    (row_a, column_a), (row_b, column_b) = cut.exchanged
    tables = random.Random(f"order/{seed}/{index}").sample([cut.table, cut.twin], 2)
    for number, table in enumerate(tables, start=1):
        values = table_values(table)
        assert values is not None
        is_higher = values[row_a][column_a] > values[row_b][column_b]
        for letter, says_higher in (("a", True), ("b", False)):
            yield Claim(
                id=f"set{index}-table{number}{letter}",
                claim=_wording(cut, says_higher, is_plain),
                label="Supported" if says_higher == is_higher else "Refuted",
                group=f"set{index}",
                table=table,
            )


def _wording(cut: _Cut, says_higher: bool, is_plain: bool) -> str:
    # The two claims differ in the comparative. Were the names exchanged instead, a linear probe could
    # subtract the second value from the first by itself, in a model that only looks them up.
    (row, column), (other_row, other_column) = (
        (cut.table.rows[r][0], cut.table.columns[c + 1]) for r, c in cut.exchanged
    )
    word = "higher" if says_higher else "lower"
    if row == other_row:
        return f"For {row}, {column} is {word} than {other_column}."
    if not is_plain:
        return f"{column} is {word} for {row} than for {other_row}."
    return f"{row} is {'taller' if says_higher else 'shorter'} than {other_row}{column.removeprefix('Height')}."
