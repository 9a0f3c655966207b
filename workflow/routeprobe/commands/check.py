"""`routeprobe check`: everything that would fail later, then what will run. Only an untested family is loaded."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from routeprobe.commands.estimates import Workload, estimates, remedy_estimates, trial_estimates
from routeprobe.commands.served import served_lines
from routeprobe.commands.summary import summarize
from routeprobe.config.checkpoint import is_hub_name
from routeprobe.config.models import ModelSettings
from routeprobe.config.parse import with_variants
from routeprobe.config.settings import Settings
from routeprobe.core.errors import InputError, raise_if_any
from routeprobe.data.dataset import load_source
from routeprobe.data.records import Dataset
from routeprobe.plan.command_line import find_profile, profile_resources
from routeprobe.plan.planner import Plan
from routeprobe.plan.slurm import require_submittable
from routeprobe.store.runs import Run

_STAND_IN = "largest.png"


def check_study(settings: Settings, profile: str | None) -> Plan:
    """The study's plan, once it has been checked and described. All that would fail is raised as one message."""
    problems: list[str] = []
    workloads: dict[str, Workload] = {}
    plan, notes = None, []
    with _noting(problems):
        plan = Plan(settings)
    missing = [planned.run for planned in plan.runs.missing] if plan else []
    named = [(run.model, run.entry) for run in missing]
    if plan is None:
        named = [(name, one.model_registry[name]) for one in with_variants(settings).values() for name in one.models]
    local = {(name, entry.model_dump_json()): (name, entry) for name, entry in named if not entry.is_served}
    models = list(local.values())
    with tempfile.TemporaryDirectory() as scratch:
        if plan and plan.dataset and missing:
            _stage_images(settings, Path(scratch), problems)
        dataset = plan.dataset if plan and not problems else None
        for name, entry in models:
            with _noting(problems):
                runs = [run for run in missing if (run.model, run.entry) == (name, entry)]
                workloads |= _check_model(name, entry, runs, dataset, Path(scratch))
                notes += _compare_fast_paths(name, entry, settings)
    with _noting(problems):
        _check_profile(profile)
    raise_if_any("the study would fail", problems)
    assert plan is not None
    for note in notes:
        print(note)
    print(
        "No problems found in the settings, data or models."
        if not (plan.dataset and plan.dataset.notes)
        else "Nothing would make the study fail, but read the notes below."
    )
    most_trials = list(plan.trials.most_requests())
    costs = [*estimates(plan, workloads), *trial_estimates(plan, most_trials), *served_lines(plan, most_trials)]
    costs += remedy_estimates(plan)
    print(*summarize(plan), *_gpu_notes(settings, models), *costs, sep="\n")
    return plan


@contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        problems.append(str(error))


def _check_profile(name: str | None) -> None:
    folder = Path(find_profile(name or "slurm-a100"))
    if name or (folder / "config.yaml").exists():
        require_submittable(profile_resources(folder / "config.yaml"))


def _stage_images(settings: Settings, folder: Path, problems: list[str]) -> None:
    """Decode the user's images. Drawing every chart would take minutes, so the largest stands for all of them."""
    _, images = load_source(settings)
    for name in images.makers.keys() - images.cell_counts.keys():
        with _noting(problems):
            (folder / name).write_bytes(images.makers[name]())
    if images.cell_counts:
        (folder / _STAND_IN).write_bytes(images.makers[max(images.cell_counts, key=images.cell_counts.__getitem__)]())


def _check_model(
    name: str, entry: ModelSettings, runs: list[Run], dataset: Dataset | None, images: Path
) -> dict[str, Workload]:
    from transformers.utils.logging import disable_progress_bar, set_verbosity_error

    from routeprobe.extract.job import checked_lengths, open_encoder
    from routeprobe.model.loading.checkpoints import locate, open_checkpoint, outline, quantised_bytes
    from routeprobe.model.loading.weights import require_sound_weights

    disable_progress_bar()
    set_verbosity_error()
    checkpoint = open_checkpoint(name, entry, locate(name, entry))
    if not is_hub_name(entry.checkpoint):
        require_sound_weights(name, checkpoint.folder, checkpoint.config, checkpoint.adapter)
    width, parameters = checkpoint.config.get_text_config().hidden_size, outline(checkpoint.config).num_parameters()
    size = quantised_bytes(name, checkpoint, entry.checkpoint) or (4 if entry.dtype == "float32" else 2) * parameters
    workloads = {}
    for run in runs:
        lengths = None
        try:
            encoder = open_encoder(run, checkpoint, images)
            if dataset is None:
                encoder.require_template(run.shown[0][1].system, has_image=bool(run.condition.image))
            else:
                prompts = [
                    prompt._replace(image=_STAND_IN)
                    if prompt.image and not (images / prompt.image).exists()
                    else prompt
                    for prompt in chain(*run.prompts(dataset))
                ]
                lengths = checked_lengths(run, checkpoint, encoder, prompts)[: len(prompts) // len(run.shown)]
        except InputError as error:
            if not run.is_on_question_sets:  # The job leaves out such sets, and the report says why.
                raise InputError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None
        workloads[run.path] = Workload(width, parameters, size, lengths)
    return workloads


def _compare_fast_paths(name: str, entry: ModelSettings, settings: Settings) -> list[str]:
    from routeprobe.commands.fast_paths import fast_path_notes

    return fast_path_notes(name, entry, settings.extraction)


def _gpu_notes(settings: Settings, models: list[tuple[str, ModelSettings]]) -> Iterator[str]:
    if not models or shutil.which("sbatch"):
        return
    from routeprobe.model.loading.load import choose_placement

    for name, entry in models:
        try:
            choose_placement(name, entry, settings.extraction)
        except InputError as error:
            yield f"Note: this machine can't extract. {error}"
