"""The blocks of cells that a question may be about."""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise, product
from typing import NamedTuple

from routeprobe.questions.programs.clues import Clues
from routeprobe.questions.programs.drafts import Draft, Drafter, Guess
from routeprobe.questions.programs.grid import Grid
from routeprobe.questions.programs.mentions import Mention
from routeprobe.questions.programs.steps import COLUMN, ROW, Block
from routeprobe.questions.programs.words import plain_words

_MOST_SERIES = 8  # An axis with more lines holds categories, which colours don't tell apart.
_MOST_YEARS_AS_SERIES = 4
_WHOLES = {"total", "all", "overall", "average", "world", "worldwide", "global", "other", "others", "rest"}
"""A line with such a word in its label may be left out of a ranking or a sum."""
_LARGE_BLOCK = 2000  # Cells. A larger one takes too much work to be tried on the off chance.
_MOST_IN_ANY_MIX = 4  # Of more mentions, only those that follow one another are taken together.


class _Lines(NamedTuple):
    lines: Sequence[int]
    words: int = 0
    doubt: float = 0
    guess: Guess | None = None


def blocks_for(clues: Clues, drafter: Drafter) -> list[Draft]:
    """Each choice of rows with each choice of columns, where that holds a number."""
    found = []
    is_named = any(one.weight > 1 for mentions in clues.mentions for one in mentions)
    for rows, columns in product(_choices(clues, drafter, ROW), _choices(clues, drafter, COLUMN)):
        is_plainly_meant = not rows.doubt + columns.doubt and (rows.words or columns.words or not is_named)
        if len(rows.lines) * len(columns.lines) > _LARGE_BLOCK and not is_plainly_meant:
            continue
        if not (rows.guess and columns.guess) and not (rows.words and rows.words == columns.words):
            block, words = Block(rows.lines, columns.lines), rows.words | columns.words
            found.append(drafter.block(block, words, rows.doubt + columns.doubt, rows.guess or columns.guess))
    return [draft for draft in found if draft.items]


def _choices(clues: Clues, drafter: Drafter, axis: int) -> Iterator[_Lines]:
    every, mentions = drafter.grid.lines[axis], clues.mentions[axis]
    yield _Lines(every)
    if len(every) == 1:
        return
    if clues.ranks or clues.cues["sum"] or clues.cues["average"]:
        parts = [line for line in every if not _WHOLES.intersection(plain_words(drafter.grid.labels[axis][line]))]
        if 1 < len(parts) < len(every):
            yield _Lines(parts, 0, 0.5)
    for named in _named(mentions):
        drafter.spend(len(every))
        yield named
        if others := (clues.cues["others"] | clues.cues["not"]) & ~named.words:
            left_out = set(named.lines)
            yield _Lines([line for line in every if line not in left_out], named.words | others, 0.3)
    for mention in mentions:
        if len(mention.lines) > 1:
            yield from (_Lines((line,), mention.words, 0.4) for line in mention.lines)
    yield from _spans(clues, mentions, every, drafter.grid.is_dated[axis])
    yield from _placed(clues, every)
    yield from _guessed(clues, drafter.grid, axis)


def _named(mentions: list[Mention]) -> Iterator[_Lines]:
    mixes: Iterator[Sequence[Mention]]
    if len(mentions) <= _MOST_IN_ANY_MIX:
        mixes = (mix for size in range(2, len(mentions) + 1) for mix in combinations(mentions, size))
    else:
        clear = [one for one in mentions if one.weight >= 1]
        mixes = (clear[start : last + 1] for start, last in combinations(range(len(clear)), 2))
    yield from (_Lines(one.lines, one.words) for one in mentions)
    for mix in mixes:
        words = 0
        for mention in mix:
            words |= mention.words
        yield _Lines(tuple(dict.fromkeys(line for one in mix for line in one.lines)), words)


def _spans(clues: Clues, mentions: list[Mention], every: range, is_dated: bool) -> Iterator[_Lines]:
    """The lines from one label to another, or to an end of the table."""
    clear = [one for one in mentions if one.weight >= 1]
    for one, other in pairwise(clear):
        words = clues.cues["span"] & _spread(one.words | other.words)
        if words or one.words << 1 & other.words:
            places = [every.index(line) for line in (*one.lines, *other.lines)]
            doubt = 0 if is_dated and words else 0.4
            yield _Lines(every[min(places) : max(places) + 1], one.words | other.words | words, doubt)
    for one in clear:
        if words := clues.cues["onwards"] & _spread(one.words):
            words |= sum({bound.words for bound in clues.bounds if bound.words & words})
            places = [every.index(line) for line in one.lines]
            first, last = min(places), max(places)
            for lines in (every[first:], every[last + 1 :], every[:first], every[: last + 1]):
                yield _Lines(lines, one.words | words, 0.6)


def _spread(words: int) -> int:
    """The words near these: up to three before and two after."""
    return (words >> 3 | words >> 2 | words >> 1 | words << 1 | words << 2) & ~words


def _placed(clues: Clues, every: range) -> Iterator[_Lines]:
    """The lines at a position. A chart may run against its table's order, so the far end is tried too."""
    for place, count, words in clues.positions:
        spare = len(every) - count
        start = {0: spare // 2, -1: spare}.get(place, place - 1)
        if 0 <= start <= spare and (place or spare % 2 == 0):
            doubt = 0.5 if any(rank.words & words for rank in clues.ranks) else 0.1
            yield _Lines(every[start : start + count], words, doubt)
            if place:
                yield _Lines(every[spare - start : len(every) - start], words, doubt + 0.2)


def _guessed(clues: Clues, grid: Grid, axis: int) -> Iterator[_Lines]:
    """Each series that a colour could stand for, or that the question could mean without naming it."""
    every = grid.lines[axis]
    if grid.is_flat or len(every) > _MOST_SERIES:
        return
    if not clues.colours and not any(one.weight > 1 for one in clues.mentions[axis]):
        yield from (_Lines((line,), 0, 1.2, Guess(0, axis, (line,))) for line in every)
    # The series are the columns, unless time runs along them.
    rows_are_series = grid.is_dated[COLUMN] and not grid.is_dated[ROW]
    if rows_are_series if axis == ROW else not rows_are_series or len(every) <= _MOST_YEARS_AS_SERIES:
        for size in (1, 2):
            for colours, lines in product(combinations(clues.colours, size), combinations(every, size)):
                yield _Lines(lines, sum(colours), 0.3, Guess(sum(colours), axis, lines))
