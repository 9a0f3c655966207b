"""Hashes of everything that decides a model run's numbers, and of nothing else."""

import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from routeprobe.config.conditions import is_mismatched, shows_chart
from routeprobe.config.settings import DatasetSettings
from routeprobe.data.prompts import Prompt, build_prompts
from routeprobe.data.records import Dataset
from routeprobe.data.sources import DRAWN_PREFIX, whole_groups
from routeprobe.files import digest
from routeprobe.plan.study import Run, Study

# Raise one only when a release changes the values that it stores: users pay for it in GPU hours.
METHOD_VERSIONS = {"extract": 1, "knockout": 1, "patching": 1}
CHECKPOINT_SUFFIXES = (".safetensors", ".bin", ".json", ".jinja", ".txt", ".model")
_SAMPLES, _SAMPLE_BYTES = 1024, 4096


def run_prompts(study: Study, dataset: Dataset, run: Run, condition: str | None = None) -> list[Prompt]:
    """The run's prompts, or those of its claims under another condition."""
    condition, seed = condition or run.condition, study.settings.dataset.seed
    if run.kind != "extract":
        paired = [claim for claim in dataset.claims if claim.id in dataset.paired]
        dataset = dataset.model_copy(update={"claims": whole_groups(paired, study.settings.interventions.claims, seed)})
    return build_prompts(dataset, condition, study.templates[condition], seed)


def fingerprint(study: Study, run: Run, dataset: Dataset | None) -> dict[str, str]:
    """The parts that can be known here. A laptop has no weights, and a first run has no data yet."""
    settings, model = study.settings, study.model(run.model)
    method = {
        "version": METHOD_VERSIONS[run.kind],
        "dtype": model.dtype,
        "layers": model.layers,
        "revision": model.revision,
        "image": model.image if shows_chart(run.condition) else None,
        "generation": settings.generation.model_dump() if generates(run) else None,
        "window": settings.interventions.window if run.kind == "knockout" else None,
        "stride": settings.interventions.stride if run.kind != "extract" else None,
    }
    shown = [run.condition, "table"] if run.kind == "patching" else [run.condition]
    source = [
        _dataset_name(settings.dataset),
        [study.templates[condition] for condition in shown],
        settings.interventions.claims if run.kind != "extract" else None,
    ]
    parts = {"method": digest(method), "checkpoint": digest(_from_home(model.checkpoint)), "source": digest(source)}
    if weights := study.weights[run.model]:
        parts["weights"] = weights
    if dataset is not None:
        prompts = [prompt for condition in shown for prompt in run_prompts(study, dataset, run, condition)]
        parts["prompts"] = digest(prompts)
        names = sorted({prompt.image for prompt in prompts if prompt.image and prompt.image.startswith(DRAWN_PREFIX)})
        if all((study.images / name).exists() for name in names):
            parts["drawings"] = digest([_file_digest(study.images / name) for name in names])
    return parts


def deciding_parts(parts: Mapping[str, str]) -> dict[str, str]:
    """Content counts where it is known, so a moved dataset or checkpoint costs nothing. Otherwise its name does."""
    superseded = {"source": "prompts", "checkpoint": "weights"}
    return {name: value for name, value in parts.items() if superseded.get(name) not in parts}


def is_current(recorded: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    return deciding_parts(wanted).items() <= recorded.items()


def generates(run: Run) -> bool:
    return run.kind == "extract" and not is_mismatched(run.condition)


def checkpoint_digest(folder: Path) -> str:
    files = sorted(path for path in folder.iterdir() if path.suffix in CHECKPOINT_SUFFIXES and path.is_file())
    return digest([(path.name, _sampled_digest(path)) for path in files])


def _dataset_name(dataset: DatasetSettings) -> list[object]:
    # A public dataset is the same wherever it lies.
    own = [_from_home(dataset.path), dataset.decimal] if dataset.source == "custom" and dataset.path else []
    return [dataset.source, dataset.limit, dataset.seed, *own]


def _from_home(path: str) -> str:
    """`~/claims.csv` names one thing on the cluster and on the laptop."""
    return f"~/{Path(path).relative_to(Path.home())}" if Path(path).is_relative_to(Path.home()) else path


def _file_digest(path: Path) -> str:
    status = path.stat()
    return _digest_of_version(path.absolute(), status.st_mtime_ns, status.st_size)


@cache
def _digest_of_version(path: Path, modified: int, size: int) -> str:
    return digest(path.read_bytes())


def _sampled_digest(path: Path) -> str:
    """Reading whole weights would make every plan take minutes. Training moves every block of a matrix."""
    size = path.stat().st_size
    if size <= 4 * _SAMPLES * _SAMPLE_BYTES:
        return digest(path.read_bytes())
    summary = hashlib.sha256(str(size).encode())
    with path.open("rb", buffering=0) as file:
        for sample in range(_SAMPLES):
            file.seek(sample * (size - _SAMPLE_BYTES) // (_SAMPLES - 1))
            summary.update(file.read(_SAMPLE_BYTES))
    return summary.hexdigest()
