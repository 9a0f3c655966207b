"""Accuracy by skill, by type of answer, and by the values of the dataset's own columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.analyses.questions.measures import ACCURACIES, LINES, MEASURES, TWO_SCORES, accuracies
from routeprobe.analyses.questions.panels import Panel, draw_panels
from routeprobe.outputs.columns import EMPTY, FORMAT, INTERVALS, Column, N
from routeprobe.outputs.kinds import Figure, Finding, Table
from routeprobe.outputs.sections import QUESTION_SCORES, QUESTION_SLICES
from routeprobe.results.base import Row
from routeprobe.results.questions import NOT_FOUND, Answers, QuestionResults, commonest_first

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


def _by_value(
    results: QuestionResults, answers: Answers, column: str, values: np.ndarray, order: Sequence[str]
) -> Iterator[Row]:
    """Yield both scores for each value that an answered question has. `values` is (questions,)."""
    own = values[answers.places]
    for value in order:
        if (chosen := own == value).any():
            yield {column: value, **accuracies(results, answers, chosen)}


def by_skill(results: QuestionResults) -> Iterator[Row]:
    """Yield a row per model, format and skill."""
    skills, order = results.skills, commonest_first(results.skills)
    for answers in results.unturned:
        yield from (answers.names | row for row in _by_value(results, answers, "skill", skills, order))


def by_type(results: QuestionResults) -> Iterator[Row]:
    """Yield a row per model, format and type of answer."""
    types, order = results.types, commonest_first(results.types)
    for answers in results.unturned:
        yield from (answers.names | row for row in _by_value(results, answers, "answer_type", types, order))


def by_slice(results: QuestionResults) -> Iterator[Row]:
    """Yield a row per model, format, column and value."""
    columns = {
        column: np.array([question.columns.get(column) or EMPTY for question in results.questions], object)
        for column in results.settings.slices
    }
    for answers in results.under(results.formats):
        for column, values in columns.items():
            for row in _by_value(results, answers, "value", values, sorted(set(values))):
                yield {**answers.names, "slice": column, **row}


def findings(results: QuestionResults) -> Iterator[Finding]:
    """Yield for how many questions a skill was found."""
    with_table = sum(bool(question.table.rows) for question in results.questions)
    if not with_table:
        yield Finding("Skills", "none were found, as no question has a table. A dataset with tables gives them.")
        return
    found = f"found for {np.sum(results.skills != NOT_FOUND):,} of the {with_table:,} questions that have a table."
    yield Finding("Skills", f"{found} Those whose skill is not found may well be the harder ones.")


def draw(results: QuestionResults) -> Canvas:
    """Return a row of panels for each model's skills, where any were found, and one for its types of answer."""
    tables = {"skill": results.table(by_skill)} if (results.skills != NOT_FOUND).any() else {}
    tables["answer_type"] = results.table(by_type)
    panels = [
        Panel(f"{model}, by {column.replace('_', ' ')}", table[table["model"] == model], column)
        for model in tables["answer_type"]["model"].unique()
        for column, table in tables.items()
    ]
    return draw_panels(results, panels, MEASURES)


def draw_slices(results: QuestionResults) -> Canvas:
    """Return a row of panels for each model and column."""
    parts = results.table(by_slice).groupby(["model", "slice"], sort=False)
    panels = [Panel(f"{model}, by {column}", part, "value") for (model, column), part in parts]
    return draw_panels(results, panels, MEASURES)


SKILL = (
    "A question's skill is the last step of the shortest program over its table that gives the stated answer and "
    "agrees with its words."
)
_SLICE = "A slice is the questions that share a value of one column."
DECLARED = [
    Figure(
        name="accuracy",
        section=QUESTION_SCORES,
        place=1,
        title="Accuracy by skill and by type of answer",
        caption=f"{TWO_SCORES} {LINES}",
        findings=findings,
        draw=draw,
    ),
    Table(
        name="accuracy_by_skill",
        section=QUESTION_SCORES,
        place=2,
        is_folded=True,
        title="Accuracy by skill",
        caption=f"Accuracy (%). {SKILL} {TWO_SCORES} {INTERVALS}",
        rows=by_skill,
        columns=[FORMAT, Column("Skill", "skill", None), N, *ACCURACIES],
    ),
    Table(
        name="accuracy_by_type",
        section=QUESTION_SCORES,
        place=3,
        is_folded=True,
        title="Accuracy by type of answer",
        caption=f"Accuracy (%), by the type of the stated answer. {TWO_SCORES} {INTERVALS}",
        rows=by_type,
        columns=[FORMAT, Column("Type", "answer_type", None), N, *ACCURACIES],
    ),
    Figure(
        name="slices",
        section=QUESTION_SLICES,
        place=1,
        applies=lambda settings: settings.slices,
        title="Accuracy by slice",
        caption=f"{_SLICE} {TWO_SCORES} {LINES}",
        draw=draw_slices,
    ),
    Table(
        name="slices",
        section=QUESTION_SLICES,
        place=2,
        applies=lambda settings: settings.slices,
        title="Accuracy by slice",
        caption=f"Accuracy (%). {_SLICE} {TWO_SCORES} {INTERVALS}",
        rows=by_slice,
        columns=[FORMAT, Column("Column", "slice", None), Column("Value", "value", None), N, *ACCURACIES],
    ),
]
