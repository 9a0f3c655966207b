"""The two scores of answers to questions, alone and in pairs, as tables' columns and in words."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from routeprobe.outputs.columns import TEST, Column, count, named, percent, points, ranged
from routeprobe.results.base import Row
from routeprobe.results.questions import Answers, QuestionResults
from routeprobe.stats.bootstrap import MIN_GROUPS, Estimate
from routeprobe.stats.significance import holm, mcnemar_columns, not_made

BY_RULE, IN_SUBSTANCE = "accuracy", "accuracy_in_substance"
MEASURES = {BY_RULE: "By the rule", IN_SUBSTANCE: "In substance"}
MEASURE = named("Score", "measure", MEASURES)
TWO_SCORES = "An answer is scored by the benchmark's rule, and in substance, as a careful reader would score it."
PAIRED_TEST = (
    "b counts the questions that only the first gets right, and c those that only the second does. p is from McNemar's "
    "exact test, which takes questions to be independent, so trust the interval where the two disagree."
)
LINES = f"Lines are 95% intervals over groups. A point that has fewer than {MIN_GROUPS} groups has none."
_FEW_GROUPS = f"An interval needs {MIN_GROUPS} groups or more."
_NONE_SHARED = "The two answered no question in common."


def exact_percent(value: float) -> str:
    """Return a share with the two decimals in which benchmarks' scores are published."""
    return f"{100 * value:z.2f}"


ACCURACIES = [ranged(heading, measure, exact_percent) for measure, heading in MEASURES.items()]


def _marks(answers: Answers) -> dict[str, np.ndarray]:
    return {BY_RULE: answers.is_right, IN_SUBSTANCE: answers.is_right_in_substance}


def shares(results: QuestionResults, places: np.ndarray, marks: dict[str, np.ndarray]) -> Row:
    """Return `n`, `groups` and by name each share with its interval. `places` and each of `marks` are (answers,)."""
    bootstrap = results.bootstrap_of(places)
    row: Row = {"n": len(places), "groups": bootstrap.groups}
    for name, is_true in marks.items():
        row |= with_interval(name, bootstrap.share(is_true), is_true)
    return row | not_made(_FEW_GROUPS if bootstrap.groups < MIN_GROUPS else "")


def accuracies(results: QuestionResults, answers: Answers, chosen: np.ndarray | slice = slice(None)) -> Row:
    """Return the columns of both scores, on the answers that `chosen`, (answers,), marks."""
    return shares(results, answers.places[chosen], {name: marks[chosen] for name, marks in _marks(answers).items()})


def with_interval(name: str, estimate: Estimate, values: np.ndarray) -> Row:
    """Return the columns of the mean of `values`, (answers,), with an interval that never has zero width."""
    return estimate.columns(name, is_unanimous=values.min() == values.max())


class Pairing(NamedTuple):
    """What a table calls the two accuracies of a pair, and the first less the second."""

    first: str
    second: str
    difference: str

    def rows(
        self, results: QuestionResults, one: Answers, other: Answers, among: np.ndarray | None = None
    ) -> Iterator[Row]:
        """Yield a row per score, on the questions that both answered and that `among`, (questions,), marks."""
        places, *rows = np.intersect1d(one.places, other.places, assume_unique=True, return_indices=True)
        if among is not None:
            places, rows = places[among[places]], [each[among[places]] for each in rows]
        if not len(places):
            yield from (self._not_made(measure) for measure in MEASURES)
            return
        bootstrap = results.bootstrap_of(places)
        for measure in MEASURES:
            first, second = (_marks(answers)[measure][each] for answers, each in zip((one, other), rows, strict=True))
            estimates, test = (bootstrap.share(first), bootstrap.share(second)), mcnemar_columns(first, second)
            yield {
                "measure": measure,
                "n": len(places),
                "groups": bootstrap.groups,
                **with_interval(self.first, estimates[0], first),
                **with_interval(self.second, estimates[1], second),
                **with_interval(self.difference, estimates[0] - estimates[1], first.astype(int) - second),
                **{name: test[name] for name in ("b", "c", "p")},
                "p_holm": np.nan,
                **not_made(_FEW_GROUPS if bootstrap.groups < MIN_GROUPS else ""),
            }

    def _not_made(self, measure: str) -> Row:
        names = [*(name + end for name in self for end in ("", "_low", "_high")), "b", "c", "p", "p_holm"]
        return {"measure": measure, "n": 0, "groups": 0, **dict.fromkeys(names, np.nan), **not_made(_NONE_SHARED)}

    def columns(self, first: str, second: str, difference: str) -> list[Column]:
        """Return the typeset columns of these rows, under these headings."""
        return [
            Column(first, self.first),
            Column(second, self.second),
            ranged(difference, self.difference, points),
            Column("b", "b", count),
            Column("c", "c", count),
            *TEST,
        ]

    def in_words(self, by_rule: Row, in_substance: Row) -> str:
        """Return the difference under both scores, from their two rows."""
        if not by_rule["n"]:
            return "not made, as the two answered no question in common"
        rule, substance = (
            f"{points(row[self.difference])} points{interval(row, self.difference)}" for row in (by_rule, in_substance)
        )
        return f"{rule} by the rule and {substance} in substance (n = {by_rule['n']:,})"


def with_holm_within(rows: Iterable[Row], family: Callable[[Row], Hashable]) -> list[Row]:
    """Return the rows with `p_holm`, their column `p` adjusted over the rows of the same family."""
    rows = list(rows)
    for name in set(map(family, rows)):
        members = [row for row in rows if family(row) == name]
        for row, adjusted in zip(members, holm([row["p"] for row in members]), strict=True):
            row["p_holm"] = adjusted
    return rows


def interval(row: Row, name: str, form: str = " [{}, {}]") -> str:
    """Return the interval of a row's column in this form, or nothing where it has none."""
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return "" if np.isnan(low) else form.format(percent(low), percent(high))
