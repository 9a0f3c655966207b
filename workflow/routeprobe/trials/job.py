"""The job that asks a model its trials. It follows the model's own runs, so that the weights are loaded once."""

from __future__ import annotations

import json
from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import BaseModel, model_validator

from routeprobe.asking.responder import Failure, Request, Responder
from routeprobe.core import layout
from routeprobe.core.errors import InputError, counted
from routeprobe.core.files import read_text
from routeprobe.data.prompts.trial_templates import TrialTemplates
from routeprobe.data.records import Dataset
from routeprobe.extract.tasks import Measure
from routeprobe.served.responder import ServedResponder
from routeprobe.store.activations import ClaimsView
from routeprobe.store.runs import Run
from routeprobe.store.saved_work import find_saved
from routeprobe.trials.model_trials import ModelTrials

if TYPE_CHECKING:
    from routeprobe.extract.job import ModelJob
    from routeprobe.model.loading.load import Placement
    from routeprobe.model.reader import Reader


class Answered(BaseModel):
    """The runs of one model whose answers the trials explain or reuse."""

    runs: list[Run]
    saved: list[Path | None]
    """Each run's file, where the plan has found it."""
    templates: TrialTemplates

    @model_validator(mode="after")
    def _leads_with_images(self) -> Self:
        """The model is loaded for the first run, and its fast paths are checked on that run's prompts alone."""
        pairs = sorted(zip(self.runs, self.saved, strict=True), key=lambda pair: not pair[0].condition.image)
        self.runs, self.saved = [run for run, _ in pairs], [path for _, path in pairs]
        return self

    def open(self, dataset: Dataset) -> ModelTrials:
        """The model's trials. Every run must have been made."""
        return ModelTrials(self.runs[0].settings, self.runs[0].model, self.templates, dataset, self.files())

    def files(self) -> dict[str, ClaimsView]:
        """The runs' files, by condition."""
        pairs = zip(self.runs, self.saved, strict=True)
        return {run.condition.name: ClaimsView(_file(run, path)) for run, path in pairs}


class MeasureAndTry(Measure):
    """Measure these runs, which may be none, and then ask the model what is left of its trials."""

    tried: list[Answered]

    def run(self, target: Path) -> None:
        job = self.measured()
        for answered in self.tried:
            dataset = Dataset.model_validate_json((self.output / layout.CLAIMS).read_bytes())
            trials, run = answered.open(dataset), answered.runs[0]
            ask_trials(trials, responder_for(run, trials.revision, job), run.model)

    @property
    def model_runs(self) -> list[Run]:
        """The runs that size the job. A model's trials count as one."""
        return [*self.runs, *(answered.runs[0] for answered in self.tried)]


def ask_trials(trials: ModelTrials, responder: Responder, name: str) -> None:
    """Ask until nothing is left. A request that fails is not made again before the next run."""
    asked: set[Request] = set()
    not_made: Counter[tuple[str, str]] = Counter()
    while left := [request for request in trials.left() if request not in asked]:
        # No cause rests on the enlarged images, which cost most, so they come last.
        left = [request for request in left if request.scale == 1] or left
        given = trials.replies.ask(responder, left, f"{name} trials")
        for request, one in zip(left, given, strict=True):
            if isinstance(one, Failure):
                not_made["trial" if request.scale == 1 else "Enlarged trial", one.reason] += 1
        asked.update(left)
    for (trial, reason), count in not_made.most_common(3):
        print(f"routeprobe: {name}: the {trial} was not made, as {reason} ({counted(count, 'request')}).", flush=True)


def responder_for(run: Run, revision: str, job: ModelJob | None) -> Responder:
    """The run's model, served or local. Weights of another revision than gave its answers are refused."""
    if run.entry.is_served:
        return ServedResponder(run.model, run.entry, run.settings.generation, run.images)
    from routeprobe.trials.local import LocalResponder

    return LocalResponder(partial(reader_for, run, revision, job), run.settings.generation)


def reader_for(run: Run, revision: str, job: ModelJob | None = None) -> tuple[Reader, Placement]:
    """The run's local model, loaded. It must be the revision that gave the answers."""
    from routeprobe.extract.job import ModelJob

    fetched = json.loads(read_text(Path(run.settings.output, run.fetched)))["revision"]
    if fetched not in (None, revision):
        raise InputError(
            f"the answers of {run.model} come from revision {revision}, and the weights here are {fetched}. "
            "To ask it more, set that `revision` in model_registry."
        )
    return (job or ModelJob()).reader(run)


def _file(run: Run, saved: Path | None) -> Path:
    """A public file that was copied here gets its saved name only when a run starts."""
    for path in (saved, run.saved_folder / f"{run.key}.h5"):
        if path and path.exists():
            return path
    if found := run.file if saved and run.file.exists() else find_saved(run):
        return found
    raise InputError(f"the saved work for {run.file} is gone. Run again.")
