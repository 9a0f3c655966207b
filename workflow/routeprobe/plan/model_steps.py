"""The steps up to the HDF5 files: downloads, the data, and the model jobs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from routeprobe.config.checkpoint import is_hub_name
from routeprobe.config.settings import Settings
from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.core.files import digest
from routeprobe.data.prepare import Prepare
from routeprobe.data.records import Dataset
from routeprobe.data.sources.download import Download
from routeprobe.data.sources.named import download_path, source_path
from routeprobe.extract.tasks import UNTRIED, Fetch, JoinShards, Link, Measure
from routeprobe.plan.gpus import may_use_gpu
from routeprobe.plan.model_runs import ModelRuns, PlannedRun, fetched_note, has_weights
from routeprobe.plan.shards import shard_tasks
from routeprobe.plan.steps import Step
from routeprobe.served.answers import Ask
from routeprobe.store.activations import open_activations
from routeprobe.store.runs import Run

_BUNDLE_DIGITS = 8


def data_steps(settings: Settings, dataset: Dataset | None) -> Iterator[Step]:
    """Yield the dataset's download, if it has one, and the step that writes the claims and their images."""
    output, downloads = Path(settings.output), list(filter(None, [download_path(settings.dataset)]))
    if downloads:
        yield Step(Download(output=output, source=settings.dataset.source, url=settings.dataset.url), downloads)
    task = Prepare(output=output, settings=settings)
    is_due = dataset is None or not task.is_done(dataset)
    yield Step(task, [layout.CLAIMS, layout.TABLE_ONLY], downloads, is_due=is_due)


def fetch_steps(runs: ModelRuns) -> Iterator[Step]:
    """Yield a step that fetches and checks each checkpoint."""
    for_gpus = {planned.run.fetched for planned in runs.distinct if may_use_gpu(planned.run)}
    for run in {planned.run.fetched: planned.run for planned in runs.distinct}.values():
        if (model := run.entry).is_served:
            continue
        if is_hub_name(model.checkpoint) and (revision := _revision_in_use(run, runs)):
            model = model.model_copy(update={"revision": revision})
        is_for_gpu, note = run.fetched in for_gpus, fetched_note(run)
        task = Fetch(output=Path(run.settings.output), name=run.model, model=model, is_for_gpu=is_for_gpu)
        yield Step(task, [run.fetched], is_due=not (note and has_weights(run)) or (is_for_gpu and UNTRIED in note))


def _revision_in_use(run: Run, runs: ModelRuns) -> str | None:
    """The commit of a hub model that this output folder already uses, whatever the hub has moved on to."""
    if revision := fetched_note(run).get("revision"):
        return revision
    for other in runs.distinct:
        if other.is_current and _checkpoint(other.run) == _checkpoint(run):
            with open_activations(other.run.file) as file:
                return str(file.attrs["revision"])
    return None


def measure_steps(runs: ModelRuns, dataset: Dataset | None, has_gpu_nodes: bool) -> Iterator[Step]:
    """Yield the steps of each bundle of runs that share a loading of the model, and one that links each run's file."""
    for bundle in _bundles(runs):
        first, missing = bundle[0].run, [planned.run for planned in bundle if planned.saved is None]
        weights = [] if first.entry.is_served else dict.fromkeys(p.run.fetched for p in bundle)
        output, origins = Path(first.settings.output), [layout.CLAIMS, *weights]
        if missing:
            _require_inputs(first, dataset)
            origins += dict.fromkeys(run.chosen_by.path for run in missing if run.chosen_by and run.intervention)
        else:
            # Saved work names those of its origins that are here, so that the graph shows them and --forceall works.
            can_be_made = {layout.CLAIMS: dataset is not None} | {p.run.fetched: has_weights(p.run) for p in bundle}
            origins = [path for path in origins if can_be_made[path] and (output / path).exists()]
        pattern = layout.INTERVENED if first.intervention else layout.EXTRACTED
        if first.entry.is_served:
            pattern = layout.ASKED
        elif has_gpu_nodes and (first.entry.gpus == 0 or not missing):
            pattern = layout.RAN_ON_CPU
        names = {"model": first.model, "bundle": first.key[:_BUNDLE_DIGITS]}
        marker = pattern.format(**names)
        # Sets that wrong answers choose can't be run before all those answers are known.
        paths = {run.path for run in missing}
        later = {run.path: run.chosen_by.path for run in missing if run.chosen_by and run.chosen_by.path in paths}
        split = [run for run in missing if run.path not in later]
        if (shards := shard_tasks(split, dataset)) is not None:
            markers = [f"{marker}-{shard.number + 1}of{shard.count}" for shard in shards]
            for shard, own in zip(shards, markers, strict=True):
                yield Step(shard, [own], origins, is_due=True)
            joined = layout.JOINED.format(**names)
            yield Step(JoinShards(output=output, runs=split), [joined], [*origins, *markers], is_due=True)
            yield from (_link_step(planned, joined) for planned in bundle if planned.run.path not in later)
            bundle = [planned for planned in bundle if planned.run.path in later]
            missing, origins = [planned.run for planned in bundle], [*origins, *dict.fromkeys(later.values())]
        if bundle:
            job = Ask if first.entry.is_served else Measure
            yield Step(job(output=output, runs=missing), [marker], origins, is_due=bool(missing))
            yield from (_link_step(planned, marker) for planned in bundle)


def _link_step(planned: PlannedRun, marker: str) -> Step:
    task = Link(output=Path(planned.run.settings.output), of=planned.run, saved=planned.saved)
    return Step(task, [planned.run.path], [marker], is_due=not planned.is_current)


def _bundles(runs: ModelRuns) -> Iterable[list[PlannedRun]]:
    """The runs that are measured together, or have been. Their keys start alike, so later plans draw the same graph."""
    alike: dict[str, list[Run]] = defaultdict(list)
    for run in (planned.run for planned in runs.missing):
        loaded = run.entry.model_dump(include={"dtype", "gpus", "adapter", "endpoint"})
        alike[digest([_checkpoint(run), loaded, bool(run.intervention)])].append(run)
    for shared in alike.values():
        # Jobs take whole interventions, whose rows may rest on one search. Extractions are split into shards.
        count = shared[0].settings.extraction.jobs_per_model if shared[0].intervention else 1
        for place, run in enumerate(shared):
            run.key = shared[place % count].key[:_BUNDLE_DIGITS] + run.key[_BUNDLE_DIGITS:]
    bundles = defaultdict(list)
    for planned in runs.distinct:
        bundles[planned.run.model, planned.run.key[:_BUNDLE_DIGITS]].append(planned)
    return bundles.values()


def _checkpoint(run: Run) -> list[str | None]:
    return [run.model, run.entry.checkpoint, run.entry.revision]


def _require_inputs(run: Run, dataset: Dataset | None) -> None:
    need = f"It is needed because {run.file} is missing or was made under other settings."
    checkpoint, adapter = run.entry.checkpoint, run.entry.adapter
    if dataset is None and download_path(run.settings.dataset) is None:
        raise InputError(f"dataset.path: {source_path(run.settings)} does not exist. {need}")
    if not (run.entry.is_served or Path(checkpoint).is_dir() or is_hub_name(checkpoint)):
        raise InputError(
            f"model_registry.{run.model}.checkpoint: {checkpoint} is neither a folder nor a hub name. {need}"
        )
    if adapter and not Path(adapter).is_dir():
        raise InputError(f"model_registry.{run.model}.adapter: {adapter} is not a folder. {need}")
