"""Counterbalanced claims: in each set of four, neither the wording nor the table alone tells the label."""

import random
from collections.abc import Callable
from typing import NamedTuple

from routeprobe.answers.binary import BINARY
from routeprobe.answers.kind import AnswerKind
from routeprobe.data.records import Claim, Table

DEFAULT_SIZE = 160
_SUBJECTS = {
    "Model": "Aster Birch Cedar Dahlia Elm Fern Ginkgo Hazel Iris Juniper".split(),
    "Site": "Oslo Lima Cairo Perth Quito Kyoto Dakar Porto Tunis Hanoi".split(),
    "Sample": "Basalt Chalk Flint Gneiss Marble Pumice Quartz Shale Slate Tuff".split(),
}
_MEASURES = "Accuracy Recall Precision Coverage Yield Purity Stability".split()

Grid = list[list[int]]
Place = tuple[int, int]


class Question(NamedTuple):
    """Two opposite claims, the test that the first one states, and the two cells whose exchange flips it."""

    claim: str
    opposite: str
    holds: Callable[[Grid], bool]
    exchange: tuple[Place, Place]
    needs: tuple[Place, ...] = ()
    """The cells that the test reads, unless they are those two."""


def generate_claims(size: int, seed: int, kind: AnswerKind = BINARY) -> list[Claim]:
    """`size` claims in sets of four, which take turns at comparisons, extremes, thresholds and trends."""
    sets = (_set_of_four(index, random.Random(f"{seed}/{index}"), kind) for index in range(size // 4))
    return [claim for four in sets for claim in four]


def _set_of_four(index: int, rng: random.Random, kind: AnswerKind) -> list[Claim]:
    ask = (_comparison, _extreme, _threshold, _trend)[index % 4]
    subject = rng.choice(list(_SUBJECTS))
    names = rng.sample(_SUBJECTS[subject], rng.randint(2, 5))
    width, first_year = rng.randint(2, 3), rng.randint(2005, 2020)
    columns = [str(first_year + step) for step in range(width)] if ask is _trend else rng.sample(_MEASURES, width)
    # Distinct values, in tenths, far enough apart to compare by eye.
    tenths = [level + rng.randrange(10) for level in rng.sample(range(100, 980, 40), len(names) * width)]
    grid = [tenths[row * width : (row + 1) * width] for row in range(len(names))]
    question = ask(grid, names, columns, rng)
    (row_a, column_a), (row_b, column_b) = question.exchange
    twin = [list(row) for row in grid]
    twin[row_a][column_a], twin[row_b][column_b] = grid[row_b][column_b], grid[row_a][column_a]
    claims = []
    for table_number, values in enumerate(rng.sample([grid, twin], 2), start=1):
        rows = tuple((name, *(f"{value / 10:.1f}" for value in row)) for name, row in zip(names, values, strict=True))
        for letter, text, expected in (("a", question.claim, True), ("b", question.opposite, False)):
            claims.append(
                Claim(
                    id=f"set{index}-table{table_number}{letter}",
                    claim=text,
                    label=kind.labels[question.holds(values) == expected],
                    group=f"set{index}",
                    table=Table(columns=(subject, *columns), rows=rows),
                    caption=f"Scores by {subject.lower()}.",
                    needs=question.needs,
                )
            )
    return claims


def _comparison(grid: Grid, names: list[str], columns: list[str], rng: random.Random) -> Question:
    (a, b), column = rng.sample(range(len(names)), 2), rng.randrange(len(columns))
    higher, lower = (f"{names[a]} has a {word} {columns[column]} than {names[b]}." for word in ("higher", "lower"))
    return Question(higher, lower, lambda g: g[a][column] > g[b][column], ((a, column), (b, column)))


def _extreme(grid: Grid, names: list[str], columns: list[str], rng: random.Random) -> Question:
    column = rng.randrange(len(columns))
    low, high = _lowest_and_highest(grid, column)
    row = rng.choice([low, high])
    highest, lowest = (f"{names[row]} has the {word} {columns[column]}." for word in ("highest", "lowest"))
    exchange, needs = ((low, column), (high, column)), tuple((one, column) for one in range(len(grid)))
    return Question(highest, lowest, lambda g: _lowest_and_highest(g, column)[1] == row, exchange, needs)


def _threshold(grid: Grid, names: list[str], columns: list[str], rng: random.Random) -> Question:
    (a, b), column = rng.sample(range(len(names)), 2), rng.randrange(len(columns))
    level = (grid[a][column] + grid[b][column]) // 20
    above, below = (f"The {columns[column]} of {names[a]} is {word} {level}." for word in ("above", "below"))
    return Question(above, below, lambda g: g[a][column] > 10 * level, ((a, column), (b, column)), ((a, column),))


def _trend(grid: Grid, names: list[str], columns: list[str], rng: random.Random) -> Question:
    row, last = rng.randrange(len(names)), len(columns) - 1
    grid[row].sort(reverse=rng.random() < 0.5)
    rises, falls = (f"{names[row]} {word} from {columns[0]} to {columns[last]}." for word in ("rises", "falls"))
    return Question(rises, falls, lambda g: g[row][last] > g[row][0], ((row, 0), (row, last)))


def _lowest_and_highest(grid: Grid, column: int) -> tuple[int, int]:
    order = sorted(range(len(grid)), key=lambda row: grid[row][column])
    return order[0], order[-1]
