"""The CPU stages at the paper's size: 3 models, 123 layers and 12 conditions, filled from SmolVLM's real states."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import Bench, planned, require, snakemake, timed
from benchmarks.probes import converged_loop, scikit_learn_loop
from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.config.settings import MAIN
from routeprobe.core import layout
from routeprobe.plan.planner import Plan
from routeprobe.results.results import Results
from routeprobe.stats.logistic.held_out import Probe
from routeprobe.store.runs import Run

WIDTHS = {"qwen2.5-vl-7b": 3584, "qwen2.5-vl-32b": 5120, "internvl3-8b": 3584}
FIRST_C, NEW_C = 1.0, 0.5


def rerun(bench: Bench) -> Iterator[str]:
    """Needs 26 GB of disk."""
    output = bench.scratch / "paper-size"
    for one in planned(_config(output, FIRST_C)).runs.distinct:
        if not one.run.condition.shape:
            stretch(bench.real_states(one.run.condition.name).path, one.run)
    yield from keep_what_needs_no_c(output)
    yield from change_c(output)
    shutil.rmtree(output)


def keep_what_needs_no_c(output: Path) -> Iterator[str]:
    """Those files are the ones that the plans for two values of C have in common."""
    first, second = (planned(_config(output, C)).steps for C in (FIRST_C, NEW_C))
    kept = [output / path for path in first if path in second and path.startswith(layout.STORE)]
    _, seconds = timed(snakemake, _config(output, FIRST_C), output.parent, *map(str, kept))
    states = _gigabytes(output.glob("activations/*/*.h5"))
    yield f"once, for every C: {len(kept)} jobs, {seconds}, {_gigabytes(kept):.1f} GB beside {states:.1f} GB of states"


def change_c(output: Path) -> Iterator[str]:
    config = _config(output, NEW_C)
    for target, what in (("paper", "a new probe.C, to the paper's tables and figures"), ("all", "then to the report")):
        printed, seconds = timed(snakemake, config, output.parent, target)
        rules = re.findall(r"^Finished jobid: \d+ \(Rule: (\w+)\)", printed, re.MULTILINE)
        require(not {"extract", "gram", "cross_gram"} & set(rules), "a new probe.C redid work that does not use it")
        yield f"{what}: {len(rules)} jobs, {seconds}"
    printed, seconds = timed(snakemake, config, output.parent)
    require("Nothing to be done" in printed, "a second run did something")
    yield f"a run with nothing to do: {seconds}"
    yield _beside_scikit_learn(planned(config))


def stretch(real: Path, run: Run) -> None:
    """Each layer of a large model is SmolVLM's layers at that depth, side by side."""
    width, depth = WIDTHS[run.model], run.entry.layers
    run.file.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(real) as source, h5py.File(run.file, "w") as file:
        file.attrs.update(source.attrs, fingerprint=json.dumps(run.planned))
        for name in source.keys() - {"hidden"}:
            source.copy(name, file)
        for pooling, dataset in source["hidden"].items():
            states = dataset[:]
            count = -(-width // states.shape[2])
            starts = np.linspace(1, len(states) - count, depth).round().astype(int)
            layers = [np.tile(states[0], count), *(np.hstack(states[start : start + count]) for start in starts)]
            file[f"hidden/{pooling}"] = np.stack([layer[:, :width] for layer in layers])


def _beside_scikit_learn(plan: Plan) -> str:
    """Its time covers the paper's own probes alone: two poolings and six conditions, with no controls."""
    results, hours, gaps = Results(plan.output, plan.studies[MAIN]), 0.0, []
    for cell in results.cells(results.formats[1:2]):
        sampled = [(pooling, layer) for pooling in PAPER_POOLINGS for layer in (7, cell.layers[-4])]
        for pooling, layer in sampled:
            X, y = cell.claims.states(pooling, layer).astype(float), cell.labels
            with threadpool_limits(1):
                _, fold = timed(lambda X=X, y=y: scikit_learn_loop(X, y, [0], C=NEW_C))
            hours += fold.cpu / len(sampled) * len(y) * len(cell.layers) * len(PAPER_POOLINGS) * 6 / 3600
            gaps.append(np.abs(cell.probes(pooling, "paper")[layer, :3] - converged_loop(X, y, range(3), NEW_C)).max())
            from_states = Probe(NEW_C, True).held_out(X, y[:, None], cell.folds)[:, 0]
            gaps.append(np.abs(cell.probes(pooling, "controlled")[layer] - from_states).max())
    require(np.max(gaps) < 1e-6, f"the stored scores are {np.max(gaps)} from fits on the states")
    return (
        f"scikit-learn's loop for the paper's probes alone, extrapolated: {hours:.1f} CPU-hours; "
        f"sampled scores are within {np.max(gaps):.0e} of fits on the states"
    )


def _config(output: Path, C: float) -> dict[str, Any]:
    return {"output": str(output), "probe": {"C": C}}


def _gigabytes(paths: Iterable[Path]) -> float:
    return sum(path.stat().st_size for path in paths) / 1e9
