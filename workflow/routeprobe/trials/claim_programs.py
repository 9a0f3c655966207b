"""The program of a claim that states one plain fact about its table.

Half of all comparisons give a claim's label by chance, so a claim that says more than that has no program.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_

from routeprobe.questions.programs import Program, find_program, program_on
from routeprobe.questions.programs.clues import Clues
from routeprobe.questions.programs.grid import Grid
from routeprobe.questions.programs.steps import AXES, COLUMN, ROW, Block, Node, Step, places_in, skill_of
from routeprobe.questions.programs.words import is_year, plain_words
from routeprobe.questions.stated import Stated

_MOST_OWN_WORDS, _MOST_AROUND_A_PAIR = 10, 20
"""Besides those of the table's labels. A claim that names both of its cells may be longer."""
_AHEAD = "outperforms?|outperformed|beats?|surpass(?:es)?|exceeds?|better|higher|greater|larger|superior"
_BEHIND = "underperforms?|worse|lower|smaller|inferior"
_SAYS_MORE = "not|no|t|never|only|both|all|every|each|except|but|while|whereas|however|also|or|significant[a-z]*|table"
_QUALIFIES = (
    "significant[a-z]*|substantial[a-z]*|slight[a-z]*|much|margin|times|all|every|others?|both|average|sum|but|while"
)
_ARITHMETIC = {
    "difference": "minus|difference|gap",
    "gap": "minus|difference|gap",
    "sum": "sum|plus|together|combined",
    "average": "average|mean",
}


def claim_program(claim: str, verdict: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> Program | None:
    """The program that follows from the claim's words, if it gives `verdict`, which is Yes or No."""
    grid = Grid(columns, rows)
    labels = {word for axis in AXES for label in grid.labels[axis] for word in plain_words(label)}
    own_words = sum(word not in labels for word in plain_words(claim))
    if not all(grid.lines) or own_words > _MOST_AROUND_A_PAIR:
        return None
    clues = Clues(claim, grid)
    says_more = any(clues.words[words.bit_length() - 1] not in labels for words in clues.find(_SAYS_MORE))
    is_short = own_words <= _MOST_OWN_WORDS and not says_more
    for steps in (*_pairs(clues, grid), *(_of_one_value(clues, grid) if is_short else ())):
        places = sorted({place for place in places_in(steps) if grid.value(place) is not None})
        if (program := program_on(grid, steps, places)).answer_from(list(map(grid.text, places))) == verdict:
            return program._replace(skill=_skill(steps))
    found = find_program(Stated(claim, verdict), columns, rows) if is_short else None
    if found and isinstance(found.steps, Step) and found.steps.operation.startswith("is "):
        is_plain = all(_is_plain(side, clues, grid) for side in found.steps.inputs)
        return found._replace(skill=_skill(found.steps)) if is_plain else None
    return None


def _skill(steps: Step) -> str:
    """Every claim ends in a comparison, so its skill is that of what it compares."""
    worked_out = next((side for side in steps.inputs if isinstance(side, Step)), None)
    if worked_out:
        return skill_of(worked_out)
    return "compare" if isinstance(steps.inputs[1], Block) else "read"


def _is_plain(side: Node, clues: Clues, grid: Grid) -> bool:
    """Whether it is a number, one cell, or one step on cells that the claim asks for by name."""
    if not isinstance(side, Step):
        return not isinstance(side, Block) or len(list(places_in(side))) == 1
    blocks = [one for one in side.inputs if isinstance(one, Block)]
    if len(blocks) < len(side.inputs):
        return False
    if side.operation == "trend":
        return bool(clues.find("from")) or grid.is_dated[ROW if len(blocks[0].rows) > 1 else COLUMN]
    return side.operation in _ARITHMETIC and bool(clues.find(_ARITHMETIC[side.operation]))


def _named(clues: Clues, grid: Grid) -> Block:
    """The rows and the columns that the claim names, or all of them where it names none."""
    named = ({line for one in clues.mentions[axis] for line in one.lines} or grid.lines[axis] for axis in AXES)
    return Block(*(tuple(sorted(lines)) for lines in named))


def _pairs(clues: Clues, grid: Grid) -> Iterator[Step]:
    """As in `Oak does not outperform Elm in yield`: one comparative, with a row or a column named on each side."""
    named, comparatives = _named(clues, grid), clues.find(f"{_AHEAD}|{_BEHIND}")
    mentioned = reduce(or_, (one.words for axis in AXES for one in clues.mentions[axis]), 0)
    has_amount = any(not one.words & mentioned for one in clues.constants) or clues.find(_QUALIFIES)
    if len(comparatives) != 1 or has_amount or sorted(map(len, named)) != [1, 2]:
        return
    axis = ROW if len(named.rows) == 2 else COLUMN
    if len(clues.mentions[axis]) != 2:
        return
    first, second = clues.mentions[axis]
    if first.words < comparatives[0] < second.words and len(first.lines) == len(second.lines) == 1:
        cells = (Block(*(one.lines if n == axis else named[n] for n in AXES)) for one in (first, second))
        relations = ("is above", "is at most") if clues.find(_AHEAD) else ("is below", "is at least")
        yield Step(relations[bool(clues.find("not|t|fails?"))], tuple(cells))


def _of_one_value(clues: Clues, grid: Grid) -> Iterator[Step]:
    """Claims that no question's wording matches: that a cell is the highest or passes a level, or how many pass it."""
    named, ranks = _named(clues, grid), {(rank.is_high, rank.place, rank.size) for rank in clues.ranks}
    is_one_cell = len(list(places_in(named))) == 1
    if any(clues.find(words) for words in _ARITHMETIC.values()) or clues.cues["others"]:
        return
    if is_one_cell and not clues.bounds and ranks in ({(True, 1, 1)}, {(False, 1, 1)}):
        among = named._replace(rows=grid.lines[ROW]) if len(grid.lines[ROW]) > 1 else Block(*grid.lines)
        relation, fold = ("is at least", "maximum") if ranks.pop()[0] else ("is at most", "minimum")
        yield Step(relation, (named, Step(fold, (among,))))
    if len(clues.bounds) == 1 and (level := clues.bounds[0].constant) and not is_year(f"{level.values[0]:g}"):
        passed = Step(clues.bounds[0].relation, (named, level.values[0]))
        if clues.find(r"number of .* is \d+$") and min(map(len, named)) == 1:
            yield Step("is equal to", (Step("count", (passed,)), float(clues.words[-1])))
        elif is_one_cell and len(level.values) == 1:
            yield passed._replace(operation=f"is {passed.operation}")
