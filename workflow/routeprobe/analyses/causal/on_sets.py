"""What the trace and the heads share: runs on counterbalanced sets, and effects as shares of the gap between twins."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from routeprobe.analyses.causal.floor import floor_columns
from routeprobe.analyses.intervention import Intervention
from routeprobe.config.conditions import Condition, shape_name
from routeprobe.config.settings import Settings
from routeprobe.outputs.columns import NOT_MADE, Column
from routeprobe.outputs.kinds import Output
from routeprobe.outputs.sections import QUESTION_TRACE, TRACE, Section
from routeprobe.results.base import BaseResults, Row, require_same_weights
from routeprobe.stats.bootstrap import MIN_GROUPS, Bootstrap, Estimate, ratio_columns
from routeprobe.store.activations import ClaimsView

if TYPE_CHECKING:
    import pandas as pd

RUN_COLUMNS = ["model", "format", "skill", "shape"]
GAP = (
    "A claim's twin is the same claim with the set's other evidence, and the gap is how far the margin moves from one "
    "to the other, towards the twin's label."
)
SETS = Column("Sets", "charts", None)
NO_RUNS = "No model was run on counterbalanced sets with twins."
_LEAST_GAP = 1e-4


class SetsRun(NamedTuple):
    """One model's file on the sets of one format, cut down to the sets whose twins could be run."""

    model: str
    condition: Condition
    claims: ClaimsView

    @property
    def was_made(self) -> bool:
        """Whether the model was run. In a study of questions, it is not for a skill that its errors don't call for."""
        return self.claims.has("has_twin")

    @property
    def names(self) -> Row:
        """The columns that say what it was measured on."""
        assert self.condition.format
        shape, skill = (shape_name(self.condition.shape), self.condition.skill) if self.condition.shape else ("", "")
        count = len(self.claims.labels) // 4
        charts = f"{count} drawn sets ({skill}, {shape})" if shape else f"{count} of the study's own sets"
        names = {"model": self.model, "format": self.condition.format.name, "skill": skill, "shape": shape}
        return names | {"sets": count, "charts": charts}

    @property
    def title(self) -> str:
        """Its model, format and sets, in words."""
        return f"{self.model}, {self.condition.label}, on {self.names['charts']}"


class Gap:
    """The gap between twins in some claims, and the share of it that a change in their margins closes."""

    def __init__(self, results: BaseResults, claims: ClaimsView, floor: float) -> None:
        controls = results.settings.controls
        self._bootstrap = Bootstrap(claims.labels, claims.groups, controls.bootstrap, controls.seed)
        self._signs, self.floor = -claims.signs, floor
        self.own = claims.read("margin").astype(float)
        moved = claims.read("margin_twin") - self.own
        self.size = self.mean(moved)
        self.follows = self._bootstrap.mean((1 + np.sign(self._signs * moved)) / 2)
        """The share of claims whose margin moves towards the twin's label, with a tie as a half."""

    @property
    def why_none(self) -> str:
        """Why there is no gap to take a share of, or nothing if there is one."""
        if self.size.groups < MIN_GROUPS:
            return f"An effect needs {MIN_GROUPS} sets, and there are {self.size.groups}."
        if not self.size.interval[0] > _LEAST_GAP:
            return "The gap is not shown to be above zero, so there is nothing to explain."
        return "The gap is beneath the floor, so there is nothing to explain." if self.size.value <= self.floor else ""

    def mean(self, changes: np.ndarray) -> Estimate:
        """Return the mean of each claim's change in margin, (claims,), towards its twin's label."""
        return self._bootstrap.mean(self._signs * changes)

    def share(self, name: str, changes: np.ndarray) -> Row:
        """Return the columns of the share of the gap that these changes close, which is a ratio of means."""
        columns = ratio_columns(name, self.mean(changes), self.size)
        return dict.fromkeys(columns, np.nan) if self.why_none else columns

    def effect(self, changes: np.ndarray) -> Row:
        """Return the columns of one patch: its effect, the change in nats behind that, the gap and the floor."""
        change = self.mean(changes)
        return {
            **self.share("effect", changes),
            **change.columns("margin_change"),
            **self.size.columns("gap"),
            **floor_columns(change.value, self.floor),
            NOT_MADE: self.why_none,
        }


class OnSets(Intervention):
    """An intervention between twins: on the study's own sets where the diagnosis takes those, else on drawn ones."""

    is_on_sets = True

    def is_shown_in(self, section: Section) -> bool:
        return section in (TRACE, QUESTION_TRACE)

    def conditions(self, settings: Settings) -> list[Condition]:
        formats = [condition.format for condition in settings.intervened]
        own = [] if settings.asks_questions else settings.intervened
        return [*own, *(one for one in settings.set_conditions if one.format in formats)]

    def runs(self, results: BaseResults) -> Iterator[SetsRun]:
        """Yield the runs in which some set had twins."""
        for run in self._files(results):
            if run.was_made and (has_twin := run.claims.read("has_twin")).any():
                yield run._replace(claims=run.claims.only(has_twin))

    def notices(self, results: BaseResults) -> Iterator[str]:
        """Yield a sentence for each format without sets, and for each run that had to leave some out."""
        runs = list(self._files(results))
        for model in results.settings.local_models:
            own = [run for run in runs if run.model == model]
            ran = [run.condition.format for run in own]
            if missing := [one.label for one in results.settings.intervened if one.format not in ran]:
                yield (
                    f"{model}, {', '.join(missing)}: the trace and the heads were not made, as the model has not been "
                    "run on counterbalanced sets. They need sets among the study's own claims, or the diagnosis and a "
                    "format that routeprobe can draw."
                )
            if own and not any(run.was_made for run in own):
                reasons = dict.fromkeys(run.claims.not_made for run in own)
                yield f"{model}: the trace and the heads were not made. {' '.join(reasons)}"
        for run in (run for run in runs if run.was_made):
            if left_out := len(set(run.claims.groups[~run.claims.read("has_twin")])):
                yield (
                    f"{run.model}, {run.condition.label}: {left_out} of {len(set(run.claims.groups))} sets are left "
                    "out, as their twins show the same evidence or differ in the text after it, such as a caption."
                )

    def _files(self, results: BaseResults) -> Iterator[SetsRun]:
        conditions = {condition.name: condition for condition in self.conditions(results.settings)}
        for model, sources in results.study.interventions.get(self.name, {}).items():
            extracted = next(iter(results.study.activations[model].values())).open(results.output)
            for name, source in sources.items():
                require_same_weights(claims := source.open(results.output), extracted)
                yield SetsRun(model, conditions[name], claims)


def for_questions_too(*declared: OnSets | Output[Any]) -> list[OnSets | Output[Any]]:
    """Return these declarations, and each output again for a study of questions."""
    return [*declared, *(replace(one, section=QUESTION_TRACE) for one in declared if isinstance(one, Output))]


def rows_of(table: pd.DataFrame, run: SetsRun) -> pd.DataFrame:
    """Return the table's rows for one run."""
    names = run.names
    return table[np.logical_and.reduce([table[key] == names[key] for key in RUN_COLUMNS])]


def percent_with_interval(row: Row, name: str) -> str:
    """Return a row's share and its interval as they stand in a sentence."""
    value, low, high = (f"{100 * row[name + end]:z.0f}" for end in ("", "_low", "_high"))
    return f"{value}% [{low}, {high}]"
