"""The job that asks a model for its free responses under the repairs that its searches chose."""

from functools import partial
from pathlib import Path

from routeprobe.core import layout
from routeprobe.data.records import Dataset
from routeprobe.data.sets.asking import set_answers
from routeprobe.extract.tasks import Measure
from routeprobe.repair.carried import ModelRepairs
from routeprobe.store.runs import Run
from routeprobe.trials.job import Answered, reader_for


class AskRepaired(Measure):
    """Ask a model what is left of its held-out claims or questions under its repairs."""

    answered: Answered
    searched: Answered

    def run(self, target: Path) -> None:
        run = self.answered.runs[0]
        repairs = self.open(Dataset.model_validate_json((self.output / layout.CLAIMS).read_bytes()))
        if left := repairs.left():
            from routeprobe.repair.responder import RepairedResponder

            load, settings = partial(reader_for, run, repairs.revision), run.settings
            responder = RepairedResponder(load, settings.generation, repairs.deployed, set_answers(settings))
            repairs.replies.ask(responder, left, f"{run.model} under its repairs")

    def open(self, dataset: Dataset) -> ModelRepairs:
        """Return the model's repairs. Every run must have been made."""
        run, answered = self.answered.runs[0], self.answered
        return ModelRepairs(
            run.settings, run.model, answered.templates, dataset, answered.files(), self.searched.files()
        )

    @property
    def model_runs(self) -> list[Run]:
        """The runs that size the job: one for each format."""
        return self.answered.runs
