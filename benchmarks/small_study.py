"""What `check` and a whole study cost for a tiny model, where nearly all of the time is the workflow's own."""

import compileall
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd
import yaml

from benchmarks.harness import Bench, require, snakemake, timed
from routeprobe.core.files import PACKAGE, SHIPPED
from routeprobe.job.launch import ONE_THREAD

CLAIMS, _REAL_CLAIMS = 160, 32
_SECONDS = {"second": 1, "minute": 60, "hour": 3600}
_IMPORT = [sys.executable, "-c", "from transformers import Qwen2_5_VLForConditionalGeneration"]


def small_study(bench: Bench) -> Iterator[str]:
    """Yield the study's time, and its ratio to the import of a model class, which no study can do without."""
    folder = bench.scratch / "small-study"
    config = _study(folder)
    before = timed(subprocess.check_call, _IMPORT)[1].cpu
    printed, study = timed(snakemake, config, folder, "--max-threads=1")
    imported = median([before, *(timed(subprocess.check_call, _IMPORT)[1].cpu for _ in range(2))])
    require(pd.read_csv(folder / "out/tables/predictions.csv")["claim_id"].nunique() == CLAIMS, "claims are missing")
    jobs = re.findall(r"^total +(\d+)", printed, re.MULTILINE)[0]
    yield (
        f"{CLAIMS} claims in two formats, {jobs} jobs: {study}, which is {study.cpu / imported:.1f} times "
        f"the import of a Transformers model class ({imported:.1f} CPU s)"
    )


def check(bench: Bench) -> Iterator[str]:
    """Yield the time of `routeprobe check`, and the pilot's estimate beside the run that follows it."""
    folder = bench.scratch / "check"
    tiny = _study(folder)
    demo = yaml.safe_load((SHIPPED / "resources/demo.yaml").read_text())
    demo["prompts"] = {name: str(SHIPPED / path) for name, path in demo["prompts"].items()}
    short = demo | {"output": "short", "dataset": demo["dataset"] | {"limit": _REAL_CLAIMS}}
    for name, config in {"the small study": tiny, f"the demo with {_REAL_CLAIMS} claims": short}.items():
        (folder / "settings.json").write_text(json.dumps(config))
        yield f"{name}, without the pilot: {timed(_check, folder)[1]}"
        printed, pilot = timed(_check, folder, "--pilot")
        count, unit = re.findall(r"Time on this machine: about ([\d.,]+) (\w+?)s?,", printed)[0]
        estimate, study = float(count) * _SECONDS[unit], timed(snakemake, config, folder, "--max-threads=1")[1]
        yield (
            f"{name}: the pilot took {pilot} and gave {estimate:.0f} s. The study took {study}, so the estimate was "
            f"{estimate / study.wall:.2f} times its wall time"
        )


def _check(folder: Path, *options: str) -> str:
    command = [str(Path(sys.executable).with_name("routeprobe")), "check", "--configfile", "settings.json", *options]
    return subprocess.check_output(command, cwd=folder, env=os.environ | ONE_THREAD, text=True)


def _study(folder: Path) -> dict[str, Any]:
    from tests import tiny_models

    compileall.compile_dir(PACKAGE, quiet=1)  # As an install does, and has done for Transformers.
    model = tiny_models.build("qwen2_5_vl", folder / "model")
    return {
        "output": "out",
        "dataset": {"source": "synthetic", "limit": CLAIMS},
        "models": ["tiny"],
        "model_registry": {"tiny": {"checkpoint": str(model), "layers": tiny_models.LAYERS, "gpus": 0}},
        "formats": ["table", "basic_chart"],
        "chain_of_thought": False,
        "generation": {"max_new_tokens": 3},
        "diagnosis": {"sets": 2},
    }
