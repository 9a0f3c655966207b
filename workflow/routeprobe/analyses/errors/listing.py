"""Each wrong answer with its cause and its trials, and the same for the sample of right answers."""

import json
from collections.abc import Iterator

from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import ERRORS, QUESTION_ERRORS
from routeprobe.results.base import BaseResults, Row
from routeprobe.results.errors import explanations
from routeprobe.trials.records import Explained, Outcome, TrialName

_SAID = [name for name in TrialName if name is not TrialName.READ]
_HEADS = (
    *("model", "format", "id", "cause", "missing", *TrialName, "repeats_answer", "question", "answer", "response"),
    *("skill", "program", "cells", *(f"{name}_response" for name in _SAID), "not_made", "doubt"),
)


def errors(results: BaseResults) -> Iterator[Row]:
    """Yield a row per answer that is not right."""
    return (one.names | _row(answer) for one in explanations(results) for answer in one.wrong)


def right_answers(results: BaseResults) -> Iterator[Row]:
    """Yield a row per sampled right answer. Its `cause` is the one that it would have had, had it been wrong."""
    return (one.names | _row(answer) for one in explanations(results) for answer in one.sample)


def _row(answer: Explained) -> Row:
    trials = answer.trials
    not_made = {name: one.why_not_made for name, one in trials.items() if one.outcome is Outcome.NOT_MADE}
    return {
        "id": answer.id,
        "cause": answer.cause.value,
        "missing": answer.missing,
        **{name.value: trials[name].outcome.value for name in TrialName},
        "repeats_answer": answer.repeats_answer,
        "question": answer.question,
        "answer": answer.stated,
        "response": answer.response,
        "skill": answer.skill,
        "program": answer.formula,
        "cells": json.dumps([cell._asdict() for cell in answer.cells], ensure_ascii=False),
        **{f"{name}_response": trials[name].exchanges[-1].response if trials[name].exchanges else "" for name in _SAID},
        "not_made": json.dumps(not_made, ensure_ascii=False),
        "doubt": answer.doubt,
    }


DECLARED = [
    Table(
        name=name, section=section, title=title, rows=rows, place=60, heads=tuple(map(str, _HEADS)), if_empty=if_empty
    )
    for section in (ERRORS, QUESTION_ERRORS)
    for name, title, rows, if_empty in (
        ("errors", "Each wrong answer, with its cause and its trials", errors, "No answer was wrong."),
        ("right_answer_trials", "The same trials on a sample of right answers", right_answers, "None was sampled."),
    )
]
