"""Rough figures for the disk space and the GPU time that a plan needs, each with how it was got."""

import math
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from routeprobe.config.checkpoint import is_hub_name
from routeprobe.config.model_size import gpus_asked_for
from routeprobe.config.parse import with_variants
from routeprobe.config.poolings import PAPER_POOLINGS, POOLINGS
from routeprobe.core.errors import counted
from routeprobe.data.sources.scitab import BENCHMARK_COUNTS
from routeprobe.plan.gpus import MOST_HOURS_PER_GPU
from routeprobe.plan.model_layers import with_stated_layers
from routeprobe.plan.planner import Plan
from routeprobe.probe.limits import kept_bytes
from routeprobe.store.runs import Run
from routeprobe.tuning.job import Tune

# About half of what an A100's data sheet gives for bfloat16 and for its memory, and a guess at Python's overhead.
_FLOPS, _BYTES_PER_SECOND, _SECONDS_PER_LAYER = 150e12, 1e12, 1e-3
_LOADED_BYTES_PER_SECOND, _UNKNOWN_PROMPT_TOKENS, _PASSES_PER_INTERVENTION = 0.5e9, 1000, 10
_BATCH_SIZE, _BATCH_TOKENS = 64, 65_536
_ALL_CLAIMS, _PAIRED_CLAIMS = BENCHMARK_COUNTS


class Workload(NamedTuple):
    """The sizes of a model and of one run's prompts."""

    width: int
    parameters: int
    weight_bytes: int
    lengths: list[int] | None
    """Each prompt's tokens, where the dataset is here."""
    is_exact: bool = True
    """Whether the model's own processor counted them."""


def estimates(plan: Plan, workloads: dict[str, Workload]) -> Iterator[str]:
    """Sentences on the GPU time and the disk space that the missing runs need. `workloads` is by a run's path."""
    runs = [(one.run, workloads[one.run.path]) for one in plan.runs.missing if not one.run.entry.is_served]
    if not runs:
        yield "GPU time: none. Disk space: no new activations."
        return
    stated = with_stated_layers(with_variants(plan.settings).values())
    sizes = {run.entry.checkpoint: (work.weight_bytes, _gpus(run, work, stated)) for run, work in runs}
    seconds = sum(_seconds(run, work) * _gpus(run, work, stated) for run, work in runs) + sum(
        size * gpus / _LOADED_BYTES_PER_SECOND for size, gpus in sizes.values()
    )
    basis = (
        "the prompts' real lengths" if plan.dataset else f"the paper's claims at {_UNKNOWN_PROMPT_TOKENS:,} tokens each"
    )
    if plan.dataset and not all(work.is_exact for _, work in runs):
        basis += " in bytes and pixels"
    duration = f"{seconds / 3600:.1f} GPU-hours" if seconds >= 3600 else counted(math.ceil(seconds / 60), "GPU-minute")
    yield (
        f"GPU time: about {duration} on A100s. This is calculated, not measured, from {basis}, two operations "
        f"per weight and token at {_FLOPS / 1e12:.0f} TFLOPS, and every answer running to generation.max_new_tokens."
    )
    yield from _too_long_for_a_job(runs, stated)
    needed = sum(_bytes(*pair) for pair in runs)
    output = plan.output.absolute()
    free = shutil.disk_usage(next(folder for folder in (output, *output.parents) if folder.exists())).free
    yield f"Disk space: about {_size(needed)}, from claims x layers x width x poolings x 4 bytes. Free: {_size(free)}."
    if kept := sum(_gram_bytes(*pair) for pair in runs):
        yield f"The probes' Gram matrices take about {_size(kept)} more."
    if needed + kept > free:
        yield "That is not enough room. Free some, or set `output` to another disk."
    if weights := sum(size for checkpoint, (size, _) in sizes.items() if is_hub_name(checkpoint)):
        yield f"Weights take about {_size(weights)} more in the Hugging Face cache."


def trial_estimates(plan: Plan, most_trials: list[tuple[str, int | None]]) -> Iterator[str]:
    """A sentence for each model that runs here and has trials left, given the most prompts that each will get."""
    local = {planned.run.model for planned in plan.runs.distinct if not planned.run.entry.is_served}
    for name, most in most_trials:
        if name in local:
            prompts = "further prompts" if most is None else f"at most {counted(most, 'further prompt')}"
            yield f"The trials ask {name} {prompts}, which that GPU time leaves out."


def remedy_estimates(plan: Plan) -> Iterator[str]:
    """A sentence for each model, local or served, that has prompt remedies left."""
    for name, most in plan.remedies.most_requests():
        prompts = "further prompts" if most is None else f"at most {counted(most, 'further prompt')}"
        yield f"The remedies ask {name} {prompts}, which the figures above leave out."


def tuning_estimates(plan: Plan) -> Iterator[str]:
    """A sentence for each model and format that is yet to be tuned."""
    tuning = plan.settings.tuning
    for task in (step.task for step in plan.before_report if isinstance(step.task, Tune)):
        yield (
            f"Tuning {task.model_runs[0].model} on {task.condition.name} trains several LoRAs, each for at most "
            f"{counted(tuning.steps, 'step')} of {counted(tuning.batch, 'row')}, which the figures above leave out."
        )


def _too_long_for_a_job(runs: list[tuple[Run, Workload]], with_stated: set[str]) -> Iterator[str]:
    """A sentence for each model whose extraction would outlast the time limit of its jobs."""
    extractions = [(run, work) for run, work in runs if not run.intervention]
    for model, (run, work) in {run.model: (run, work) for run, work in extractions}.items():
        hours = sum(_seconds(one, sizes) for one, sizes in extractions if one.model == model) / 3600
        limit = MOST_HOURS_PER_GPU * _gpus(run, work, with_stated)
        if hours > limit * run.settings.extraction.jobs_per_model:
            yield (
                f"Extracting from {model} takes about {hours:.1f} hours, and a cluster's job first gets {limit}. "
                f"Set extraction.jobs_per_model to {math.ceil(hours / limit)} or more."
            )


def _lengths(run: Run, work: Workload) -> list[int]:
    count = _ALL_CLAIMS if run.condition.has_unpaired_claims else _PAIRED_CLAIMS
    return work.lengths or [_UNKNOWN_PROMPT_TOKENS] * (run.settings.interventions.claims if run.intervention else count)


def _seconds(run: Run, work: Workload) -> float:
    lengths, extraction = _lengths(run, work), run.settings.extraction
    seconds = 2 * work.parameters * sum(lengths) / _FLOPS * (_PASSES_PER_INTERVENTION if run.intervention else 1)
    if run.generation:
        by_size, by_tokens = extraction.batch_size or _BATCH_SIZE, extraction.batch_tokens or _BATCH_TOKENS
        batches = math.ceil(max(len(lengths) / by_size, sum(lengths) / by_tokens))
        step = max(work.weight_bytes / _BYTES_PER_SECOND, run.entry.layer_count * _SECONDS_PER_LAYER)
        seconds += batches * run.generation.max_new_tokens * step
    return seconds


def _gpus(run: Run, work: Workload, with_stated: set[str]) -> int:
    return run.entry.gpus or gpus_asked_for(work.weight_bytes, run.model in with_stated)


def _bytes(run: Run, work: Workload) -> int:
    poolings = sum(bool(run.condition.image) or not pooling.needs_image for pooling in POOLINGS)
    return 0 if run.intervention else 4 * poolings * (run.entry.layer_count + 1) * len(_lengths(run, work)) * work.width


def _gram_bytes(run: Run, work: Workload) -> int:
    controls, claims = run.settings.controls, len(work.lengths or []) or _PAIRED_CLAIMS
    triangles = 1 + (math.comb(controls.folds + 1, 2) if controls.enabled else 0)
    has_probe_jobs = not (run.intervention or run.condition.shape or run.settings.asks_questions)
    # The poolings that only an image brings are kept in part, and take about half of one of the paper's.
    size = kept_bytes(claims, work.width, triangles) * (len(PAPER_POOLINGS) + bool(run.condition.image) / 2)
    return round(size * len(run.settings.probed_layers(run.model))) if has_probe_jobs else 0


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
