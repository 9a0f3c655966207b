"""Which questions get a label probe, and the probes themselves, which are fitted in the section's own job."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from routeprobe.config.conditions import QUESTION_ONLY
from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.probe.classes import ClassProbe, class_folds, fit_classes
from routeprobe.probe.fitting import Controls, fitting
from routeprobe.questions.stated import Stated
from routeprobe.questions.types import CHOICE, TYPES, YES_OR_NO
from routeprobe.results.cell import TOO_FEW_FOR_FOLDS
from routeprobe.results.questions import Answers, QuestionResults
from routeprobe.stats.bootstrap import MIN_GROUPS

LABELLED_TYPES = (YES_OR_NO.name, CHOICE.name)
MOST_QUESTIONS = 1000
"""Of one type, in one probe. A fit's time grows with the cube of its questions."""
GROUPS_PER_LABEL = MIN_GROUPS // 2
NO_SHARED_LABELS = (
    "Numbers, years, lists and text get no probe: each such question has its own answer, so there are no shared labels "
    "to learn."
)
_TOO_FEW = f"A probe needs two different stated answers that each occur in {GROUPS_PER_LABEL} groups or more."


class Sample(NamedTuple):
    """The questions of one type that a probe reads. The arrays are (questions,)."""

    places: np.ndarray
    """In `QuestionResults.questions`, ascending."""
    labels: np.ndarray
    """Yes or no, or the right letter."""
    folds: np.ndarray | None = None
    why_not: str = ""
    """Why they get no probe, and so no folds."""
    rare_labels: tuple[str, ...] = ()
    """Those whose questions were left out, as too few groups hold them."""
    is_drawn: bool = False
    """Whether they were drawn from more than `MOST_QUESTIONS`."""

    @property
    def classes(self) -> np.ndarray:
        """The labels as numbers from 0."""
        return np.unique(self.labels, return_inverse=True)[1]


class Probed(NamedTuple):
    """One model's probes for one type of answer under one condition."""

    answers: Answers
    answer_type: str
    sample: Sample
    probes: dict[str, ClassProbe]
    """By pooling. There are none where the sample says why not."""
    unaided: dict[str, ClassProbe]
    """The same on the same questions and folds, with no evidence."""


@lru_cache(maxsize=1)
def probed(results: QuestionResults) -> list[Probed]:
    """Return the probes of each model, type of answer and condition, fitted once for all outputs that show them."""
    labels = np.array([_label(one.stated, name) for one, name in zip(results.questions, results.types, strict=True)])
    return [one for model in results.models for one in _of_model(results, model, labels)]


def _label(stated: Stated, type_name: str) -> str:
    if type_name == YES_OR_NO.name:
        return "yes" if YES_OR_NO.is_yes(stated) else "no"
    return stated.answer if type_name == CHOICE.name else ""


def _of_model(results: QuestionResults, model: str, labels: np.ndarray) -> Iterator[Probed]:
    runs = [answers for answers in results.unturned if answers.model == model]
    unaided = next(answers for answers in runs if answers.condition == QUESTION_ONLY)
    baselines: dict[bytes, dict[str, ClassProbe]] = {}  # By the questions, which formats mostly share.
    for name in dict.fromkeys([*LABELLED_TYPES, *(one.name for one in TYPES)]):
        for answers in runs:
            asked = answers.places[results.types[answers.places] == name]
            if not asked.size:
                continue
            sample = _sample(results, name, asked, labels)
            if (key := sample.places.tobytes()) not in baselines:
                baselines[key] = _fit(results, unaided, sample)
            probes = baselines[key] if answers is unaided else _fit(results, answers, sample)
            yield Probed(answers, name, sample, probes, baselines[key])


def _sample(results: QuestionResults, type_name: str, asked: np.ndarray, labels: np.ndarray) -> Sample:
    """Return what a probe reads of the questions at the places `asked`. `labels` are those of all questions."""
    controls, unprobed = Controls.of(results.settings), partial(Sample, asked, labels[asked], None)
    if type_name not in LABELLED_TYPES:
        return unprobed(NO_SHARED_LABELS)
    if not results.settings.controls.enabled:
        return unprobed("The controls were switched off.")
    # One order for all questions, so that conditions share as much of their samples as they can.
    order = np.random.default_rng([controls.seed, 3]).permutation(len(labels))
    places = np.sort(asked[np.argsort(order[asked])[:MOST_QUESTIONS]])
    held = {str(label): set(results.groups[places[labels[places] == label]]) for label in np.unique(labels[places])}
    rare = tuple(label for label, groups in held.items() if len(groups) < GROUPS_PER_LABEL)
    if len(held) - len(rare) < 2:
        return unprobed(_TOO_FEW)
    places = places[~np.isin(labels[places], rare)]
    sample = Sample(places, labels[places], rare_labels=rare, is_drawn=len(asked) > MOST_QUESTIONS)
    folds = class_folds(sample.classes, results.groups[places], controls)
    return unprobed(TOO_FEW_FOR_FOLDS) if folds is None else sample._replace(folds=folds)


def _fit(results: QuestionResults, answers: Answers, sample: Sample) -> dict[str, ClassProbe]:
    if sample.folds is None or answers.file is None:
        return {}
    file, probe = answers.file.only(np.isin(answers.places, sample.places)), results.settings.probe
    layers, classes = results.settings.probed_layers(answers.model), sample.classes
    with fitting(file):
        return {
            pooling: fit_classes(partial(file.states, pooling), layers, classes, sample.folds, probe.C, probe.solver)
            for pooling in PAPER_POOLINGS
        }
