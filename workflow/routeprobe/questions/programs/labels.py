"""Programs whose answer is the label of a row or a column, or a list of such labels."""

from collections.abc import Iterator

from routeprobe.questions.programs.drafts import Draft, constant
from routeprobe.questions.programs.grid import Grid
from routeprobe.questions.programs.mentions import key_of, mentions_in
from routeprobe.questions.programs.quantities import Quantities
from routeprobe.questions.programs.steps import AXES, EACH, LABEL_OF, Block, Step
from routeprobe.questions.programs.words import plain_words

_CHANCE_DOUBT = 0.3  # There are few labels, so one is more easily hit by chance than a value is.


def lines_named(answer: str, grid: Grid, axis: int) -> set[int]:
    """The lines whose label the answer is, or else those that all its words name."""
    words = plain_words(answer)
    if not words or len(grid.lines[axis]) < 2:
        return set()
    key = key_of(words)
    if same := {line for line in grid.lines[axis] if key_of(plain_words(grid.labels[axis][line])) == key}:
        return same
    named = [one for one in mentions_in(words, grid, axis) if 2 * one.words.bit_count() > len(words)]
    return {line for one in named for line in one.lines}


def labels(quantities: Quantities, answers: list[str]) -> Iterator[Draft]:
    """The programs that pick the lines which the answers name. Of lines that tie, a single answer may name any."""
    grid, step = quantities.drafter.grid, quantities.drafter.step
    for axis in AXES:
        wanted = [lines_named(answer, grid, axis) for answer in answers]
        if not all(wanted):
            continue
        allowed = set.union(*wanted)
        for draft, may_tie in _picks(quantities, axis, allowed):
            picked = {item[axis] for item in draft.items}
            if all(picked & lines for lines in wanted) and (picked <= allowed or (may_tie and len(wanted) == 1)):
                yield step(LABEL_OF[axis], draft, doubt=_CHANCE_DOUBT + (0 if picked <= allowed else 0.3))


def _picks(quantities: Quantities, axis: int, allowed: set[int]) -> Iterator[tuple[Draft, bool]]:
    """Each way to pick lines, with whether it can give a tie."""
    step = quantities.drafter.step
    yield from ((draft, True) for draft in quantities.extremes if _is_a_choice(draft, axis))
    yield from ((draft, False) for draft in quantities.subsets if _is_a_choice(draft, axis))
    yield from ((draft, False) for draft in _by_value(quantities, axis, allowed))
    for series in quantities.series:
        picks = list(quantities.signed(series))
        if isinstance(series.node, Block) and min(map(len, series.node)) > 1:
            for fold in ("minimum", "maximum"):
                picks += quantities.bounded(step(EACH[axis], series, setting=fold, doubt=0.1))
            # A line can lie highest on the whole without holding the highest value.
            picks += quantities.ranked(step(EACH[axis], series, setting="average", doubt=0.4))
        elif isinstance(series.node, Step):
            for number in quantities.clues.constants:
                picks.append(step("equal to", series, constant(number.values[0], number.words)))
            if series.node.setting == "gap" and quantities.clues.cues["repeated"]:
                picks.append(step("equal to", series, constant(0)))
        elif words := quantities.cue("repeated", series):
            picks.append(step("repeated", series, words=words))
        yield from ((draft, False) for draft in picks if _is_a_choice(draft, axis))


def _is_a_choice(draft: Draft, axis: int) -> bool:
    """Whether the draft picks among several lines, so that it did not start from the answer."""
    return len(draft.block[axis]) > 1


def _by_value(quantities: Quantities, axis: int, allowed: set[int]) -> Iterator[Draft]:
    """The cells in the answer's lines that hold the question's numbers."""
    drafter, constants = quantities.drafter, quantities.clues.constants
    for block in (one for one in quantities.blocks if not one.guess and _is_a_choice(one, axis)):
        drafter.spend(len(block.items))
        in_answer = block._replace(items=[item for item in block.items if item[axis] in allowed])
        limits = [constant(value, one.words) for one in constants if one.words & ~block.words for value in one.values]
        for relation, doubt in (("equal to", 0), ("about", 0.3)):
            hits = [(limit, items) for limit in limits if (items := drafter.step(relation, in_answer, limit).items)]
            if hits:
                places = {item[:2] for _, items in hits for item in items}
                rows, columns = (sorted({place[side] or 0 for place in places}) for side in AXES)
                cells = drafter.block(Block(rows, columns), block.words, block.doubt)
                words = sum({limit.words for limit, _ in hits})
                yield drafter.step(relation, cells, hits[0][0], words=words, doubt=doubt)
                break
