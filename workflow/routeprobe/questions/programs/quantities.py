"""The series and the single values that a question's words allow one to work out from blocks of cells."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations, permutations, product

from routeprobe.questions.programs.clues import Clues, Rank
from routeprobe.questions.programs.drafts import Draft, Drafter, agree, constant
from routeprobe.questions.programs.steps import AXES, EACH, Block, Step

_MOST_LEFT_BY_A_PAIR = 1.5  # There are many pairs, so one that leaves weightier words unexplained may well be chance.


class Quantities:
    """What can be worked out with the operations in one part of a question. Labels may come from any part."""

    def __init__(self, clues: Clues, drafter: Drafter, blocks: list[Draft], part: int) -> None:
        self.clues, self.drafter, self.blocks, self.part = clues, drafter, blocks, part
        self._step = drafter.step
        self._ranks = [rank for rank in clues.ranks if rank.words & part]

    def cost(self, draft: Draft) -> float:
        """How badly a draft fits this part of the question."""
        return draft.doubt + self.clues.cost_of(self.part & ~draft.words)

    def cue(self, name: str, draft: Draft) -> int:
        """The words that ask for an operation, but for those that the draft has taken for something else."""
        return self.clues.cues[name] & self.part & ~draft.words

    @cached_property
    def series(self) -> list[Draft]:
        """Blocks of several numbers, and series with a value for each row or column of such a block."""
        several = [block for block in self.blocks if len(block.items) > 1]
        return several + [one for block in several for one in self._derived(block) if len(one.items) > 1]

    def _derived(self, block: Draft) -> Iterator[Draft]:
        assert isinstance(block.node, Block)
        moves = self.cue("rise", block) | self.cue("fall", block) | self.cue("change", block)
        if min(map(len, block.node)) == 1:
            if moves:
                yield self._step("changes", block, words=moves)
            return
        folds = [(fold, self.cue(fold, block)) for fold in ("sum", "average", "ratio")]
        folds += [("gap", self.cue("difference", block) | self.cue("repeated", block)), ("trend", moves)]
        folds += [("maximum" if one.is_high else "minimum", one.words) for one in self._ranks if one[1:3] == (1, 1)]
        for axis, (fold, words) in product(AXES, folds):
            if words:
                yield self._step(EACH[axis], block, words=words, setting=fold, doubt=0.1)

    @cached_property
    def subsets(self) -> list[Draft]:
        """The values of a series that pass the question's bounds, or that are its few highest or lowest."""
        found: list[Draft] = []
        for series in self.series:
            found += self.bounded(series)
            for rank in self._unused_ranks(series):
                if rank.size > 1 and not _holds_extremes(series):
                    name = "top" if rank.is_high else "bottom"
                    found.append(self._step(name, series, words=self._with_echoes(rank), setting=rank.size))
            if others := self.cue("others", series):
                # All but the extreme, which the other side of a comparison may have named.
                for rank in self.clues.ranks:
                    if rank.is_comparative or rank.place > 1 or rank.size >= len(series.items):
                        continue
                    name, kept = "bottom" if rank.is_high else "top", len(series.items) - rank.size
                    found.append(self._step(name, series, words=rank.words | others, setting=kept))
        return found

    def bounded(self, series: Draft) -> Iterator[Draft]:
        """The values of a series that pass one of the question's bounds, or two."""
        passed = []
        for relation, words, limit in self._limits:
            if not words & series.words and not (limit.words & series.words and isinstance(limit.node, float)):
                passed.append((relation, words, limit))
                yield self._step(relation, series, limit, words=words)
        for (relation, words, limit), (second, more_words, other) in combinations(passed, 2):
            if relation != second and limit.words != other.words:
                inner = self._step(relation, series, limit, words=words)
                yield self._step(second, inner, other, words=more_words)

    def signed(self, series: Draft) -> Iterator[Draft]:
        """The rises or falls among a series's changes, or the lines in which one of two series exceeds the other."""
        node = series.node
        if isinstance(node, Step) and (node.operation == "changes" or node.setting == "trend"):
            for cue, relation in (("rise", "above"), ("fall", "below")):
                if self.clues.cues[cue]:
                    yield self._step(relation, series, constant(0))
        elif isinstance(node, Block) and min(map(len, node)) > 1:
            for axis, bound in product(AXES, self.clues.bounds):
                if len(node[1 - axis]) == 2 and not bound.constant:
                    differences = self._step(EACH[axis], series, setting="difference", doubt=0.2)
                    yield self._step(bound.relation, differences, constant(0), words=bound.words)

    @cached_property
    def _limits(self) -> list[tuple[str, int, Draft]]:
        found = []
        for relation, words, number in (bound for bound in self.clues.bounds if bound.words & self.part):
            if number:
                found += [(relation, words, constant(value, number.words)) for value in number.values]
            for block in self.blocks if relation in ("above", "below") else ():
                if len(block.items) == 1 and block.words > words and not block.guess:
                    found.append((relation, words, block.explaining(0, 0.1)))
                elif not number and self.drafter.grid.is_flat and not block.words:
                    cues = ((name, self.cue(name, block)) for name in ("average", "median"))
                    found += [(relation, words, self._step(name, block, words=cue)) for name, cue in cues if cue]
        return found

    def _unused_ranks(self, draft: Draft) -> list[Rank]:
        return [rank for rank in self._ranks if rank.words & ~draft.words]

    @cached_property
    def extremes(self) -> list[Draft]:
        """The values at the places in a ranking that the question names."""
        plain = (series for series in self.series if not _holds_extremes(series))
        return [draft for series in plain for draft in self.ranked(series) if draft.items]

    def ranked(self, series: Draft) -> Iterator[Draft]:
        """The values of one series at those places."""
        for rank in (one for one in self._unused_ranks(series) if one.size == 1):
            name = ("high" if rank.is_high else "low") + ("er" if rank.is_comparative else "est")
            yield self._step(name, series, words=self._with_echoes(rank), setting=rank.place)

    def _with_echoes(self, rank: Rank) -> int:
        """A rank's words, with neighbours that say the same, as in `highest peak` or `top three leading`."""
        near = rank.words << 1 | rank.words >> 1
        same = {one.words for one in self._ranks if one[:3] == (rank.is_high, 1, 1) and one.words & near}
        return rank.words | sum(words for words in same if words.bit_count() == 1)

    @cached_property
    def terms(self) -> list[Draft]:
        """Single values: a cell, an extreme, or a fold of a series."""
        found = [block for block in self.blocks if _is_one_cell(block)] + self.extremes
        for series in (*self.series, *self.subsets):
            if len(series.items) > 1:
                found += self._folds(series)
        return [draft for draft in found if draft.items]

    def _folds(self, series: Draft) -> Iterator[Draft]:
        for name in ("sum", "average", "median", "mode", "product"):
            if words := self.cue(name, series):
                yield self._step(name, series, words=words)
        if series.words and not series.guess and not self.cue("sum", series) and isinstance(series.node, Block):
            yield self._step("sum", series, doubt=0.9)
        if _holds_extremes(series):
            return
        if (words := self.cue("difference", series)) and (len(series.items) == 2 or "range" in self.clues.words):
            yield self._step("gap", series, words=words | self._comparatives)
        if len(series.items) == 2 and (words := self.cue("ratio", series)):
            halves = [self._half(series, place) for place in (0, 1)]
            words |= self._comparatives | self.cue("difference", series) & sum(self.clues.find("than"))
            yield from (self._step("ratio", *pair, words=words) for pair in permutations(halves))

    def _half(self, pair: Draft, place: int) -> Draft:
        if isinstance(pair.node, Block):
            return self.drafter.cell(pair.items[place], pair)
        return self._step(("highest", "lowest")[place], pair)

    @cached_property
    def _comparatives(self) -> int:
        """Words such as `more`, which a difference or a ratio explains."""
        return sum({rank.words for rank in self._ranks if rank.is_comparative and rank.words.bit_count() == 1})

    def values(self) -> Iterator[Draft]:
        """The terms, and each operation of the question on two of them or on one and a number."""
        yield from self.terms
        names = [name for name in ("difference", "ratio", "sum", "average", "product") if self.clues.cues[name]]
        by_words = defaultdict(list)
        for term in self.terms:
            by_words[term.words].append(term)
        self.drafter.spend(len(names) * len(by_words) ** 2)
        for name in names:
            words = self.clues.cues[name] & self.part
            explained = words | (self._comparatives if name in ("difference", "ratio") else 0)
            pair_up = permutations if name in ("difference", "ratio") else combinations
            for ones, others in pair_up(by_words, 2):
                cost = self.clues.cost_of(self.part & ~(ones | others | explained))
                # Each of the two must be there for a reason of its own.
                if words & ~(ones | others) and cost < _MOST_LEFT_BY_A_PAIR and ones & ~others and others & ~ones:
                    yield from self._paired(name, explained, by_words[ones], by_words[others])
        yield from self._multiples()

    def _paired(self, name: str, words: int, ones: list[Draft], others: list[Draft]) -> Iterator[Draft]:
        self.drafter.spend(len(ones) * len(others))
        for one, other in product(ones, others):
            if one.node != other.node and agree(one, other):
                # In `the highest and lowest value of A`, both range over A.
                is_uneven = self._whole_axes(one) != self._whole_axes(other)
                yield self._step(name, one, other, words=words, doubt=0.02 + 0.2 * is_uneven)

    def _whole_axes(self, draft: Draft) -> list[bool]:
        return [len(lines) == len(every) for lines, every in zip(draft.block, self.drafter.grid.lines, strict=True)]

    def _multiples(self) -> Iterator[Draft]:
        factors = [("product", 2.0, words) for words in self.clues.find("twice|double")]
        factors += [("ratio", 2.0, words) for words in self.clues.find("half")]
        for name, pattern in (("product", r"[\d.]+ times"), ("product", r"by [\d.]+"), ("ratio", r"by [\d.]+")):
            for words in self.clues.find(pattern):
                cue = self.clues.cues[name] & self.part
                if cue or "times" in pattern:
                    factors += [(name, one.values[0], words | cue) for one in self.clues.constants if one.words & words]
        for (name, factor, words), term in product(factors, self.terms):
            if words & self.part:
                yield self._step(name, term, constant(factor), words=words)


def _is_one_cell(block: Draft) -> bool:
    return isinstance(block.node, Block) and len(block.node.rows) == len(block.node.columns) == 1


def _holds_extremes(series: Draft) -> bool:
    return isinstance(series.node, Step) and series.node.setting in ("maximum", "minimum")
