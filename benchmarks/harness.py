"""Timing, memory, and the study whose real data some benchmarks use."""

import json
import multiprocessing
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml

from routeprobe.config.parse import parse_settings
from routeprobe.core import layout
from routeprobe.core.files import SHIPPED
from routeprobe.core.task import Task
from routeprobe.data.records import Claim
from routeprobe.data.sources.synthetic import generate_claims
from routeprobe.plan.planner import Plan
from routeprobe.store.activations import ClaimsView

MODEL = "smolvlm-256m"
CORES = 2
Result = TypeVar("Result")
Records = list[dict[str, Any]]


class Seconds(NamedTuple):
    cpu: float
    """Of this process and of the children that it waited for. A busy machine changes it far less than `wall`."""
    wall: float

    def __str__(self) -> str:
        digits = 3 if self.cpu < 1 else 1
        return f"{self.cpu:.{digits}f} CPU s ({self.wall:.{digits}f} s wall)"


def timed(work: Callable[..., Result], *arguments: Any) -> tuple[Result, Seconds]:
    start = _clocks()
    result = work(*arguments)
    end = _clocks()
    return result, Seconds(end.cpu - start.cpu, end.wall - start.wall)


def _clocks() -> Seconds:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Seconds(time.process_time() + children.ru_utime + children.ru_stime, time.perf_counter())


def with_peak_gb(work: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    """Run in a new process, and also give that process's peak resident memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_then_peak_gb, work, *arguments).result()


def _then_peak_gb(work: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    return work(*arguments), peak_gb("self")


def peak_gb(process: int | str) -> float:
    """The peak resident memory of a process, by its id or as `self`. getrusage would also count its parent's."""
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[0]) * 1024 / 1e9


def require(is_true: bool, what: str) -> None:
    if not is_true:
        raise SystemExit(f"The results disagree: {what}")


def claim_record(claim: Claim) -> dict[str, Any]:
    """As a custom file holds it."""
    table = {"table_column_names": claim.table.columns, "table_content_values": claim.table.rows}
    return claim.model_dump(include={"id", "claim", "label", "group"}) | table


def claim_records(count: int) -> Records:
    return [claim_record(claim) for claim in generate_claims(count, seed=0)]


def planned(config: dict[str, Any]) -> Plan:
    return Plan(parse_settings(config))


def run_tasks(plan: Plan, *kinds: type[Task]) -> None:
    """Every task of these kinds, in this process."""
    for path, step in plan.steps.items():
        if isinstance(step.task, kinds):
            step.task.run(plan.output / path)


def snakemake(config: dict[str, Any], folder: Path, *targets: str) -> str:
    """Run with `folder` as the working folder, and give all that was printed."""
    (folder / "settings.json").write_text(json.dumps(config))
    options = ["--snakefile", SHIPPED / "Snakefile", "--cores", str(CORES), "--configfile", "settings.json"]
    done = subprocess.run(
        [sys.executable, "-m", "snakemake", *targets, *options],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode:
        raise SystemExit(done.stdout[-3000:])
    return done.stdout


@dataclass
class Bench:
    """What a row is given. Only a row that reads `real_config` or real states pays for them."""

    scratch: Path
    scitab: Path | None = None
    activations: Path | None = None
    """A folder of SmolVLM's files from the run of docs/results.md."""

    @cached_property
    def real_config(self) -> dict[str, Any]:
        config = yaml.safe_load((SHIPPED / "resources/scitab-smolvlm.yaml").read_text())
        config["dataset"]["path"] = self.scitab and str(self.scitab.absolute())
        return config | {"output": str(Path(config["output"]).absolute())}

    def real_states(self, condition: str) -> ClaimsView:
        """Extracted first, unless they are there or were given."""
        if self.activations is None:
            snakemake(self.real_config, self.scratch, "activations")
            self.activations = Path(
                self.real_config["output"], layout.ACTIVATIONS.format(model=MODEL, condition=condition)
            ).parent
        return ClaimsView(self.activations / f"{condition}.h5")
