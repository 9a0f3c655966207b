"""The jobs around a model. They import torch only once they have work for it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from routeprobe.config.checkpoint import is_hub_name
from routeprobe.config.settings import ModelSettings
from routeprobe.core.errors import InputError
from routeprobe.core.files import link_or_copy, write_text
from routeprobe.core.locks import acquired_within, lease
from routeprobe.core.task import Task
from routeprobe.store.keyed import name_content
from routeprobe.store.runs import Run
from routeprobe.store.saved_work import find_saved


class Fetch(Task):
    """Download and check a model on the submitting host, and note where it is."""

    name: str
    model: ModelSettings

    def run(self, target: Path) -> None:
        from routeprobe.model.loading.checkpoints import fetch_weights

        folder = fetch_weights(self.name, self.model)
        revision = folder.name if is_hub_name(self.model.checkpoint) else None
        write_text(target, json.dumps({"folder": str(folder), "revision": revision}))


class Measure(Task):
    """Give one run's file its public name, after measuring the runs that were handed to this job."""

    own: Run
    to_measure: list[Run] = []
    saved: Path | None = None
    """The finished file, where the plan has found it."""

    def run(self, target: Path) -> None:
        if self.to_measure:
            from routeprobe.extract.job import ModelJob

            job = ModelJob()
            for number, run in enumerate(self.to_measure, start=1):
                with _exclusive(run):
                    if find_saved(run) is None:
                        job.measure(run, f"{number} of {len(self.to_measure)}")
        fresh = self.own.saved_folder / f"{self.own.key}.h5"
        if (finished := self.saved or (fresh if fresh.exists() else find_saved(self.own))) is None:
            raise InputError(f"the saved work for {target} is gone. Run again.")
        link_or_copy(finished, target)
        name_content(self.output, target, self.own.key)


@contextmanager
def _exclusive(run: Run) -> Iterator[None]:
    """Wait for any other job on this condition, such as the orphan of a head process that died."""
    lock = lease(run.saved_folder / "lease")
    if not acquired_within(lock, 0):
        print(f"another job is writing {run.file}; waiting for it", flush=True)
        lock.acquire()
    try:
        for leftover in run.saved_folder.rglob("*.part"):
            leftover.unlink()
        yield
    finally:
        lock.release()
