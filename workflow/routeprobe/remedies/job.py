"""The job that asks a model for its prompt remedies."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from routeprobe.asking.responder import Failure, Request
from routeprobe.core import layout
from routeprobe.core.errors import counted
from routeprobe.core.files import read_text, write_text
from routeprobe.data.records import Dataset
from routeprobe.extract.tasks import Measure
from routeprobe.remedies.model_remedies import ModelRemedies
from routeprobe.store.runs import Run
from routeprobe.trials.enlarging import enlarging_options
from routeprobe.trials.job import Answered, responder_for
from routeprobe.trials.requests import ENLARGEMENT


class AskRemedies(Measure):
    """Ask a model what is left of its prompt remedies. A request that fails is not made again before the next run."""

    answered: Answered

    def run(self, target: Path) -> None:
        run = self.answered.runs[0]
        remedies = opened(self.answered, Dataset.model_validate_json((self.output / layout.CLAIMS).read_bytes()))
        responder = responder_for(run, remedies.revision, None)
        asked: set[Request] = set()
        reasons: Counter[str] = Counter()
        while left := [request for request in remedies.left() if request not in asked]:
            given = remedies.replies.ask(responder, left, f"{run.model} remedies")
            reasons.update(one.reason for one in given if isinstance(one, Failure))
            asked.update(left)
        if remedies.lacks_enlarging:
            write_text(remedies.enlarging, json.dumps(_enlarging(run)))
        for reason, count in reasons.most_common(3):
            print(f"routeprobe: {run.model}: left out of the remedies, as {reason}: {counted(count, 'request')}.")

    @property
    def model_runs(self) -> list[Run]:
        """The runs that size the job: one for each format."""
        return self.answered.runs


def opened(answered: Answered, dataset: Dataset) -> ModelRemedies:
    """Return the prompt remedies of the model that made these runs."""
    run = answered.runs[0]
    return ModelRemedies(run.settings, run.model, answered.templates, dataset, answered.files())


def _enlarging(run: Run) -> dict[str, Any]:
    from routeprobe.extract.checked_run import open_encoder
    from routeprobe.model.loading.checkpoints import open_checkpoint

    folder = Path(json.loads(read_text(Path(run.settings.output, run.fetched)))["folder"])
    encoder = open_encoder(run, open_checkpoint(run.model, run.entry, folder), run.images)
    return run.entry.image | enlarging_options(encoder.image_option, ENLARGEMENT)
