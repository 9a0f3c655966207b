"""Programs whose answer is yes or no, or the direction of a trend.

Half of all comparisons give such an answer, so the words alone choose the program, and the answer only checks it.
"""

import re
from collections.abc import Iterator
from itertools import product

from routeprobe.questions.programs.drafts import Draft, agree, constant
from routeprobe.questions.programs.quantities import Quantities
from routeprobe.questions.programs.steps import FOLDS, Block, Step

_MOST_COST = 1.3
_AS_GOOD = 0.09


def direction_in(answer: str) -> int:
    """1 for an answer such as `increasing`, -1 for one such as `fell`, and otherwise 0."""
    rises = re.fullmatch(r"(?:increas|ris|grow)(?:e[sdn]?|ing)?|rose|grew|up(?:ward)?", answer, re.IGNORECASE)
    falls = re.fullmatch(r"(?:decreas|declin|fall)(?:e[sdn]?|ing)?|fell|down(?:ward)?", answer, re.IGNORECASE)
    return bool(rises) - bool(falls)


def trends(quantities: Quantities, direction: int) -> Iterator[Draft]:
    """The trends that the words fit best, if they go in that direction."""
    yield from (one for one in _trends(quantities) if one.items[0].value * direction > 0)


def _trends(quantities: Quantities) -> list[Draft]:
    cues, step = quantities.clues.cues, quantities.drafter.step
    lines = [one for one in quantities.series if isinstance(one.node, Block) and min(map(len, one.node)) == 1]
    words = cues["rise"] | cues["fall"] | cues["change"]
    return _best(quantities, [step("trend", line, words=words) for line in lines if words])


def verdicts(quantities: Quantities, is_yes: bool) -> Iterator[Draft]:
    """The comparisons that the words fit best, if they give the answer."""
    if len(quantities.clues.colours) > 1 and quantities.drafter.grid.is_flat:
        return
    found = _best(quantities, list(_comparisons(quantities)))
    yield from (draft for draft in found if bool(draft.items[0].value) == is_yes)


def _best(quantities: Quantities, drafts: list[Draft]) -> list[Draft]:
    costed = [(quantities.cost(one), one) for one in drafts if one.items]
    least = min((cost for cost, _ in costed), default=0)
    return [draft for cost, draft in costed if cost <= min(least + _AS_GOOD, _MOST_COST)]


def _comparisons(whole: Quantities) -> Iterator[Draft]:
    clues, step = whole.clues, whole.drafter.step
    joints = [(bound.relation, bound.words) for bound in clues.bounds]
    joints += [("equal to", words) for words in clues.find("equals?(?: to)?|same(?: as)?")]
    for relation, words in joints:
        before = (words & -words) - 1
        after = clues.all_words & ~before & ~words
        # In `has A a higher rate than B`, what stands before `than` belongs to both sides.
        shared = next(((than << 1) - 1 & after for than in clues.find("than") if than & after), 0)
        for one, other in product(_side(whole, before | shared), _side(whole, after & ~shared)):
            if one.node != other.node and agree(one, other) and not isinstance(one.node, float):
                yield _compared(whole, relation, one, other, words)
    if not joints and clues.constants and "than" not in clues.words:
        number = clues.constants[-1]
        for one in _side(whole, clues.all_words & ~number.words):
            if not isinstance(one.node, float) and not one.words & number.words:
                yield _compared(whole, "equal to", one, constant(number.values[0], number.words), 0)
    for series in whole.series:
        if words := whole.cue("repeated", series):
            repeats = step("count", step("repeated", series, words=words), words=sum(clues.find("2")))
            yield step("is above", repeats, constant(0), doubt=0.2)
        if clues.find("any|ever|all|always|every|each|both"):
            for passed in whole.bounded(series):
                least = 1 if clues.find("any|ever") else len(series.items)
                yield step("is at least", step("count", passed), constant(least), doubt=0.3)
    if bool(clues.cues["rise"]) != bool(clues.cues["fall"]):
        relation = "is above" if clues.cues["rise"] else "is below"
        yield from (step(relation, trend, constant(0), doubt=0.2) for trend in _trends(whole))


def _compared(whole: Quantities, relation: str, one: Draft, other: Draft, words: int) -> Draft:
    """The comparison. A question rounds a value that it has worked out."""
    is_rounded = relation == "equal to" and isinstance(other.node, float) and not isinstance(one.node, Block)
    return whole.drafter.step(f"is {'about' if is_rounded else relation}", one, other, words=words)


def _side(whole: Quantities, part: int) -> list[Draft]:
    """The values that fit one side of a comparison best."""
    side = Quantities(whole.clues, whole.drafter, whole.blocks, part)
    numbers = [constant(one.values[0], one.words) for one in whole.clues.constants if one.words & part]
    values = [one for one in side.values() if one.words & part and (not one.guess or one.guess.colour)]
    values = [one for one in values if one.items and not _is_a_misreading(one, side)]
    # A label from the other side is taken only where this side needs it.
    borrowed = [one.explaining(0, 0.1 if one.words & ~part else 0) for one in values]
    return _best(side, [*borrowed, *(one.explaining(0, 0.15) for one in numbers)])


def _is_a_misreading(draft: Draft, side: Quantities) -> bool:
    """Whether it subtracts unasked or the wrong way round, or takes the whole table for an `A and B` that it lacks."""
    if not isinstance(draft.node, Step):
        return False
    clues = side.clues
    # Here `than` is the comparison's own word, and asks for no subtraction.
    if draft.node.operation in ("difference", "gap") and clues.cues["difference"] == sum(clues.find("than")):
        return True
    if draft.node.operation == "difference":
        return draft.items[0].value < 0
    is_of_all = draft.node.operation in FOLDS and draft.node.inputs == (Block(*side.drafter.grid.lines),)
    return is_of_all and bool(sum(clues.find("and")) & side.part)
