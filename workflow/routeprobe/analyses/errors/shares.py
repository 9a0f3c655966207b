"""The error budget's rows: each cause's count and share, by skill too, and how often each trial fails."""

from collections.abc import Iterator, Sequence

import numpy as np

from routeprobe.analyses.errors.reliability import TRIED_CAUSES, cautions, failed, tried
from routeprobe.results.base import BaseResults, Row
from routeprobe.results.errors import explanations
from routeprobe.results.questions import commonest_first
from routeprobe.stats.shares import Shares
from routeprobe.stats.significance import not_made
from routeprobe.trials.records import Cause, Explained, Explanations, TrialName


def possible_causes(found: Explanations) -> list[Cause]:
    """Return the causes that the trials made could find. A count of 0 for another would pass for a finding."""
    answers = [*found.wrong, *found.sample]
    possible = {Cause.FORM, Cause.UNEXPLAINED, *(answer.cause for answer in found.wrong)}
    if tried(tried(answers, TrialName.READ), TrialName.FROM_TABLE):
        possible.update(TRIED_CAUSES)
    if tried(answers, TrialName.FROM_TRANSCRIPTION):
        possible.add(Cause.NOT_COMBINED)
    return [cause for cause in Cause if cause in possible]


def _shares(results: BaseResults, answers: Sequence[Explained]) -> Shares:
    controls = results.settings.controls
    return Shares(np.array([answer.group for answer in answers]), controls.bootstrap, controls.seed)


def _by_cause(results: BaseResults, wrong: Sequence[Explained], causes: Sequence[Cause]) -> Iterator[Row]:
    shares = _shares(results, wrong)
    for cause in causes:
        has_it = np.array([answer.cause is cause for answer in wrong], bool)
        yield {"cause": cause.value, "count": has_it.sum(), **shares.columns("share", has_it), "wrong": len(wrong)}


def budget(results: BaseResults) -> Iterator[Row]:
    """Yield a row per model, format and cause."""
    for found in explanations(results):
        doubts = cautions(results, found)
        for row in _by_cause(results, found.wrong, possible_causes(found)):
            yield {
                **found.names,
                **row,
                "n": len(found.answered),
                "share_of_answers": row["count"] / len(found.answered) if found.answered else np.nan,
                "says_little": "; ".join(one.why for one in doubts if row["cause"] in one.causes),
                **not_made("" if found.wrong else "A share needs a wrong answer."),
            }


def budget_by_skill(results: BaseResults) -> Iterator[Row]:
    """Yield a row per model, format, skill and cause, for the skills that have a wrong answer."""
    for found in explanations(results):
        causes = possible_causes(found)
        for skill in commonest_first(np.array([answer.skill for answer in found.wrong])):
            wrong = [answer for answer in found.wrong if answer.skill == skill]
            yield from (found.names | {"skill": skill} | row for row in _by_cause(results, wrong, causes))


def trial_failures(results: BaseResults) -> Iterator[Row]:
    """Yield a row per model, format and trial that was made, on the wrong answers and on the sampled right ones."""
    for found in explanations(results):
        for name in TrialName:
            sides = {"wrong": tried(found.wrong, name), "right": tried(found.sample, name)}
            if not any(sides.values()):
                continue
            row: Row = found.names | {"trial": name.value}
            for side, answers in sides.items():
                fails = failed(answers, name)
                row |= {f"{side}_tried": len(answers), f"{side}_failed": fails.sum()}
                row |= _shares(results, answers).columns(f"fails_on_{side}", fails)
            yield row | not_made(*(f"No {side} answer had this trial." for side in sides if not sides[side]))
