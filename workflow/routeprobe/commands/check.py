"""`routeprobe check`: everything that would fail later, then what will run.

An ordinary model is checked from its files, without torch. Transformers checks any other, and all before a pilot.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from routeprobe.commands.estimates import Workload, estimates, remedy_estimates, trial_estimates, tuning_estimates
from routeprobe.commands.glance import SizeOf, glance_at_runs, tested_note
from routeprobe.commands.served import served_lines
from routeprobe.commands.summary import summarize
from routeprobe.config.checkpoint import is_hub_name
from routeprobe.config.models import ModelSettings
from routeprobe.config.parse import with_variants
from routeprobe.config.settings import Settings
from routeprobe.core.errors import InputError, counted, raise_if_any
from routeprobe.data.image_files import ImageFiles
from routeprobe.data.images import open_header
from routeprobe.data.records import Dataset
from routeprobe.model.loading.files import locate
from routeprobe.model.loading.plain import Doubt, PlainCheckpoint
from routeprobe.plan.command_line import find_profile, profile_resources
from routeprobe.plan.gpus import may_have_gpu
from routeprobe.plan.planner import Plan
from routeprobe.plan.slurm import require_submittable
from routeprobe.store.runs import Run

_STAND_IN = "largest.png"
_DECODED_AT_A_GLANCE = 32


def check_study(settings: Settings, profile: str | None, is_thorough: bool) -> Plan:
    """The study's plan, once it has been checked and described. All that would fail is raised as one message."""
    problems: list[str] = []
    workloads: dict[str, Workload] = {}
    plan, notes = None, []
    glanced: list[tuple[str, ModelSettings]] = []
    with _noting(problems):
        plan = Plan(settings, is_for_check=True)
    missing = [planned.run for planned in plan.runs.missing] if plan else []
    named = [(run.model, run.entry) for run in missing]
    if plan is None:
        named = [(name, one.model_registry[name]) for one in with_variants(settings).values() for name in one.models]
    local = {(name, entry.model_dump_json()): (name, entry) for name, entry in named if not entry.is_served}
    models = list(local.values())
    with tempfile.TemporaryDirectory() as scratch:
        images = _Images(plan.images if plan and missing else None, Path(scratch), problems)
        images.stage(None if is_thorough else _DECODED_AT_A_GLANCE)
        dataset = plan.dataset if plan and not problems else None
        for name, entry in models:
            with _noting(problems):
                runs = [run for run in missing if (run.model, run.entry) == (name, entry)]
                if not is_thorough and (seen := _glance(name, entry, runs, dataset, images.size_of)):
                    workloads |= seen[1]
                    notes.append(tested_note(name, seen[0]))
                    glanced.append((name, entry))
                    continue
                images.stage(None)
                workloads |= _check_model(name, entry, runs, None if images.has_faults else dataset, Path(scratch))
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
    print(*_not_checked(glanced, images.left), sep="", end="")
    most_trials = list(plan.trials.most_requests())
    costs = [*estimates(plan, workloads), *trial_estimates(plan, most_trials), *served_lines(plan, most_trials)]
    costs += [*remedy_estimates(plan), *tuning_estimates(plan)]
    print(*summarize(plan), *_gpu_notes(settings, models, glanced), *costs, sep="\n")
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


class _Images:
    """The study's images, in a scratch folder. Drawing all charts takes minutes, so the largest stands for them."""

    def __init__(self, images: ImageFiles | None, folder: Path, problems: list[str]) -> None:
        self._images, self._folder, self._problems = images or ImageFiles(lambda name: b""), folder, problems
        self.left = list(self._images.sizes)
        """The user's own that have not been decoded."""
        self.has_faults, self._drawn = False, (0, 0)
        if counts := self._images.cell_counts:
            (folder / _STAND_IN).write_bytes(content := self._images.makers[max(counts, key=counts.__getitem__)]())
            self._drawn = open_header(content, _STAND_IN).size

    def stage(self, count: int | None) -> None:
        """Decode so many of the user's images, or all."""
        names, known = self.left[:count], len(self._problems)
        for name in names:
            with _noting(self._problems):
                (self._folder / name).write_bytes(self._images.makers[name]())
        self.left, self.has_faults = self.left[len(names) :], self.has_faults or len(self._problems) > known

    def size_of(self, name: str) -> tuple[int, int]:
        """Return an image's width and height."""
        return self._images.sizes.get(name, self._drawn)


def _glance(
    name: str, entry: ModelSettings, runs: list[Run], dataset: Dataset | None, size_of: SizeOf
) -> tuple[str, dict[str, Workload]] | None:
    """The model's type and its runs' sizes, or None if its files leave a doubt."""
    if is_hub_name(entry.checkpoint):
        from huggingface_hub.utils.tqdm import disable_progress_bars

        disable_progress_bars()
    try:
        checkpoint = PlainCheckpoint(name, entry, locate(name, entry))
        return checkpoint.model_type, glance_at_runs(checkpoint, entry, runs, dataset, size_of)
    except Doubt as doubt:
        print(f"{name} is checked with Transformers, which takes longer, as {doubt}.", flush=True)
        return None


def _not_checked(glanced: list[tuple[str, ModelSettings]], undecoded: list[str]) -> Iterator[str]:
    if names := ", ".join(dict.fromkeys(name for name, _ in glanced)):
        gpus = ", that torch can use this machine's GPUs" if may_have_gpu() and not shutil.which("sbatch") else ""
        yield (
            f"Not checked without --pilot: that Transformers accepts the files of {names}{gpus}, and that the "
            "processor takes each image. A run checks the files before any GPU job.\n"
        )
    if undecoded:
        yield (
            f"Not checked without --pilot: the pixels of {counted(len(undecoded), 'image')}, whose headers are sound. "
            "A run decodes them before any model job.\n"
        )


def _check_model(
    name: str, entry: ModelSettings, runs: list[Run], dataset: Dataset | None, images: Path
) -> dict[str, Workload]:
    from transformers.utils.logging import disable_progress_bar, set_verbosity_error

    from routeprobe.extract.checked_run import checked_lengths, open_encoder
    from routeprobe.model.loading.checkpoints import open_checkpoint, outline, quantised_bytes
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


def _gpu_notes(
    settings: Settings, models: list[tuple[str, ModelSettings]], glanced: list[tuple[str, ModelSettings]]
) -> Iterator[str]:
    for name, entry in [] if shutil.which("sbatch") else models:
        if (name, entry) not in glanced:
            from routeprobe.model.loading.load import choose_placement

            try:
                choose_placement(name, entry, settings.extraction)
            except InputError as error:
                yield f"Note: this machine can't extract. {error}"
        elif entry.gpus and settings.extraction.device != "cpu" and not may_have_gpu():
            yield (
                f"Note: this machine can't extract. {name} asked for {entry.gpus} GPU(s), but it has no GPU's driver. "
                "To run on the CPU, set extraction.device to cpu."
            )
