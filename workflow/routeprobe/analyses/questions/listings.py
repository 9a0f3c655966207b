"""The study's questions and answers, a row for each, and the rows of its logs that were left out."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from routeprobe.analyses.questions import turned_options
from routeprobe.outputs.columns import Column
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import QUESTION_SCORES
from routeprobe.results.base import Row
from routeprobe.results.questions import QuestionResults

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_PER_REASON = 5


def questions(results: QuestionResults) -> Iterator[Row]:
    """Yield a row per question, in the dataset's order."""
    for question, program, type in zip(results.questions, results.programs, results.types, strict=True):
        yield {
            "id": question.id,
            "question": question.claim,
            "answer": question.label,
            "skill": program.skill if program else "",
            "cells": json.dumps([cell._asdict() for cell in program.cells] if program else [], ensure_ascii=False),
            "answer_type": type,
            "options": json.dumps(question.options, ensure_ascii=False),
            "group": question.group,
        }


def answers(results: QuestionResults) -> Iterator[Row]:
    """Yield a row per model, condition and question. `answer` is the stated one, by its letter as it was shown."""
    for one in results.answers:
        for row, place in enumerate(one.places):
            yield {
                **one.names,
                "id": results.questions[place].id,
                "response": one.responses[row],
                "is_right": one.is_right[row],
                "is_right_in_substance": one.is_right_in_substance[row],
                "answer": one.stated[row].answer,
            }


def left_out(results: QuestionResults) -> Iterator[Row]:
    """Yield each row of a log that is not scored, with the reason."""
    for name, log in results.dataset.logs.items():
        for place, question, reason in log.left_out:
            yield {"model": name, "file": log.file, "row": place, "question": question, "reason": reason}


def _examples(table: pd.DataFrame) -> pd.DataFrame:
    first = table.groupby(["model", "reason"], sort=False).head(_SHOWN_PER_REASON)
    return first.assign(question=first["question"].map(lambda text: textwrap.shorten(text, 120, placeholder="...")))


DECLARED = [
    Table(name="questions", section=QUESTION_SCORES, title="Each question, with its skill and cells", rows=questions),
    Table(
        name="answers",
        section=QUESTION_SCORES,
        title="Each response, with both scores",
        rows=answers,
        findings=turned_options.findings,
    ),
    Table(
        name="left_out",
        section=QUESTION_SCORES,
        applies=lambda settings: settings.responses,
        is_folded=True,
        title="Rows of the logs that were left out",
        caption=f"These rows are in no score. The first {_SHOWN_PER_REASON} for each reason are shown, and the CSV "
        "file has all of them.",
        if_empty="No row was left out.",
        rows=left_out,
        shown=_examples,
        columns=[Column("Row", "row", None), Column("Question", "question", None), Column("Reason", "reason", None)],
    ),
]
