"""How far the causes can be trusted: how often each trial fails on right answers, and when a cause says little."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from routeprobe.results.base import BaseResults
from routeprobe.results.questions import QuestionResults
from routeprobe.trials.records import Cause, Explained, Explanations, Outcome, TrialName

_OFTEN = 1 / 3
"""A trial that fails on this share of the right answers tells little about the wrong ones."""
_LEAST_GAIN = 0.1
"""How much better than a guess a model must be from the table, for that trial to tell anything."""
_BLAMED_BY = {
    TrialName.READ: (Cause.MISREAD, Cause.MISREAD_AND_REASONING),
    TrialName.FROM_TABLE: (Cause.REASONING, Cause.MISREAD_AND_REASONING),
}
TRIED_CAUSES = (Cause.MISREAD, Cause.NOT_COMBINED, Cause.REASONING, Cause.MISREAD_AND_REASONING)


class Caution(NamedTuple):
    """Causes that say little about one model's answers, and why, as a clause."""

    causes: tuple[Cause, ...]
    why: str


def tried(answers: Sequence[Explained], name: TrialName) -> list[Explained]:
    """Return the answers for which this trial was made."""
    return [answer for answer in answers if answer.trials[name].outcome is not Outcome.NOT_MADE]


def failed(answers: Sequence[Explained], name: TrialName) -> np.ndarray:
    """Return whether each answer failed this trial: (answers,)."""
    return np.array([answer.trials[name].outcome is Outcome.WRONG for answer in answers], bool)


def chances(results: BaseResults, found: Explanations) -> dict[str, float]:
    """Return by id how often a blind choice among the possible answers is right. It is 0 for an open question."""
    if not isinstance(results, QuestionResults):
        return dict.fromkeys(found.answered, 0.5)
    return {
        one.id: 1 / len(one.options) if one.options else 0.5 * (one.label.lower() in ("yes", "no", "true", "false"))
        for one in results.questions
    }


def cautions(results: BaseResults, found: Explanations) -> list[Caution]:
    """Return each reason for which causes that these answers have say little."""
    present = {answer.cause for answer in found.wrong}
    tables = [*_failing_tables(found, chances(results, found))] or [*_failing_right(found, TrialName.FROM_TABLE)]
    every = (*tables, *_failing_right(found, TrialName.READ))
    narrowed = (one._replace(causes=tuple(cause for cause in one.causes if cause in present)) for one in every)
    return [one for one in narrowed if one.causes]


def _failing_right(found: Explanations, name: TrialName) -> Iterator[Caution]:
    fails = failed(tried(found.sample, name), name)
    if fails.size and fails.mean() >= _OFTEN:
        does = "misreads a value" if name is TrialName.READ else "fails the table"
        yield Caution(
            _BLAMED_BY[name], f"the model also {does} for {fails.sum()} of {fails.size} sampled right answers"
        )


def _failing_tables(found: Explanations, chance: dict[str, float]) -> Iterator[Caution]:
    """A model that always gives one answer passes every trial of its right answers, so the sample alone misses it."""
    sample = [*found.sample, *found.form_sample]
    answers = tried([*found.wrong, *sample], TrialName.FROM_TABLE)
    if not answers:
        return
    is_right = ~failed(answers, TrialName.FROM_TABLE)
    if not is_right.any():
        yield Caution(TRIED_CAUSES, f"the model fails every table that it was given ({len(answers):,})")
        return
    right = len(found.answered) - sum(answer.cause is not Cause.FORM for answer in found.wrong)
    if right and not tried(sample, TrialName.FROM_TABLE):
        return
    weights = [right / len(sample) if answer.is_sample else 1 for answer in answers]
    unaided = [answer.trials[TrialName.WITHOUT_EVIDENCE].outcome is Outcome.RIGHT for answer in answers]
    guess = max(np.average(marks, weights=weights) for marks in (unaided, [chance[one.id] for one in answers]))
    if (accuracy := np.average(is_right, weights=weights)) < guess + _LEAST_GAIN:
        yield Caution(
            TRIED_CAUSES,
            f"from the true table the model is right about {accuracy:.0%} of the time, and a guess {guess:.0%}",
        )
