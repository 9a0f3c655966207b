"""What the browser holds of the trials: each answer's cause in the index, and its exchanges in `claims/`."""

from collections import defaultdict
from collections.abc import Iterator

from routeprobe.analyses.errors.wording import explanation
from routeprobe.results.base import Row
from routeprobe.results.questions import NOT_FOUND
from routeprobe.trials.records import Cause, Explained, Explanations, Outcome, TrialName


def causes_index(index: Row, explained: list[Explanations]) -> Row:
    """Return what the index gains. By cell, `explained` has the row of each answer that was given the trials."""
    sentences: dict[str, int] = {}
    outcomes = list(Outcome)
    cells: list[Row | None] = [None] * len(index["cells"])
    for number, found, answers in _by_cell(index, explained):
        rows = {
            row: {
                "cause": None if answer.is_sample else answer.cause,
                "why": None if answer.is_sample else sentences.setdefault(explanation(answer), len(sentences)),
                "outcomes": [outcomes.index(answer.trials[name].outcome) for name in TrialName],
            }
            for row, answer in answers.items()
        }
        cells[number] = {"rows": rows, "standIn": found.stand_in and found.stand_in.model}
    skills = {id: skill for found in explained for id, skill in found.skills.items()}
    return {
        "claims": [{"skill": skills.get(claim["id"], NOT_FOUND)} | claim for claim in index["claims"]],
        "explained": cells,
        "sentences": list(sentences),
        "causes": list(Cause),
        "trials": [[name, name.label] for name in TrialName],
        "outcomes": outcomes,
    }


def trial_details(index: Row, explained: list[Explanations]) -> Iterator[tuple[str, dict[int, Row]]]:
    """Yield the name of each file of trials, with its answers by their places in it."""
    for number, _, answers in _by_cell(index, explained):
        files: dict[int, dict[int, Row]] = defaultdict(dict)
        for row, answer in answers.items():
            if any(trial.outcome is not Outcome.NOT_MADE for trial in answer.trials.values()):
                part, place = divmod(row, index["perFile"])
                files[part][place] = _details(answer)
        yield from ((f"trials-{number}-{part}", details) for part, details in files.items())


def _by_cell(index: Row, explained: list[Explanations]) -> Iterator[tuple[int, Explanations, dict[int, Explained]]]:
    """Yield each explained cell's number in the index, with its answers by their rows in that cell."""
    numbers = {(cell["model"], cell["format"]): number for number, cell in enumerate(index["cells"])}
    places = {claim["id"]: place for place, claim in enumerate(index["claims"])}
    for found in explained:
        number = numbers[found.model, found.condition.name]
        rows = index["cells"][number]["rows"]
        yield number, found, {rows[places[answer.id]]: answer for answer in (*found.wrong, *found.sample)}


def _details(answer: Explained) -> Row:
    trials = [answer.trials[name] for name in TrialName]
    return {
        "formula": answer.formula,
        "cells": [cell._asdict() for cell in answer.cells],
        "trials": [
            {"exchanges": [one._asdict() for one in trial.exchanges], "whyNotMade": trial.why_not_made}
            for trial in trials
        ],
    }
