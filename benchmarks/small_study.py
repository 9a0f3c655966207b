"""What a whole study of a tiny model costs, where nearly all of the time is the workflow's own."""

import compileall
import re
import subprocess
import sys
from collections.abc import Iterator
from statistics import median

import pandas as pd

from benchmarks.harness import Bench, require, snakemake, timed
from routeprobe.core.files import PACKAGE

CLAIMS = 160
_IMPORT = [sys.executable, "-c", "from transformers import Qwen2_5_VLForConditionalGeneration"]


def small_study(bench: Bench) -> Iterator[str]:
    """Yield the study's time, and its ratio to the import of a model class, which no study can do without."""
    from tests import tiny_models

    folder = bench.scratch / "small-study"
    model = tiny_models.build("qwen2_5_vl", folder / "model")
    config = {
        "output": "out",
        "dataset": {"source": "synthetic", "limit": CLAIMS},
        "models": ["tiny"],
        "model_registry": {"tiny": {"checkpoint": str(model), "layers": tiny_models.LAYERS, "gpus": 0}},
        "formats": ["table", "basic_chart"],
        "chain_of_thought": False,
        "generation": {"max_new_tokens": 3},
        "diagnosis": {"sets": 2},
    }
    compileall.compile_dir(PACKAGE, quiet=1)  # As an install does, and has done for Transformers.
    before = timed(subprocess.check_call, _IMPORT)[1].cpu
    printed, study = timed(snakemake, config, folder, "--max-threads=1")
    imported = median([before, *(timed(subprocess.check_call, _IMPORT)[1].cpu for _ in range(2))])
    require(pd.read_csv(folder / "out/tables/predictions.csv")["claim_id"].nunique() == CLAIMS, "claims are missing")
    jobs = re.findall(r"^total +(\d+)", printed, re.MULTILINE)[0]
    yield (
        f"{CLAIMS} claims in two formats, {jobs} jobs: {study}, which is {study.cpu / imported:.1f} times "
        f"the import of a Transformers model class ({imported:.1f} CPU s)"
    )
