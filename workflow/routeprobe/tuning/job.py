"""The job that tunes one model on one format, and gives the adapter its public name."""

import shutil
from pathlib import Path

from routeprobe.config.conditions import Condition
from routeprobe.core import layout
from routeprobe.core.locks import in_turn
from routeprobe.data.records import Dataset
from routeprobe.extract.tasks import Measure
from routeprobe.store.runs import Run
from routeprobe.trials.job import Answered, reader_for
from routeprobe.tuning.tuning import Tuning

_RUNS_WORTH = 3


class Tune(Measure):
    """Train and choose an adapter if none is saved, and ask it the held-out rows that are left."""

    answered: Answered
    condition: Condition

    def open(self, dataset: Dataset) -> Tuning:
        """The tuning. The untuned model's runs must have been made."""
        run, answered = self.answered.runs[0], self.answered
        return Tuning(run.settings, run.model, self.condition, answered.templates, dataset, answered.files())

    def run(self, target: Path) -> None:
        tuning = self.open(Dataset.model_validate_json((self.output / layout.CLAIMS).read_bytes()))
        with in_turn(tuning.folder.parent / "lease", f"Another job is writing {tuning.public}. Waiting for it."):
            if not tuning.why_not_made and (tuning.note is None or tuning.left()):
                from routeprobe.tuning.tuner import Tuner

                for leftover in tuning.folder.glob(".*.part"):
                    leftover.unlink()
                Tuner(tuning, *reader_for(self.model_runs[0], tuning.untuned.revision)).run()
            if why := tuning.why_not_made:
                print(f"routeprobe: {tuning.model} was not tuned on {self.condition.name}, as {why}.", flush=True)
            elif not tuning.is_published:
                _publish(tuning.saved, tuning.public)

    @property
    def model_runs(self) -> list[Run]:
        """The run on the format, as often as gets the job the longest time limit."""
        [run] = (one for one in self.answered.runs if one.condition.name == self.condition.name)
        return [run] * _RUNS_WORTH


def _publish(saved: Path, public: Path) -> None:
    """A kill leaves the public folder whole or absent."""
    new, old = saved.with_name("public"), saved.with_name("replaced")
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)
    shutil.copytree(saved, new)
    if public.exists():
        public.rename(old)
    new.rename(public)
    shutil.rmtree(old, ignore_errors=True)
