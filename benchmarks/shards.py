"""One condition in one job and in shards, with a tiny random model. The jobs run in turn, in this process."""

import io
import json
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.edits import NEW_TOKENS, require_same_files, tiny_model
from benchmarks.harness import Bench, claim_records, planned, require, run_tasks, timed
from routeprobe.data.prepare import Prepare
from routeprobe.extract import measure
from routeprobe.extract.tasks import Fetch, Measure
from routeprobe.store.runs import recorded_fingerprint

CLAIMS, JOBS = 320, 4
FILE = "activations/tiny/table.h5"


def shards(bench: Bench, count: int = CLAIMS) -> Iterator[str]:
    (path := bench.scratch / "shards.json").write_text(json.dumps(claim_records(count)))
    warm, one, split = (bench.scratch / f"shards-{name}" for name in ("warm", "one", "split"))
    config = {
        "dataset": {"source": "custom", "path": str(path)},
        "models": ["tiny"],
        "model_registry": {"tiny": {"checkpoint": str(tiny_model(bench.scratch)), "layers": 4, "gpus": 0}},
        "formats": ["table"],
        "generation": {"max_new_tokens": NEW_TOKENS},
        "diagnosis": {"enabled": False},
    }
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        # The first job of a process also imports the model's code.
        _jobs(config | {"output": str(warm), "dataset": {"source": "synthetic", "limit": 8}})
        [(_, alone)] = _jobs(config | {"output": str(one)})
        *parts, (read_in_join, join) = _jobs(config | {"output": str(split), "extraction": {"jobs_per_model": JOBS}})
    prompts, seconds = zip(*parts, strict=True)
    require((sum(prompts), read_in_join) == (count, 0), "a prompt was read twice or not at all")
    require(recorded_fingerprint(one / FILE) == recorded_fingerprint(split / FILE), "the fingerprints differ")
    yield (
        f"one condition of {count} claims: one job {alone:.1f} CPU s; {len(parts)} jobs, of which the largest has "
        f"{max(prompts) / count:.0%} of the prompts and the slowest takes {max(seconds):.1f} CPU s, and a join of "
        f"{join:.1f} CPU s; within {require_same_files(one, split):.0e}"
    )


def _jobs(config: dict[str, Any]) -> list[tuple[int, float]]:
    """Make the one file, and give for each of its jobs the prompts that the model read and the CPU seconds."""
    plan, jobs = planned(config), []
    run_tasks(plan, Prepare, Fetch)
    for task in (step.task for step in plan.steps.values() if isinstance(step.task, Measure)):
        task.runs = [run for run in task.runs if run.path == FILE]
        with patch.object(measure, "read_claims", wraps=measure.read_claims) as reading:
            seconds = timed(task.run, Path())[1].cpu
        jobs.append((sum(len(call.args[3]) for call in reading.call_args_list), seconds))
    plan.steps[FILE].task.run(plan.output / FILE)
    return jobs
