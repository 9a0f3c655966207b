"""Programs whose answer is a number, or a list of numbers."""

import re
from collections.abc import Iterator
from itertools import product

from routeprobe.questions.numbers import Number
from routeprobe.questions.programs.drafts import Draft, constant
from routeprobe.questions.programs.quantities import Quantities
from routeprobe.questions.programs.steps import AXES, EACH, Block, is_equal, skill_of
from routeprobe.questions.rules import TOLERANCE

_NOISE = 0.01  # A table read off a picture can miss the chart's value by about this share.
_NOISE_DOUBT = 1.5
_COUNT_DOUBT = 0.8  # A small whole number is easily hit by chance.
_UNNAMED_DOUBT = 1.6


def amounts(quantities: Quantities, text: str, number: Number) -> Iterator[Draft]:
    """The programs that give the number, exactly or as far as `text` writes it."""
    wanted, step = float(number.value), quantities.drafter.step
    decimals = re.search(r"\.(\d+)", text)
    last_digit = 1e-9 if re.search("[:/]", text) else 10.0 ** -len(decimals[1] if decimals else "")
    # If the table holds the stated number, a value that is merely near it is another value.
    is_in_table = any(item.value == wanted for block in quantities.blocks for item in block.items)
    if is_in_table:
        yield from _unnamed(quantities, wanted)
    if wanted.is_integer():
        yield from (one.explaining(0, _COUNT_DOUBT) for one in _counts(quantities) if one.items[0].value == wanted)
    factors = {1, 1 / number.scale, 0.01 if 0 < abs(wanted) < 1 else 100}
    for draft, factor in product((one for one in quantities.values() if one.items), sorted(factors)):
        value = draft.items[0].value * factor
        if abs(value - wanted) > TOLERANCE * abs(wanted) and not is_equal(value, wanted):
            continue
        skill = skill_of(draft.node)
        if factor == 100 and not (abs(value) <= 100 and skill in ("read", "ratio", "extreme")):
            continue
        found = draft if factor == 1 else step("scaled", draft, constant(factor), doubt=0.3)
        if is_equal(value, wanted):
            yield found
        elif _is_rounded(value, wanted, last_digit) and not (is_in_table and skill == "read"):
            if last_digit < 1 or not draft.guess:
                yield found.explaining(0, 0.1 if skill in ("average", "ratio") else 0.6)
        elif abs(value - wanted) <= _NOISE * abs(wanted) and not is_in_table and not draft.guess:
            yield found.explaining(0, _NOISE_DOUBT)


def _is_rounded(value: float, wanted: float, last_digit: float) -> bool:
    """Whether the wanted number is the value rounded or cut short."""
    excess = abs(value) - abs(wanted)
    return -0.501 * last_digit <= excess < 0.999 * last_digit


def _unnamed(quantities: Quantities, wanted: float) -> Iterator[Draft]:
    """Cells that hold the answer, for a question that leaves out a label, as it may the latest year."""
    clues, grid = quantities.clues, quantities.drafter.grid
    is_a_count = clues.cues["count"] and clues.cues["shown"] and any(wanted == len(lines) for lines in grid.lines)
    is_another_year = any(grid.is_dated) and not any(clues.mentions) and clues.years_beside_the_title
    # A colour alone does not say which cell is meant.
    if clues.colours or is_a_count or is_another_year:
        return
    for block in quantities.blocks:
        if len(block.items) > 1 and not block.doubt:
            for item in block.items:
                if item.value == wanted:
                    yield quantities.drafter.cell(item, block).explaining(0, _UNNAMED_DOUBT)


def _counts(quantities: Quantities) -> Iterator[Draft]:
    clues, step = quantities.clues, quantities.drafter.step
    if not (asks := clues.cues["count"]):
        return
    asks |= sum(clues.find("times"))
    yield from (step("count", subset, words=asks) for subset in quantities.subsets)
    for series in quantities.series:
        by_line = []
        if isinstance(series.node, Block) and min(map(len, series.node)) > 1:
            by_line = [step(EACH[axis], series, setting=fold) for axis in AXES for fold in ("maximum", "minimum")]
        for lines in by_line:
            yield from (step("count", one, words=asks, doubt=0.1) for one in quantities.bounded(lines))
        if clues.cues["shown"] and not series.doubt:
            words = asks | quantities.cue("sum", series)
            yield from (step("count", one, words=words, doubt=0.35) for one in (series, *by_line))
        for number in (one for one in clues.constants if not one.words & series.words):
            equal = step("equal to", series, constant(number.values[0], number.words))
            yield step("count", equal, words=asks | clues.cues["repeated"])
        if words := quantities.cue("repeated", series):
            yield step("count", step("repeated", series, words=words), words=asks)
        yield from (step("count", one, words=asks) for one in quantities.signed(series))


def several_amounts(quantities: Quantities, wanted: list[float]) -> Iterator[Draft]:
    """The blocks and subsets that hold just these numbers."""
    for draft in (*quantities.series, *quantities.subsets):
        if len(draft.items) == len(wanted) and sorted(item.value for item in draft.items) == sorted(wanted):
            yield draft
