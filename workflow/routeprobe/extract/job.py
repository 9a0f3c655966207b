"""Measure a model's runs, or shards of them, with one loading of its weights, and save one HDF5 file for each."""

from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from transformers import PreTrainedModel

from routeprobe.core.errors import InputError
from routeprobe.core.locks import in_turn
from routeprobe.core.task import import_named
from routeprobe.extract.checked_run import CheckedRun, before_follow_up
from routeprobe.extract.description import described
from routeprobe.extract.extraction import extract, gather_image_states, measure_missing
from routeprobe.extract.follow_up import add_follow_ups, follow_up_rows
from routeprobe.model.loading.checkpoints import Checkpoint
from routeprobe.model.loading.load import Placement, load_model
from routeprobe.model.reader import Reader
from routeprobe.store.activations import (
    as_attributes,
    write_activations,
)
from routeprobe.store.image_states import IMAGE_STATES
from routeprobe.store.runs import Run, planned_dataset
from routeprobe.store.saved_work import find_saved
from routeprobe.store.shards import Unfinished, shard_of_rows


class ModelJob:
    """Runs of one checkpoint. Its weights are loaded when the first claim needs them, and then kept."""

    def __init__(self) -> None:
        self._model: PreTrainedModel | None = None

    def measure(self, run: Run, place: str) -> None:
        """Save the run's finished file. `place` says in the log which of the job's runs it is."""
        _make_file(CheckedRun(run, place, self._loaded))

    def measure_shards(self, run: Run, place: str, shards: Sequence[int], count: int) -> None:
        """Save all that the model gives for the rows in these of the run's `count` shards."""
        _measure_shards(CheckedRun(run, place, self._loaded), shards, count)

    def join(self, run: Run, place: str, found: Sequence[Unfinished]) -> None:
        """Save the run's finished file from one of these, whose shards have all finished."""
        gone = InputError(f"a part of the saved work for {run.file} is gone. Run again.")

        def in_place_of_loading(*_: object) -> NoReturn:
            for unfinished in found:
                unfinished.reopen()
            raise gone

        count = len(run.claims(planned_dataset(run)[0]))
        if (whole := next((one for one in found if len(one.finished_rows()) == count), None)) is None:
            raise gone
        _make_file(CheckedRun(run, place, in_place_of_loading, whole.begun))

    def reader(self, run: Run) -> tuple[Reader, Placement]:
        """The model as this run has it, for further prompts."""
        work = CheckedRun(run, "", self._loaded)
        return work.new_reader(), work.placement

    def _loaded(self, name: str, checkpoint: Checkpoint, placement: Placement) -> PreTrainedModel:
        if self._model is None:
            self._model = load_model(name, checkpoint, placement)
        return self._model


def _make_file(work: CheckedRun) -> None:
    run, finished = work.run, work.run.saved_folder / f"{work.run.key}.h5"
    if work.why_not_made:
        _leave_out(work, finished)
    elif run.intervention:
        _intervene(work, run.intervention, finished)
    elif not run.follows_up:
        extract(work, finished)
    else:
        # The follow-ups are added to a copy of the file without them, so turning them on extracts nothing again.
        scratch = finished.with_stem(f"{run.key}-before-follow-up")
        if (source := find_saved(run.model_copy(update={"planned": before_follow_up(run.planned)}))) is None:
            extract(work, scratch)
        add_follow_ups(work, source or scratch, finished)
        scratch.unlink(missing_ok=True)
    work.unfinished.remove()


def _measure_shards(work: CheckedRun, shards: Sequence[int], count: int) -> None:
    run, unfinished = work.run, work.unfinished
    rows = [row for row, shard in enumerate(shard_of_rows(work.prompts, count)) if shard in shards]
    # Only the orphan of a head process that died can hold the lease of this very shard.
    with in_turn(unfinished.folder / f"lease-{shards[0]}-{count}", "Another job has this shard. Waiting for it."):
        known, needed = measure_missing(work, rows)
        if run.keeps_image_states(work.dataset):
            gather_image_states(work, known, rows, bool(needed) or IMAGE_STATES in work.parts)
        if run.follows_up:
            follow_up_rows(work, known, rows)
        unfinished.finish(rows, work.image_states.by_image)


def _leave_out(work: CheckedRun, path: Path) -> None:
    rows = described(work.run, work.dataset, work.prompts, work.texts)
    attributes = work.attributes(work.parts) | {"not_made": work.why_not_made}
    write_activations(path, len(work.prompts), rows, attributes, evidence=[])
    print(f"routeprobe: {work.title}: {work.why_not_made}", flush=True)


def _intervene(work: CheckedRun, intervention: str, path: Path) -> None:
    # Its rows may rest on one search, so it is resumed only under the versions that began it.
    batches = work.batches(work.parts, work.setup)
    trials, done = import_named(intervention)().trials(work.run, work.shown), len(batches.rows())
    if done < len(work.prompts):
        work.save(batches, trials.run(work.reader, work.placement, batches), len(work.prompts), done)
    concluded = as_attributes(trials.attributes | dict(trials.conclusions(batches)))
    work.write(path, batches, work.attributes(work.parts) | concluded)
    batches.remove()
