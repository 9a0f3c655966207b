"""The steps up to the HDF5 files: downloads, the data, and the model jobs."""

from collections.abc import Iterator
from pathlib import Path

from routeprobe.config.checkpoint import is_hub_name
from routeprobe.config.conditions import Role
from routeprobe.config.settings import Settings
from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.core.files import digest
from routeprobe.data.prepare import Prepare
from routeprobe.data.records import Dataset
from routeprobe.data.sources.download import Download
from routeprobe.data.sources.named import download_path, source_path
from routeprobe.extract.tasks import Fetch, Measure
from routeprobe.plan.model_runs import ModelRuns, PlannedRun, fetched_note, has_weights
from routeprobe.plan.steps import Request, Step
from routeprobe.store.activations import open_activations
from routeprobe.store.runs import Run

_ONLY_LINKS = {"gpu": 0, "threads": 1, "model_jobs": 0, "mem_mb": 2000, "minutes": 15}


def data_steps(settings: Settings, dataset: Dataset | None) -> Iterator[Step]:
    output, downloads = Path(settings.output), list(filter(None, [download_path(settings.dataset)]))
    if downloads:
        yield Step(Download(output=output, source=settings.dataset.source, url=settings.dataset.url), downloads)
    task = Prepare(output=output, settings=settings)
    is_due = dataset is None or not task.is_done(dataset)
    yield Step(task, [layout.CLAIMS, layout.TABLE_ONLY], waits_for=downloads, is_due=is_due)


def fetch_steps(runs: ModelRuns) -> Iterator[Step]:
    for run in {planned.run.fetched: planned.run for planned in runs.distinct}.values():
        model = run.entry
        if is_hub_name(model.checkpoint) and (revision := _revision_in_use(run, runs)):
            model = model.model_copy(update={"revision": revision})
        task = Fetch(output=Path(run.settings.output), name=run.model, model=model)
        yield Step(task, [run.fetched], is_due=not (fetched_note(run) and has_weights(run)))


def _revision_in_use(run: Run, runs: ModelRuns) -> str | None:
    """A hub model is fetched at one commit for each output folder, whatever the hub has moved on to."""
    if revision := fetched_note(run).get("revision"):
        return revision
    for other in runs.distinct:
        if other.is_current and _checkpoint(other.run) == _checkpoint(run):
            with open_activations(other.run.file) as file:
                return str(file.attrs["revision"])
    return None


def measure_steps(runs: ModelRuns, dataset: Dataset | None, request: Request) -> Iterator[Step]:
    """Every file has a job. The first of a bundle loads the model and measures for all; the others only link."""
    for bundle in _bundles(runs.missing, request):
        first, gpus = bundle[0], 1 if bundle[0].entry.gpus is None else bundle[0].entry.gpus
        _require_inputs(first, dataset)
        resources = {"gpu": gpus, "threads": 8, "model_jobs": 1, "mem_mb": 32_000 * max(1, gpus)}
        resources["minutes"] = 60 * max(1, gpus) * min(len(bundle), 3)
        task = Measure(output=Path(first.settings.output), own=first, to_measure=bundle)
        needed = [layout.CLAIMS, *dict.fromkeys(run.fetched for run in bundle)]
        yield Step(task, [first.path], waits_for=needed, is_due=True, resources=resources)
        for run in bundle[1:]:
            task = Measure(output=task.output, own=run)
            yield Step(task, [run.path], waits_for=[first.path], is_due=True, resources=_ONLY_LINKS)
    for planned in runs.distinct:
        if planned.saved:
            run, output = planned.run, Path(planned.run.settings.output)
            # Its origins are named where they can be made again, so that the graph shows them and --forceall works.
            origins = [layout.CLAIMS] * bool(dataset) + [run.fetched] * has_weights(run)
            present = [path for path in origins if (output / path).exists()]
            task = Measure(output=output, own=run, saved=planned.saved)
            yield Step(task, [run.path], waits_for=present, is_due=not planned.is_current, resources=_ONLY_LINKS)


def _bundles(missing: list[PlannedRun], request: Request) -> Iterator[list[Run]]:
    together: dict[str, list[Run]] = {}
    for planned in missing:
        run = planned.run
        is_unwanted = request.is_paper_only and run.condition.role is Role.SETS
        is_unwanted |= bool(request.only_files) and run.path not in request.only_files
        loaded = run.entry.model_dump(include={"dtype", "gpus", "adapter"})
        together.setdefault(digest([_checkpoint(run), loaded, bool(run.intervention), is_unwanted]), []).append(run)
    for runs in together.values():
        count = min(runs[0].settings.extraction.jobs_per_model, len(runs))
        yield from (runs[start::count] for start in range(count))


def _checkpoint(run: Run) -> list[str | None]:
    return [run.model, run.entry.checkpoint, run.entry.revision]


def _require_inputs(run: Run, dataset: Dataset | None) -> None:
    need = f"It is needed because {run.file} is missing or was made under other settings."
    checkpoint, adapter = run.entry.checkpoint, run.entry.adapter
    if dataset is None and download_path(run.settings.dataset) is None:
        raise InputError(f"dataset.path: {source_path(run.settings)} does not exist. {need}")
    if not Path(checkpoint).is_dir() and not is_hub_name(checkpoint):
        raise InputError(
            f"model_registry.{run.model}.checkpoint: {checkpoint} is neither a folder nor a hub name. {need}"
        )
    if adapter and not Path(adapter).is_dir():
        raise InputError(f"model_registry.{run.model}.adapter: {adapter} is not a folder. {need}")
