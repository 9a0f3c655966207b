"""The jobs around a model. They import torch only once they have work for it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from routeprobe.config.checkpoint import is_hub_name
from routeprobe.config.models import ModelSettings
from routeprobe.core.errors import InputError
from routeprobe.core.files import link_or_copy, write_text
from routeprobe.core.locks import in_turn
from routeprobe.core.task import Task
from routeprobe.store.keyed import name_content
from routeprobe.store.runs import Run, planned_dataset
from routeprobe.store.saved_work import find_saved
from routeprobe.store.shards import Unfinished

if TYPE_CHECKING:
    from routeprobe.extract.job import ModelJob

UNTRIED = "untried"
"""In the note of weights whose files were checked, but which Transformers has not tried to load."""


class Fetch(Task):
    """Download and check a model on the submitting host, and note where it is."""

    name: str
    model: ModelSettings
    is_for_gpu: bool = True
    """Whether a GPU job may follow. A job on the CPU loses nothing by being the first to try the weights."""

    def run(self, target: Path) -> None:
        from routeprobe.model.loading.plain import Doubt, PlainCheckpoint

        if not self.is_for_gpu and (folder := Path(self.model.checkpoint)).is_dir():
            with suppress(Doubt):
                PlainCheckpoint(self.name, self.model, folder)
                write_text(target, json.dumps({"folder": str(folder), "revision": None, UNTRIED: "yes"}))
                return
        from routeprobe.model.loading.checkpoints import fetch_weights

        folder = fetch_weights(self.name, self.model)
        revision = folder.name if is_hub_name(self.model.checkpoint) else None
        write_text(target, json.dumps({"folder": str(folder), "revision": revision}))


class Measure(Task):
    """Load a model once, and save a file for each of these runs that has none."""

    runs: list[Run]

    def run(self, target: Path) -> None:
        self.measured()

    @property
    def model_runs(self) -> list[Run]:
        """The runs that decide what the job needs of a machine."""
        return self.runs

    def measured(self) -> "ModelJob | None":
        """Save the runs' files. Return the job with its loaded model, if there was a run."""
        if not self.runs:
            return None
        from routeprobe.extract.job import ModelJob

        # Sets that wrong answers choose need those answers, also where no one asked for their file.
        job, runs = ModelJob(), {one.path: one for run in self.runs for one in (run.chosen_by, run) if one}.values()
        for number, run in enumerate(runs, start=1):
            self._measure(job, run, f"{number} of {len(runs)}")
        return job

    def _measure(self, job: "ModelJob", run: Run, place: str) -> None:
        with _writing(run):
            if find_saved(run) is None:
                job.measure(run, place)


class Share(BaseModel):
    """What one shard's job has to do for one run."""

    shards: list[int] | None
    """The job's own shard, and any that the plan takes to be done, which it makes sure of. None for the whole file."""
    prompts: int | None
    """How many the plan expects the model to read. None where it can't tell, as before a download."""


class MeasureShard(Measure):
    """Load a model once, and save the batches of one shard of each of these runs."""

    number: int
    count: int
    shares: dict[str, Share]
    """By the run's path."""

    @property
    def name(self) -> str:
        """Which shard it is, in words."""
        return f"shard {self.number + 1} of {self.count}"

    @property
    def prompts(self) -> int | None:
        """How many the model is expected to read, if that is known."""
        counts = [self.shares[run.path].prompts for run in self.runs]
        return None if None in counts else sum(filter(None, counts))

    def _measure(self, job: "ModelJob", run: Run, place: str) -> None:
        if run.path not in self.shares or (shards := self.shares[run.path].shards) is None:
            super()._measure(job, run, place)
        elif find_saved(run) is None:
            job.measure_shards(run, f"{place}, {self.name}", shards, self.count)


class JoinShards(Measure):
    """Save the file of each of these runs from what its shards have saved, with no GPU and no weights."""

    @property
    def model_runs(self) -> list[Run]:
        """None, as it loads no model."""
        return []

    def _measure(self, job: "ModelJob", run: Run, place: str) -> None:
        with _writing(run):
            found = Unfinished.find(run, planned_dataset(run)[1])
            if find_saved(run) is None:
                job.join(run, place, found)
            for unfinished in found:
                unfinished.remove()


@contextmanager
def _writing(run: Run) -> Iterator[None]:
    # Another job on this condition may be the orphan of a head process that died.
    with in_turn(run.saved_folder / "lease", f"Another job is writing {run.file}. Waiting for it."):
        # Those of batches go with their folder, in which a variant's shards may be at work.
        for leftover in run.saved_folder.glob("*.part"):
            leftover.unlink()
        yield


class Link(Task):
    """Give a run's saved file its public name."""

    of: Run
    saved: Path | None = None
    """The file, where the plan has found it."""

    def run(self, target: Path) -> None:
        fresh = self.of.saved_folder / f"{self.of.key}.h5"
        if (finished := self.saved or (fresh if fresh.exists() else find_saved(self.of))) is None:
            raise InputError(f"the saved work for {target} is gone. Run again.")
        link_or_copy(finished, target)
        name_content(self.output, target, self.of.key)
