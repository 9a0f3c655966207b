"""`routeprobe clean`: free the disk that results of earlier settings take."""

from collections.abc import Iterator
from pathlib import Path

from routeprobe.config.settings import Settings
from routeprobe.core import layout
from routeprobe.core.errors import counted
from routeprobe.core.files import remove_with_folders
from routeprobe.plan.output_folder import lock_output
from routeprobe.plan.planner import Plan


def clean_output(settings: Settings, with_model_work: bool) -> None:
    """Remove the stored files that these settings do not use, and print how much that freed."""
    lock = lock_output(Path(settings.output))
    try:
        plan = Plan(settings)
        unused = [*_unused_fits(plan), *(_unused_model_work(plan) if with_model_work else [])]
        freed = 0
        for path in unused:
            status = path.stat()
            freed += status.st_size if status.st_nlink == 1 else 0
            remove_with_folders(path, plan.output)
    finally:
        lock.release()
    print(f"Removed {counted(len(unused), 'file')} from {plan.output}, which freed {freed / 1e6:,.1f} MB.")
    if not with_model_work:
        print("Activations of earlier settings were kept, as they cost GPU time. --model-work removes those too.")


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
