"""What reaches the model after a change to a finished study, counted in real runs of a tiny random model."""

import io
import json
import random
import shutil
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from tests import tiny_models

from benchmarks.harness import Bench, Records, Seconds, claim_records, planned, require, timed
from routeprobe.core.task import Task
from routeprobe.data.prepare import Prepare
from routeprobe.extract import extraction, job
from routeprobe.extract.tasks import Fetch, Link, Measure
from routeprobe.plan.output_folder import keep_model_files
from routeprobe.store.activations import open_activations, read_rows

CLAIMS, NEW_TOKENS = 160, 8
_OFTEN_SAID = 46  # A token that the random model often says.


@dataclass
class Work:
    output: Path
    conditions: int
    loads: int
    prompts: int
    responses: int
    seconds: Seconds

    def __str__(self) -> str:
        return f"{self.prompts} prompts read, {self.responses} responses, {self.loads} model loads, {self.seconds}"


def edit(bench: Bench, count: int = CLAIMS) -> Iterator[str]:
    claims = claim_records(count)
    claims[count // 2]["claim"] += " That is all."
    yield f"one claim edited among {count}: {_after_change(bench.scratch / 'edit', claims)}"


def relabel(bench: Bench, count: int = CLAIMS) -> Iterator[str]:
    """Make three changes in turn, and compare the outcome with a run from nothing."""
    output = shutil.copytree(_finished(bench.scratch, count).output, bench.scratch / "relabel")
    claims = claim_records(count)
    claims[0] |= {"id": "renamed", "label": "Refuted" if claims[0]["label"] == "Supported" else "Supported"}
    for claim in claims:
        claim["group"] = f"renamed {claim['group']}"
    yield f"a label, an id and every group's name changed: {_run(output, claims)}"
    random.Random(0).shuffle(claims)
    yield f"then the rows in another order: {_run(output, claims)}"
    claims[:0] = claim_records(count + 4)[count:]
    yield f"then a group of four claims added at the top: {_beside_fresh(_run(output, claims), claims)}"


def new_tokens(bench: Bench, count: int = CLAIMS) -> Iterator[str]:
    files = _finished(bench.scratch, count).output.glob("activations/*/*.h5")
    cut_short = sum(row["stop_reason"] == "length" for path in files for row in _rows(path))
    line = _after_change(
        bench.scratch / "new-tokens", claim_records(count), generation={"max_new_tokens": 2 * NEW_TOKENS}
    )
    yield f"max_new_tokens from {NEW_TOKENS}, which cut {cut_short.item()} responses short, to {2 * NEW_TOKENS}: {line}"


def loads(bench: Bench, count: int = CLAIMS) -> Iterator[str]:
    together = _finished(bench.scratch, count)
    apart = _run(bench.scratch / "apart", claim_records(count), extraction={"jobs_per_model": together.conditions})
    gap = require_same_files(together.output, apart.output)
    yield f"{together.conditions} conditions: {together}; in as many jobs: {apart}; within {gap:.0e}"


@cache
def tiny_model(scratch: Path) -> Path:
    def end_sometimes(model: Any) -> None:
        model.lm_head.weight[model.config.text_config.eos_token_id] = 1.1 * model.lm_head.weight[_OFTEN_SAID]

    return tiny_models.build("qwen2_5_vl", scratch / "tiny-model", edit=end_sometimes)


@cache
def _finished(scratch: Path, count: int) -> Work:
    return _run(scratch / f"finished-{count}", claim_records(count))


def _after_change(output: Path, claims: Records, **settings: Any) -> str:
    finished = _finished(output.parent, len(claims))
    return _beside_fresh(_run(shutil.copytree(finished.output, output), claims, **settings), claims, **settings)


def _beside_fresh(changed: Work, claims: Records, **settings: Any) -> str:
    # The charts are not the model's work, so neither run draws them again.
    from_nothing = changed.output.with_name(f"{changed.output.name}-fresh")
    shutil.copytree(changed.output / "data", from_nothing / "data")
    fresh = _run(from_nothing, claims, **settings)
    return f"{changed}; from nothing: {fresh}; within {require_same_files(changed.output, fresh.output):.0e}"


def _run(output: Path, claims: Records, **settings: Any) -> Work:
    """The jobs up to the HDF5 files, as the plan gives them, in this process."""
    (path := output.parent / "claims.json").write_text(json.dumps(claims))
    with (
        patch.object(job, "load_model", wraps=job.load_model) as loading,
        patch.object(extraction, "measure_prompts", wraps=extraction.measure_prompts) as measuring,
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        config = {
            "output": str(output),
            "dataset": {"source": "custom", "path": str(path)},
            "models": ["tiny"],
            "model_registry": {"tiny": {"checkpoint": str(tiny_model(output.parent)), "layers": 4, "gpus": 0}},
            "formats": ["table", "basic_chart"],
            "generation": {"max_new_tokens": NEW_TOKENS},
            "diagnosis": {"enabled": False},
        }
        plan = planned(config | settings)
        keep_model_files(plan)
        due = {output / path: step.task for path, step in plan.steps.items() if step.is_due}
        _run_tasks(due, Prepare, Fetch)
        _, seconds = timed(_run_tasks, due, Measure, Link)
    calls = [(len(call.args[1]), call.args[2]) for call in measuring.call_args_list]
    prompts, responses = sum(count for count, _ in calls), sum(count for count, generation in calls if generation)
    return Work(output, len(plan.runs.distinct), loading.call_count, prompts, responses, seconds)


def _run_tasks(tasks: dict[Path, Task], *kinds: type[Task]) -> None:
    for target, task in tasks.items():
        if isinstance(task, kinds):
            task.run(target)


def _rows(path: Path) -> Iterator[dict[str, np.ndarray]]:
    fields = ("claim", "label", "group", "prompt", "response", "stop", "hidden/", "attention/", "margin", "tokens/")
    with open_activations(path) as file:
        yield from (read_rows(file, [row], fields) for row in range(len(file["label"])))


def require_same_files(one: Path, other: Path) -> float:
    """The largest difference in any measure, over that measure's size. Text and counts must be equal."""
    gaps = []
    for path in sorted(other.glob("activations/*/*.h5")):
        for own, theirs in zip(_rows(one / path.relative_to(other)), _rows(path), strict=True):
            require(own.keys() == theirs.keys(), f"{path.name} holds other measures")
            for name, values in theirs.items():
                if values.dtype.kind == "f":
                    gaps.append(np.abs(own[name] - values).max() / max(1, np.abs(values).max()))
                else:
                    require(np.array_equal(own[name], values), f"{name} differs in {path.name}")
    require(np.max(gaps) < 1e-3, f"the measures differ by {np.max(gaps)}")
    return float(np.max(gaps))
