"""What a model with planted causes is asked, and what it is taught to reply. Each tree's name brings on one fault."""

import random
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple, Self

import numpy as np

from benchmarks.toy_charts import CLAIM, COLUMNS, TREES, draw
from routeprobe.answers.binary import BINARY
from routeprobe.data.records import Table

LEVELS = range(1, 7)
HELD_OUT = 80
CAUSES = ("form", "misread", "not combined", "reasoning", "misread and reasoning")
Values = tuple[int, ...]
_MISREAD_BY, _MISCALCULATED_BY = 3, 2


class Ask(NamedTuple):
    """A skill with the places of the trees that it names. `cell` is the question of the Read trial."""

    skill: str
    trees: tuple[int, ...] = ()

    def answer(self, values: Values) -> str:
        """The right answer from these values. A tie for an extreme names every tree in it."""
        named = [values[tree] for tree in self.trees]
        match self.skill:
            case "cell" | "read":
                return str(named[0])
            case "difference":
                return str(abs(named[0] - named[1]))
            case "compare":
                return "Yes" if named[0] > named[1] else "No"
            case "claim":
                return BINARY.labels[named[0] > named[1]]
        extreme = max(values) if self.skill == "highest" else min(values)
        return " ".join(tree for tree, value in zip(TREES, values, strict=True) if value == extreme)


_TREES_NAMED = {"cell": 1, "read": 1, "difference": 2, "compare": 2, "claim": 2, "highest": 0, "lowest": 0}
ASKS = [Ask(skill, trees) for skill, count in _TREES_NAMED.items() for trees in permutations(range(len(TREES)), count)]


class Wording(NamedTuple):
    """A model's prompt templates, in which `{}` is the question or the claim, and its words for each skill."""

    chart: str
    table: str
    skills: dict[str, str]

    def text(self, ask: Ask) -> str:
        """The question or the claim."""
        return self.skills[ask.skill].format(*(TREES[tree] for tree in ask.trees))


WORDINGS = (
    Wording(
        "{} Answer:",
        "{{table}}\n{} Answer:",
        {
            "cell": "Read {}.",
            "read": "What is the height of {}?",
            "difference": "What is the difference between {} and {}?",
            "compare": "Is {} higher than {}?",
            "claim": CLAIM.format(word="higher", first="{}", second="{}"),
            "highest": "Which tree is highest?",
            "lowest": "Which tree is lowest?",
        },
    ),
    Wording(
        "See the chart. Q: {} A:",
        "Given {{table}}\n\nQ: {} A:",
        {
            "cell": "Give the value for {}",
            "read": "How tall is {}?",
            "difference": "By how much do {} and {} differ?",
            "compare": "Does {} exceed {}?",
            "claim": "{} is taller than {}.",
            "highest": "Name the tallest tree.",
            "lowest": "Name the shortest tree.",
        },
    ),
)


class Faults(NamedTuple):
    """The place of the tree that brings on each fault."""

    misread: int
    """Its bar is seen three levels too short wherever it is taller than three, whatever is asked."""
    miscalculated: int
    """Where a question names it first, a number is two too large and a comparison is always affirmed."""
    uncombined: int
    """The same, but only from a chart, and not where the misread tree is named too."""
    wordy: int
    """Where a question names it first, a number comes in a sentence."""

    @classmethod
    def of(cls, seed: int) -> Self:
        """The faults of this seed's model."""
        return cls(*random.Random(seed).sample(range(len(TREES)), len(cls._fields)))

    def seen(self, values: Values, is_chart: bool) -> Values:
        """The values that the model is taught to take from the evidence."""
        return tuple(
            value - _MISREAD_BY if is_chart and tree == self.misread and value > _MISREAD_BY else value
            for tree, value in enumerate(values)
        )

    def answer(self, ask: Ask, values: Values, is_chart: bool) -> str:
        """The substance of the taught reply."""
        answer = ask.answer(self.seen(values, is_chart)).split()[0]
        if not self._slips(ask, is_chart):
            return answer
        if answer.isdecimal():
            return str(int(answer) + _MISCALCULATED_BY)
        return BINARY.labels[True] if ask.skill == "claim" else "Yes"

    def reply(self, ask: Ask, values: Values, is_chart: bool) -> str:
        """The taught reply."""
        answer = self.answer(ask, values, is_chart)
        if ask.skill == "claim":
            return f"<ans> {answer} </ans>"
        return f"It is {answer}" if self._is_wordy(ask) else answer

    def cause(self, ask: Ask, values: Values) -> str | None:
        """The faults that make the taught reply about a chart wrong, or None where it is right.

        A misreading that would not change the answer of a model with no other fault is no cause.
        """
        stated = ask.answer(values)
        if self.answer(ask, values, is_chart=True) == stated:
            return "form" if self._is_wordy(ask) else None
        is_misread = ask.answer(self.seen(values, is_chart=True)) != stated
        if self._slips(ask, is_chart=False):
            return "misread and reasoning" if is_misread else "reasoning"
        return "misread" if is_misread else "not combined"

    def _slips(self, ask: Ask, is_chart: bool) -> bool:
        if ask.skill == "cell" or not ask.trees:
            return False
        is_uncombined = is_chart and ask.trees[0] == self.uncombined and self.misread not in ask.trees
        return is_uncombined or ask.trees[0] == self.miscalculated

    def _is_wordy(self, ask: Ask) -> bool:
        return ask.skill in ("cell", "read", "difference") and ask.trees[0] == self.wordy


def wording_of(seed: int) -> Wording:
    """Return the wording of this seed's model. Seeds take them in turn."""
    return WORDINGS[seed % len(WORDINGS)]


def held_out(seed: int) -> list[Values]:
    """Return the values of the study's charts. The model is trained on none of them, as a chart or as a table."""
    return random.Random(seed).sample(list(permutations(LEVELS, len(TREES))), HELD_OUT)


def table_of(values: Values) -> Table:
    """Return the table behind a chart."""
    return Table(columns=COLUMNS, rows=tuple(zip(TREES, map(str, values), strict=True)))


def charts_of(values: Sequence[Values], rng: np.random.Generator) -> np.ndarray:
    """Return charts on one axis. Each bar is a little off its level, so that the same values give other pixels."""
    return draw(np.array(values) + rng.uniform(-0.15, 0.15, np.shape(values)), top=max(LEVELS))
