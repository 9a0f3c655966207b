"""The diagnosis in a study of questions: on drawn sets of each skill, beside that skill's errors and their causes."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from routeprobe.analyses.diagnosis import claims
from routeprobe.analyses.diagnosis.shown import (
    COLUMNS,
    STAGES_CAPTION,
    Diagnosis,
    DiagnosisTable,
    detail,
    diagnosed,
    heading_of,
    shown,
    stages_figure,
    subject_of,
    with_origins,
)
from routeprobe.config.conditions import shape_name
from routeprobe.core.errors import counted
from routeprobe.data.sets.choice import skill_of_sets, skills_called_for
from routeprobe.data.sets.counterbalance import MIN_SETS
from routeprobe.diagnosis import Origin
from routeprobe.diagnosis.reproduction import reproduction
from routeprobe.diagnosis.wording import CANNOT_DRAW, plain_statement, too_few_sets
from routeprobe.outputs.columns import NOT_MADE, Column, count
from routeprobe.outputs.kinds import Finding
from routeprobe.outputs.sections import QUESTION_DIAGNOSIS
from routeprobe.results.base import Row
from routeprobe.results.errors import explanations
from routeprobe.results.questions import Answers, QuestionResults
from routeprobe.results.sets import NoSets, StoredSets, drawn_sets
from routeprobe.stats.bootstrap import UNDEFINED

_NOTHING_WRONG = "The model gave no answer that is wrong in substance, so no skill's sets were run."


def _of_models(results: QuestionResults) -> list[Answers]:
    return [one for one in results.under(results.formats) if one.model in results.settings.local_models]


def _sets(results: QuestionResults, answers: Answers) -> Iterator[StoredSets | NoSets]:
    settings, format = results.settings, answers.condition
    questions = [results.questions[place] for place in answers.places]
    if not format.is_made_from_table:
        yield NoSets("", CANNOT_DRAW, "For a diagnosis on drawn charts, add a format such as basic_chart.")
    elif settings.diagnosis.sets < MIN_SETS:
        yield NoSets("", too_few_sets(settings.diagnosis.sets), "Raise diagnosis.sets.")
    elif not (skills := skills_called_for(settings, results.dataset, questions, answers.said)):
        yield NoSets("", _NOTHING_WRONG, "To diagnose a skill all the same, name it in diagnosis.skills.")
    else:
        assert answers.file
        for skill in skills:
            for shape in settings.diagnosis.shape:
                if results.dataset.sets and format.on_sets(shape, skill).sets_name not in results.dataset.sets:
                    why = "No such sets can be drawn in this shape."
                    yield NoSets(shape_name(shape), why, "Try another diagnosis.shape.", Origin(skill=skill))
                else:
                    yield drawn_sets(results, answers.model, answers.file, format.on_sets(shape, skill))


def _own_questions(results: QuestionResults, answers: Answers, skill: str) -> Row:
    """Return the columns on the questions for which this kind of set stands, as the error budget counts them."""
    skills = results.skills[answers.places]
    is_own = np.array([skill_of_sets(one) == skill for one in skills], bool)
    errors, all_errors = int((is_own & ~answers.is_right).sum()), int((~answers.is_right).sum())
    accuracy = (
        results.bootstrap_of(answers.places[is_own]).share(answers.is_right[is_own]) if is_own.any() else UNDEFINED
    )
    explained = (one for whole in explanations(results) if whole.names == answers.names for one in whole.wrong)
    causes = Counter(one.cause for one in explained if skill_of_sets(one.skill) == skill)
    return {
        "stands_for": ", ".join(sorted(set(skills[is_own]))),
        "questions": int(is_own.sum()),
        "errors": errors,
        "all_errors": all_errors,
        "causes": ", ".join(f"{cause} {number}" for cause, number in causes.most_common()),
        **accuracy.columns("own_accuracy"),
    }


def rows(results: QuestionResults) -> Iterator[Row]:
    """Yield a row for each model with states, and each format, skill and shape of set."""
    for answers in _of_models(results):
        for sets in _sets(results, answers):
            row = diagnosed(results, answers.names, sets, _own_questions(results, answers, sets.origin.skill))
            not_made = row.pop(NOT_MADE)
            yield row | {"reproduced": reproduction(row).verdict, NOT_MADE: not_made}


def diagnoses(results: QuestionResults) -> list[Diagnosis]:
    """Return the table's rows with the origins of their sets."""
    origins = (sets.origin for answers in _of_models(results) for sets in _sets(results, answers))
    return with_origins(results.table(rows), origins)


def _beside_errors(row: Row) -> str:
    if not row["skill"]:
        return ""
    if not row["questions"]:
        return f"None of the study's questions is known to need the skill {row['skill']}."
    causes = f" (causes: {row['causes']})" if row["causes"] else ""
    return (
        f"On the study's own {counted(row['questions'], 'question')} of this kind ({row['stands_for']}), the model "
        f"makes {row['errors']} of its {counted(row['all_errors'], 'error')}{causes}. {reproduction(row).sentence}"
    ).rstrip()


def findings(results: QuestionResults) -> Iterator[Finding]:
    """Yield a finding for each model. It leads with an image, and there with the skill that holds most errors."""
    everything, images = diagnoses(results), [one.name for one in results.settings.image_conditions]
    for model in dict.fromkeys(one.row["model"] for one in everything):
        own = [one for one in everything if one.row["model"] == model]
        lead = min(own, key=lambda one: (not one.is_made, one.row["format"] not in images, -one.row["errors"]))
        statement = f"{_beside_errors(lead.row)} {plain_statement(*lead)}".strip()
        details = [f"{detail(results, one)} {_beside_errors(one.row)}".rstrip() for one in own]
        yield Finding(f"{model}, {subject_of(results, lead)}", statement, details)


def notices(results: QuestionResults) -> Iterator[str]:
    """Yield who has no diagnosis."""
    if others := [*results.study.settings.served_models, *results.dataset.logs]:
        yield f"The diagnosis needs a model's hidden states, so there is none for {', '.join(others)}."


FIGURE = stages_figure(QUESTION_DIAGNOSIS, claims.applies, diagnoses)
TABLE = DiagnosisTable(
    name="diagnosis",
    section=QUESTION_DIAGNOSIS,
    place=2,
    applies=claims.applies,
    title="The five stages, beside the errors",
    caption=f"{STAGES_CAPTION} Errors and their causes are those on the study's own questions of that skill; the sets "
    "for differences stand for sums, averages and ratios too. “Reproduced” says whether the model fails the drawn sets "
    "as well. Even then, their stage is not shown to be the reason for those errors.",
    rows=rows,
    diagnoses=diagnoses,
    shown=shown,
    heading=lambda results: heading_of(diagnoses(results)),
    findings=findings,
    notices=notices,
    columns=[
        *COLUMNS,
        Column("Errors", "errors", count, applies=lambda row: False),
        Column("Causes", "causes", None, applies=lambda row: False),
        Column("Reproduced", "reproduced", None, applies=lambda row: False),
    ],
)
DECLARED = [FIGURE, TABLE]
