"""`routeprobe clean`: free the disk that results of earlier settings take."""

from collections.abc import Iterator
from pathlib import Path

from routeprobe.config.settings import MAIN, Settings
from routeprobe.config.tuned import adapter_folder, note_in
from routeprobe.core import layout
from routeprobe.core.errors import counted
from routeprobe.core.files import remove_with_folders
from routeprobe.data.prepare import prepared_dataset
from routeprobe.plan.output_folder import lock_output
from routeprobe.plan.planner import Plan
from routeprobe.plan.tuning_steps import tuning_tasks
from routeprobe.tuning.tuning import saved_tunings


def clean_output(settings: Settings, with_model_work: bool) -> None:
    """Remove the stored files that these settings do not use, and print how much that freed."""
    lock = lock_output(Path(settings.output))
    try:
        plan = Plan(settings)
        unused = list(_unused_fits(plan))
        if with_model_work:
            unused += [*_unused_model_work(plan), *_unused_tunings(plan)]
        freed = 0
        for path in unused:
            status = path.stat()
            freed += status.st_size if status.st_nlink == 1 else 0
            remove_with_folders(path, plan.output)
    finally:
        lock.release()
    print(f"Removed {counted(len(unused), 'file')} from {plan.output}, which freed {freed / 1e6:,.1f} MB.")
    if not with_model_work:
        print("Earlier activations and adapters were kept, as they cost GPU time. --model-work removes those too.")


def _files(folder: Path) -> Iterator[Path]:
    return (path for path in folder.rglob("*") if path.is_file())


def _unused_fits(plan: Plan) -> Iterator[Path]:
    used = {plan.output / name for name in plan.steps}
    records = {plan.output / layout.CONTENT_KEYS, plan.output / layout.MANIFESTS}
    yield from (path for path in _files(plan.output / layout.STORE) if path not in used and path.parent not in records)
    yield from _files(plan.output / layout.IMAGE_FEATURES)
    yield from (plan.output / "probes").rglob("*.npz")  # The first release's.


def _unused_model_work(plan: Plan) -> Iterator[Path]:
    """The files of runs that the settings do not name, and the earlier versions of those that they do."""
    runs = plan.runs.distinct
    used = {planned.saved for planned in runs} | {planned.run.file for planned in runs}
    unfinished = {planned.run.saved_folder for planned in plan.runs.missing}
    for folder in ("activations", "interventions"):
        for path in _files(plan.output / folder):
            is_ours = path.suffix == ".h5" or ".saved" in path.parts
            if is_ours and path not in used and unfinished.isdisjoint(path.parents[1:]):
                yield path


def _unused_tunings(plan: Plan) -> Iterator[Path]:
    """The files of earlier tunings. A public adapter stays whatever the settings are, as others may load it."""
    any_adapter = layout.ADAPTER.format(model="*", format="*")
    folders = list(plan.output.glob(any_adapter))
    used = {saved_tunings(folder) / note.key for folder in folders if (note := note_in(folder))}
    settings, dataset = plan.studies[MAIN].settings, plan.dataset or prepared_dataset(plan.output)
    # Even where tuning is off, since a target may have begun one that is not yet published.
    for task in tuning_tasks(settings, plan.runs.by_variant[MAIN]) if folders else ():
        public = adapter_folder(settings, task.answered.runs[0].model, task.condition.name)
        used.add(task.open(dataset).folder if dataset and all(task.answered.saved) else saved_tunings(public))
    for tunings in plan.output.glob(str(saved_tunings(Path(any_adapter)))):
        yield from (path for path in _files(tunings) if used.isdisjoint(path.parents))
