"""Make counterbalanced sets of one kind and shape, from parts of the study's tables and from generated tables."""

import random
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice, product
from typing import NamedTuple

from routeprobe.answers.binary import BINARY
from routeprobe.config.conditions import DEFAULT_SKILL, Shape, shape_name
from routeprobe.core.errors import InputError
from routeprobe.data.charts.spec import ChartSpec, Undrawable, chart_spec
from routeprobe.data.records import Claim, Table
from routeprobe.data.sets.edits import Edit, Values
from routeprobe.data.sets.kinds import SetKind, set_kind

_WIDEST_RATIO = 200  # Past this a chart may get a log axis, on which a height means something else.
_TRIES, _GENERATED_TRIES, _BARREN_TABLES = 40, 2000, 100
_TREES = (
    "Oak Elm Ash Fir Pine Birch Maple Cedar Beech Palm Yew Willow Alder Aspen Hazel Larch Spruce Poplar Rowan Holly"
).split()


class Sets(NamedTuple):
    """Sets of four claims, one set after another."""

    claims: list[Claim]
    generated: int
    """How many of the sets come from generated tables. They are the last ones."""


class _Cut(NamedTuple):
    table: Table
    edit: Edit
    shown: frozenset[Values]
    """The values of the table and of its twin."""
    source: str = ""
    """The key of the study's table that it is a part of."""


def cut_sets(
    tables: Sequence[Table],
    count: int,
    shape: Shape,
    seed: int,
    skill: str = DEFAULT_SKILL,
    labels: tuple[str, str] = BINARY.labels,
) -> Sets:
    """Return `count` sets on parts of `tables`, filled up with generated tables where those run out.

    `labels` are those of a false claim and of a true one.
    """
    if min(shape) < 1 or shape[0] * shape[1] < 2 or max(shape) > len(_TREES):
        raise InputError(f"a set's shape needs two or more values, in at most {len(_TREES)} rows and columns: {shape}")
    cutter = _Cutter(set_kind(skill), shape, seed)
    # Every plan cuts them, so a kind that few tables suit must not try them all. Stored comparisons came from all.
    patience = len(tables) if skill == DEFAULT_SKILL else _BARREN_TABLES
    own = list(islice(cutter.from_tables(tables, patience), count))
    cuts = own + list(islice(cutter.generated(), count - len(own)))
    # One wording for all sets, so that what a probe learns on some holds for the others.
    claims = [
        claim.model_copy(update={"cut_from": cut.source})
        for index, cut in enumerate(cuts)
        for claim in _set_of_four(cut, index, seed, not own, labels)
    ]
    return Sets(claims, count - len(own))


@cache
def count_generated(values: tuple[Values | None, ...], shape: Shape, seed: int, skill: str) -> int:
    """Return how many of the sets from `cut_sets` are generated, given only the values of each claim's table.

    That is all that stored files say of their tables. The generated sets are the last ones and follow from the seed,
    so they are the longest run at the end that can be generated again.
    """
    shown = [frozenset(values[start : start + 4]) for start in range(0, len(values), 4)]
    with suppress(InputError):  # Where no set can be generated, none was.
        for own in range(len(shown)):
            again = _Cutter(set_kind(skill), shape, seed, taken=values[: 4 * own]).generated()
            if all(stored == cut.shown for stored, cut in zip(shown[own:], again, strict=False)):
                return len(shown) - own
    return 0


def table_values(table: Table) -> Values | None:
    """Return the numbers that a table's chart shows, by row, or None if it has no chart or a gap."""
    try:
        cells = chart_spec(table).cells
    except Undrawable:
        return None
    values = tuple(tuple(cell.value for cell in row if cell.value is not None) for row in cells)
    return values if all(len(row) == len(cells[0]) for row in values) else None


class _Cutter:
    """Gives tables with their twins, of which no two show the same bars."""

    def __init__(self, kind: SetKind, shape: Shape, seed: int, taken: Iterable[Hashable] = ()) -> None:
        self._kind, self._shape, self._seed = kind, shape, seed
        self._taken = set(taken)

    def from_tables(self, tables: Sequence[Table], patience: int) -> Iterator[_Cut]:
        """Every table gives one set before any gives a second. It ends once more than `patience` in a row give none."""
        ordered = sorted(set(tables), key=lambda table: (table.columns, table.rows))
        random.Random(f"tables/{self._seed}").shuffle(ordered)
        sources, barren = [self._parts_of(table) for table in ordered], 0
        for source in sources:
            if cut := next(source, None):
                sources.append(source)
                yield cut
            if (barren := 0 if cut else barren + 1) > patience:
                return

    def generated(self) -> Iterator[_Cut]:
        rng = random.Random(f"generated/{self._seed}")
        while True:
            tries = (self._with_twin(_generated_table(self._shape, rng), rng) for _ in range(_GENERATED_TRIES))
            if not (cut := next(filter(None, tries), None)):
                raise InputError(
                    f"diagnosis.shape: tables of {shape_name(self._shape)} values give too few {self._kind.TOPIC}"
                )
            yield cut

    def _parts_of(self, table: Table) -> Iterator[_Cut]:
        """Parts with no row in common, since a probe could recall a held-out set from one that shows the same rows."""
        try:
            spec = chart_spec(table)
        except Undrawable:
            return
        rng, (height, width) = random.Random(f"{self._seed}/{table.model_dump_json()}"), self._shape
        free, failures = list(range(len(spec.categories))), 0
        while len(free) >= height and len(spec.series) >= width and failures < _TRIES:
            rows, columns = sorted(rng.sample(free, height)), sorted(rng.sample(range(len(spec.series)), width))
            # Datasets often hold a table beside an edited copy, so cells are tracked across tables as well.
            cells = {(spec.categories[r], spec.series[c], spec.cells[r][c].text) for r, c in product(rows, columns)}
            if self._taken.isdisjoint(cells) and (cut := self._with_twin(_part(spec, rows, columns), rng)):
                self._taken.update(cells)
                free = [row for row in free if row not in rows]
                yield cut._replace(source=table.key)
            else:
                failures += 1

    def _with_twin(self, table: Table, rng: random.Random) -> _Cut | None:
        values = table_values(table)
        if values is None or (len(values), len(values[0])) != self._shape or not _has_linear_axis(values):
            return None
        edit = self._kind.edit(table, values, rng)
        if edit is None:
            return None
        if edit.in_place_of_table:
            table, values = edit.in_place_of_table, table_values(edit.in_place_of_table)
        twin_values = table_values(edit.twin)
        if values is None or twin_values is None or twin_values == values or not _has_linear_axis(twin_values):
            return None
        if not self._taken.isdisjoint(shown := frozenset({values, twin_values})):
            return None
        self._taken.update(shown)
        return _Cut(table, edit, shown)


def _part(spec: ChartSpec, rows: list[int], columns: list[int]) -> Table:
    return Table(
        columns=(spec.category_title or "Name", *(spec.series[column] for column in columns)),
        rows=tuple((spec.categories[row], *(spec.cells[row][column].text for column in columns)) for row in rows),
    )


def _generated_table(shape: Shape, rng: random.Random) -> Table:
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


def _has_linear_axis(values: Values) -> bool:
    sizes = [abs(value) for row in values for value in row if value]
    return bool(sizes) and max(sizes) <= _WIDEST_RATIO * min(sizes)


def _set_of_four(cut: _Cut, index: int, seed: int, is_about_trees: bool, labels: tuple[str, str]) -> Iterator[Claim]:
    edit = cut.edit
    wordings = edit.about_trees if is_about_trees and edit.about_trees else edit.claims
    sides = [(cut.table, edit.is_first_true), (edit.twin, not edit.is_first_true)]
    for number, (table, is_first_true) in enumerate(random.Random(f"order/{seed}/{index}").sample(sides, 2), start=1):
        for letter, text, is_true in zip("ab", wordings, (is_first_true, not is_first_true), strict=True):
            name = f"set{index}-table{number}{letter}"
            yield Claim(id=name, claim=text, label=labels[is_true], group=f"set{index}", table=table, needs=edit.needs)
