"""What the analyses of a study of questions read: the questions, and every model's and log's scored answers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from routeprobe.answers.stated import StatedAnswer
from routeprobe.answers.thinking import after_thinking
from routeprobe.config.conditions import QUESTION_FORMATS, Condition, Role
from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.data.prepare import prepared_dataset
from routeprobe.questions.programs import Program
from routeprobe.questions.rules import is_right
from routeprobe.questions.stated import Stated
from routeprobe.questions.turning import turned
from routeprobe.questions.types import answer_type, is_right_in_substance
from routeprobe.results.base import BaseResults, require_same_weights
from routeprobe.stats.bootstrap import Bootstrap
from routeprobe.store.activations import ClaimsView
from routeprobe.store.study import Study
from routeprobe.trials.programs import NOT_FOUND as NOT_FOUND
from routeprobe.trials.programs import program_for

LOGGED = Condition.of(QUESTION_FORMATS["basic_chart"])
"""What a log's answers count as: those to the benchmark's own images."""


class Answers(NamedTuple):
    """One model's or log's answers under one condition. Each array is (answers,), in the dataset's order."""

    model: str
    condition: Condition
    places: np.ndarray
    """Each answer's question, by its place in `QuestionResults.questions`."""
    responses: list[str]
    is_right: np.ndarray
    is_right_in_substance: np.ndarray
    file: ClaimsView | None
    """The activation file, whose rows are these answers. A log has none, and a served model's holds no states."""
    said: list[str]
    """The responses without their thinking, which is what is scored."""
    stated: list[Stated]
    """The questions as they were shown, so with turned options in a turned condition."""

    @property
    def names(self) -> dict[str, str]:
        """The columns that name these answers in a table."""
        return {"model": self.model, "format": self.condition.name}


class QuestionResults(BaseResults):
    """A study of questions. A format or a log may cover only some of them."""

    def __init__(self, output: Path, study: Study) -> None:
        super().__init__(output, study)
        dataset = prepared_dataset(output)
        if dataset is None or dataset.key != study.dataset_key:
            raise InputError(f"{output / layout.CLAIMS} is missing, or changed after this run was planned. Run again.")
        assert isinstance(self.settings.answers, StatedAnswer)
        self.dataset, self.questions, self.rule = dataset, dataset.claims, self.settings.answers.rule
        self.groups = np.array([question.group for question in self.questions])
        self._places = {question.id: place for place, question in enumerate(self.questions)}
        if dataset.logs and LOGGED not in self.formats:
            self.formats = [*self.formats, LOGGED]

    def under(self, conditions: Collection[Condition]) -> list[Answers]:
        """Return the models' and the logs' answers under those of these conditions that ran."""
        return [answers for answers in self.answers if answers.condition in conditions]

    def bootstrap_of(self, places: np.ndarray) -> Bootstrap:
        """Return the resampling by group of the questions at these places, (answers,), of which there must be some."""
        controls = self.settings.controls
        return Bootstrap(np.ones(len(places), int), self.groups[places], controls.bootstrap, controls.seed)

    @cached_property
    def labels(self) -> dict[str, str]:
        """How conditions and poolings are called in figures and typeset tables."""
        return super().labels | {LOGGED.name: LOGGED.label}

    @cached_property
    def programs(self) -> list[Program | None]:
        """For each question, the program over its table that gives its answer, where one was found."""
        return [program_for(one.stated, one.table) for one in self.questions]

    @cached_property
    def skills(self) -> np.ndarray:
        """Each question's skill or `NOT_FOUND`: (questions,)."""
        return np.array([program.skill if program else NOT_FOUND for program in self.programs])

    @cached_property
    def types(self) -> np.ndarray:
        """The name of each question's type of answer: (questions,)."""
        return np.array([answer_type(question.stated).name for question in self.questions])

    @cached_property
    def answers(self) -> list[Answers]:
        """Those of each model under each condition, then those of each log."""
        return [*self._of_models(), *self._of_logs()]

    @property
    def unturned(self) -> list[Answers]:
        """The answers to the questions as the dataset asks them: in each format, and with no evidence."""
        return [answers for answers in self.answers if answers.condition.role is not Role.TURNED]

    def _of_models(self) -> Iterator[Answers]:
        for model, sources in self.study.activations.items():
            files = [sources[one.name].open(self.output, paired_only=False) for one in self.study.conditions]
            for condition, file in zip(self.study.conditions, files, strict=True):
                require_same_weights(file, files[0])
                ids, responses, prompts = (file.read(name).tolist() for name in ("claim_id", "response", "prompt"))
                yield self._scored(model, condition, ids, responses, prompts, file)

    def _of_logs(self) -> Iterator[Answers]:
        for name, log in self.dataset.logs.items():
            ids = sorted(log.responses, key=self._places.__getitem__)
            yield self._scored(name, LOGGED, ids, [log.responses[id] for id in ids], [""] * len(ids), file=None)

    def _scored(
        self,
        model: str,
        condition: Condition,
        ids: Sequence[str],
        responses: list[str],
        prompts: Sequence[str],
        file: ClaimsView | None,
    ) -> Answers:
        places = np.array([self._places[id] for id in ids], int)
        said = [after_thinking(*pair) or "" for pair in zip(prompts, responses, strict=True)]
        stated = [self.questions[place].stated for place in places]
        if condition.role is Role.TURNED:
            stated = list(map(turned, stated))
        by_rule = np.array([is_right(self.rule, *pair) for pair in zip(said, stated, strict=True)], bool)
        in_substance = np.array(list(map(is_right_in_substance, said, stated)), bool)
        return Answers(model, condition, places, responses, by_rule, in_substance, file, said, stated)


def commonest_first(values: np.ndarray) -> list[str]:
    """Return the distinct skills or types among `values`, (questions,), in the order in which tables list them."""
    counts = Counter(values.tolist())
    return sorted(counts, key=lambda value: (value == NOT_FOUND, -counts[value], value))
