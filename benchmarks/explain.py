"""The time from a log of 2,500 answers to its report."""

import json
import random
import subprocess
import sys
import time
from collections.abc import Iterator

import pandas as pd

from benchmarks.harness import Bench

_CHARTS, _TREES = 1250, ["Oak", "Elm", "Ash", "Fir", "Pine", "Birch", "Maple", "Cedar"]


def explain(bench: Bench) -> Iterator[str]:
    """Yield the wall time of `routeprobe explain` on a log alone, and with a dataset in ChartQA's layout."""
    folder, rng, rows = bench.scratch / "explain", random.Random(0), []
    (folder / "test/tables").mkdir(parents=True)
    for chart in range(_CHARTS):
        heights = dict(zip(_TREES, rng.sample(range(10, 99), len(_TREES)), strict=True))
        pd.Series(heights, name="Height").rename_axis("Tree").to_csv(folder / f"test/tables/{chart}.csv")
        one, other = rng.sample(_TREES, 2)
        gap = abs(heights[one] - heights[other])
        asked = {
            f"What is the height of {one}?": heights[one],
            f"What is the difference between {one} and {other}?": gap,
        }
        rows += [{"imgname": f"{chart}.png", "query": text, "label": str(answer)} for text, answer in asked.items()]
    (folder / "test/test_human.json").write_text(json.dumps(rows))
    log = [row | {"prediction": row["label"] if rng.random() < 0.8 else "0"} for row in rows]
    (folder / "log.json").write_text(json.dumps(log))
    for output, more in (("alone", []), ("with its tables", ["--dataset", "test"])):
        command = [sys.executable, "-c", "from routeprobe.cli import main; main()", "explain", "log.json", *more]
        start = time.perf_counter()
        subprocess.run([*command, "--output", output], cwd=folder, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        right = pd.read_csv(folder / output / "tables/answers.csv")["is_right"].sum()
        assert right == sum(row["prediction"] == row["label"] for row in log)
        yield f"a log of {len(log):,} rows, {output}: {seconds:.1f} s to the report"
