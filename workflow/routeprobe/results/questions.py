"""What the analyses of a study of questions read: the questions, and every model's and log's scored answers."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from routeprobe.answers.stated import StatedAnswer
from routeprobe.answers.thinking import after_thinking
from routeprobe.config.conditions import QUESTION_FORMATS, Condition
from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.data.prepare import prepared_dataset
from routeprobe.questions.programs import Program, find_program
from routeprobe.questions.rules import is_right
from routeprobe.questions.types import is_right_in_substance
from routeprobe.results.base import BaseResults, require_same_weights
from routeprobe.stats.bootstrap import Bootstrap
from routeprobe.store.activations import ClaimsView
from routeprobe.store.study import Study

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
    """The activation file, whose rows are these answers. A log has none."""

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
        self.dataset, self.questions = dataset, dataset.claims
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
        return [find_program(one.stated, one.table.columns, one.table.rows) for one in self.questions]

    @cached_property
    def answers(self) -> list[Answers]:
        """Those of each model under each condition, then those of each log."""
        return [*self._of_models(), *self._of_logs()]

    def _of_models(self) -> Iterator[Answers]:
        for model, sources in self.study.activations.items():
            files = [sources[one.name].open(self.output, paired_only=False) for one in self.study.conditions]
            for condition, file in zip(self.study.conditions, files, strict=True):
                require_same_weights(file, files[0])
                texts = (file.read(name).tolist() for name in ("claim_id", "response", "prompt"))
                yield self._scored(model, condition, *texts, file=file)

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
        kind, places = self.settings.answers, np.array([self._places[id] for id in ids], int)
        assert isinstance(kind, StatedAnswer)
        said = [after_thinking(*pair) or "" for pair in zip(prompts, responses, strict=True)]
        pairs = [(text, self.questions[place].stated) for text, place in zip(said, places, strict=True)]
        by_rule = np.array([is_right(kind.rule, *pair) for pair in pairs], bool)
        in_substance = np.array([is_right_in_substance(*pair) for pair in pairs], bool)
        return Answers(model, condition, places, responses, by_rule, in_substance, file)
