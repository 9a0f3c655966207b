"""What a study holds and what will run, for `routeprobe check`."""

import shutil
from collections.abc import Iterator
from typing import NamedTuple

from routeprobe.config.checkpoint import is_hub_name
from routeprobe.config.conditions import shows_chart
from routeprobe.data.records import LABELS, Dataset
from routeprobe.plan.planner import Plan
from routeprobe.plan.study import Study
from routeprobe.stats.bootstrap import MIN_GROUPS

_PAPER_COUNTS = (372, 162)


class ModelSize(NamedTuple):
    width: int
    parameters: int


def summarize(plan: Plan, sizes: dict[str, ModelSize]) -> Iterator[str]:
    study, dataset = plan
    if dataset is None:
        yield "The dataset is not on this machine, so its claims and prompts were not checked."
    else:
        yield from _claims(study, dataset)
    yield from _jobs(study)
    yield from _disk(study, dataset, sizes)


def _claims(study: Study, dataset: Dataset) -> Iterator[str]:
    paired = [claim for claim in dataset.claims if claim.id in dataset.paired]
    yield f"\n{'format':16}{'claims':>8}{'Supported':>11}{'Refuted':>9}{'groups':>8}"
    for format in study.settings.ordered_formats:
        claims = dataset.claims if format == "table" else paired
        supported, refuted = (sum(claim.label == label for claim in claims) for label in LABELS)
        yield f"{format:16}{len(claims):8}{supported:11}{refuted:9}{len({claim.group for claim in claims}):8}"
    if dataset.table_only:
        claim, reason = next(iter(dataset.table_only.items()))
        yield f"{len(dataset.table_only)} claim(s) have no chart, such as {claim}: {reason}."
    if len({claim.group for claim in paired}) < MIN_GROUPS:
        yield f"With fewer than {MIN_GROUPS} groups, every verdict will be inconclusive."


def _jobs(study: Study) -> Iterator[str]:
    stale = [run for run in study.runs if run.is_stale]
    probes = permutations = 0
    for run in study.runs:
        if run.kind == "extract":
            files = [study.probe_file(run.model, run.condition, block) for block in study.layer_blocks(run.model)]
            probes += sum(run.is_stale or not path.exists() for path in files)
            if run.condition in study.permuted_conditions:
                permutations += run.is_stale or not study.permutation_file(run.model, run.condition).exists()
    inner_folds = sum(
        any(study.run(model, name).is_stale for name in conditions)
        or not study.inner_folds_file(model, evidence).exists()
        for model in study.settings.models
        for evidence, conditions in study.conditions_by_evidence.items()
    )
    extractions = sum(run.kind == "extract" for run in stale)
    yield (
        f"\nJobs to run: {extractions} extraction, {len(stale) - extractions} intervention, {probes} probe, "
        f"{inner_folds} inner-fold, {permutations} permutation, and at most {len(study.stage_keys)} for the data, "
        "tables and figures."
    )


def _disk(study: Study, dataset: Dataset | None, sizes: dict[str, ModelSize]) -> Iterator[str]:
    everything, paired = (len(dataset.claims), len(dataset.paired)) if dataset else _PAPER_COUNTS
    needed = sum(
        4
        * (4 if shows_chart(run.condition) else 3)
        * (study.model(run.model).layers + 1)
        * (everything if run.condition == "table" else paired)
        * sizes[run.model].width
        for run in study.runs
        if run.is_stale and run.kind == "extract"
    )
    output = study.output.absolute()
    free = shutil.disk_usage(next(folder for folder in (output, *output.parents) if folder.exists())).free
    basis = "" if dataset else ", at the paper's number of claims"
    yield f"Disk space: about {_size(needed)} of new activations{basis}; {_size(free)} is free."
    if needed > free:
        yield "That is not enough room. Free some, or set `output` to another disk."
    if weights := sum(2 * size.parameters for name, size in sizes.items() if is_hub_name(study.model(name).checkpoint)):
        yield f"Weights take about {_size(weights)} in the Hugging Face cache."


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
