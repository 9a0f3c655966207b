"""What the browser holds of a study of questions."""

import json
from collections.abc import Callable, Iterator

import numpy as np

from routeprobe.analyses.browser.page import IMAGES, Browser, cell_summary, cut_off, detail_files, shortened
from routeprobe.core import layout
from routeprobe.data.image_files import DRAWN_PREFIX
from routeprobe.data.records import Claim, Table
from routeprobe.outputs.sections import QUESTION_BROWSER
from routeprobe.questions.programs import Program
from routeprobe.results.base import Row
from routeprobe.results.questions import LOGGED, Answers, QuestionResults
from routeprobe.store.activations import ClaimsView


def _index(results: QuestionResults) -> Row:
    """Tables are given by their number in `tables`, since several questions share one."""
    ids = [question.id for question in results.questions]
    columns = list(dict.fromkeys(name for question in results.questions for name in question.columns))
    tables: dict[Table, int] = {}
    questions = [
        _question(question, program)
        | {"skill": skill, "type": type, "columns": [question.columns.get(name, "") for name in columns]}
        | {"table": tables.setdefault(question.table, len(tables)) if question.table.rows else None}
        for question, program, skill, type in zip(
            results.questions, results.programs, results.skills, results.types, strict=True
        )
    ]
    return {
        "claims": questions,
        "columns": columns,
        "cells": [_summary(answers, ids) for answers in _in_order(results)],
        "tables": [table.model_dump() for table in tables],
        "rule": results.rule,
        "drawnPrefix": DRAWN_PREFIX,
    }


def _in_order(results: QuestionResults) -> list[Answers]:
    """The page opens on the first, so those to the dataset's own images lead."""
    return sorted(results.answers, key=lambda answers: answers.condition.name != LOGGED.name)


def _question(question: Claim, program: Program | None) -> Row:
    return {
        "id": question.id,
        "text": question.claim,
        "hint": question.hint,
        "group": question.group,
        "answer": question.label,
        "alsoRight": question.also_right,
        "options": dict(zip(question.stated.letters, question.options, strict=True)),
        "formula": program.formula if program else "",
        "needed": program.places if program else [],
        "images": _charts(question),
        "imageSources": question.image_sources,
    }


def _charts(question: Claim) -> list[str]:
    """The question's own images, or else those of its first format that has any. Without a model there are none."""
    image = LOGGED.name if LOGGED.name in question.images else next(iter(question.images), None)
    return [question.images[image], *question.further_images.get(image, ())] if image else []


def _summary(answers: Answers, ids: list[str]) -> Row:
    """A cell as a list per field. A log does not say whether a response was cut off."""
    answered = [ids[place] for place in answers.places]
    return cell_summary(answers.model, answers.condition, answered, ids) | {
        "isLog": answers.file is None,
        "isServed": answers.file is not None and not answers.file.has_states,
        "response": answers.responses,
        "rule": answers.is_right.astype(int).tolist(),
        "substance": answers.is_right_in_substance.astype(int).tolist(),
        "isCutOff": cut_off(answers.file) if answers.file else [],
    }


def _folder(results: QuestionResults) -> Iterator[tuple[str, bytes]]:
    for number, answers in enumerate(_in_order(results)):
        if answers.file:
            yield from detail_files(number, answers.file, _measures(answers.file))
    for name in sorted(results.dataset.image_names):
        yield f"{IMAGES}/{name}", (results.output / layout.IMAGES / name).read_bytes()


def _measures(file: ClaimsView) -> Callable[[int], Row]:
    """A function from a row to its further images, its stated answer and foil, and the scores between those."""
    answers, foils, further = (file.read(name) for name in ("answer", "foil", "further_images"))
    if not file.has_states:
        return lambda row: {"answer": answers[row], "furtherImages": json.loads(further[row])}
    margins, lenses = shortened(file.read("margin")), file.read("lens").T
    return lambda row: {
        "answer": answers[row],
        "foil": foils[row],
        "furtherImages": json.loads(further[row]),
        "margin": margins[row],
        "lens": shortened(lenses[row]) if np.isfinite(lenses[row]).all() else None,
    }


DECLARED = [
    Browser(
        name="question_browser",
        section=QUESTION_BROWSER,
        title="The question browser",
        caption="With a model, it reads the folder claims/.",
        noun="question",
        scripts=("questions_list.js", "questions_open.js"),
        index=_index,
        folder=_folder,
    )
]
