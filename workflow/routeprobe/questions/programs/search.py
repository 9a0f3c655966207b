"""The search for the one program that gives a stated answer and fits the question's words best."""

from collections.abc import Iterator

from routeprobe.questions.numbers import as_number
from routeprobe.questions.programs.amounts import amounts, several_amounts
from routeprobe.questions.programs.blocks import blocks_for
from routeprobe.questions.programs.clues import Clues
from routeprobe.questions.programs.drafts import Draft, Drafter, OutOfWorkError
from routeprobe.questions.programs.grid import Grid
from routeprobe.questions.programs.labels import labels
from routeprobe.questions.programs.quantities import Quantities
from routeprobe.questions.programs.steps import LABEL_OF, Node, Place, Step, places_in, skill_of
from routeprobe.questions.programs.verdicts import direction_in, trends, verdicts
from routeprobe.questions.stated import Stated
from routeprobe.questions.types import YES_OR_NO, Several, listed

_MOST_COST_OF_A_READ, _MOST_COST_OF_A_LABEL, _MOST_COST = 2.9, 2.3, 1.75
"""The most that a program's doubt and unexplained words may weigh. Arithmetic offers the most ways to hit by chance."""
_RIVAL_MARGIN = 0.01  # Less than a step. A program as good and as short, with other cells, leaves the choice open.
_LONGEST_TEXT = 600  # Characters of a question or an answer.
_MOST_LINES = 5000


def search(question: str, answer: str, grid: Grid) -> tuple[Node, list[Place]] | None:
    """The best program and the places of its numbers, in the table's order. None if none fits, or several do."""
    if max(len(question), len(answer)) > _LONGEST_TEXT or not all(0 < len(one) <= _MOST_LINES for one in grid.lines):
        return None
    clues, drafter = Clues(question, grid), Drafter(grid)
    try:
        quantities = Quantities(clues, drafter, blocks_for(clues, drafter), clues.all_words)
        costed = [(quantities.cost(draft), draft) for draft in _giving(answer, quantities)]
        costed = [(cost, draft) for cost, draft in costed if cost <= _most_cost(draft.node)]
        least, best = min(costed, key=lambda one: one[0], default=(0, None))
        if best is None:
            return None
        places = _places(best, drafter)
        rivals = (draft for cost, draft in costed if cost <= least + _RIVAL_MARGIN and draft is not best)
        return (best.node, sorted(places)) if all(_places(one, drafter) == places for one in rivals) else None
    except OutOfWorkError:
        return None


def _most_cost(node: Node) -> float:
    if skill_of(node) == "read":
        return _MOST_COST_OF_A_READ
    return _MOST_COST_OF_A_LABEL if isinstance(node, Step) and node.operation in LABEL_OF else _MOST_COST


def _places(draft: Draft, drafter: Drafter) -> set[Place]:
    places = set(places_in(draft.node))
    drafter.spend(len(places))
    return {place for place in places if drafter.grid.value(place) is not None}


def _giving(answer: str, quantities: Quantities) -> Iterator[Draft]:
    """Every program that gives the answer. `2019` and `No` may be labels as well as a number and a verdict."""
    stated = Stated("", answer)
    yield from labels(quantities, listed(answer) if Several().fits(stated) else [answer])
    if quantities.clues.cues["paint"]:
        return
    if number := as_number(answer):
        yield from amounts(quantities, answer, number)
    elif YES_OR_NO.fits(stated):
        yield from verdicts(quantities, YES_OR_NO.is_yes(stated))
    elif direction := direction_in(answer):
        yield from trends(quantities, direction)
    elif Several().fits(stated):
        numbers = [as_number(item) for item in listed(answer)]
        if all(numbers):
            yield from several_amounts(quantities, [number.value for number in numbers if number])
