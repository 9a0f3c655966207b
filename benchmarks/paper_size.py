"""The CPU stages at the paper's size: 3 models, 123 layers and 12 conditions, filled from SmolVLM's real states."""

import json
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import yaml
from threadpoolctl import threadpool_limits

from benchmarks.harness import Bench, planned, require, snakemake, timed
from benchmarks.probes import converged_loop, scikit_learn_loop
from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.config.settings import MAIN
from routeprobe.core import layout
from routeprobe.core.files import SHIPPED
from routeprobe.plan.planner import Plan
from routeprobe.results.results import Results
from routeprobe.stats.logistic.held_out import Probe
from routeprobe.store.runs import Run

WIDTHS = {"qwen2.5-vl-7b": 3584, "qwen2.5-vl-32b": 5120, "internvl3-8b": 3584}
FIRST_C, NEW_C = 1.0, 0.5
ONLY_PROBES = {"diagnosis": {"enabled": False}, "errors": {"enabled": False}}


def rerun(bench: Bench, **smaller: Any) -> Iterator[str]:
    """Needs 19 GB of disk. `smaller` holds settings that leave out part of the study."""
    output = bench.scratch / "paper-size"
    config, probe = {"output": str(output), **ONLY_PROBES, **smaller}, smaller.get("probe", {})
    first, new = (config | {"probe": probe | {"C": C}} for C in (FIRST_C, NEW_C))
    for shift, one in enumerate(planned(first).runs.distinct):
        stretch(bench.real_states("basic_chart" if one.run.condition.image else "table").path, one.run, shift)
    yield from keep_what_needs_no_c(output, first, new)
    yield from change_c(output, new)
    shutil.rmtree(output)


def demo_disk(bench: Bench) -> Iterator[str]:
    """The folder that `make demo` left, if there is one. A file with several names counts once."""
    output = Path(yaml.safe_load((SHIPPED / "resources/demo.yaml").read_text())["output"])
    if not output.is_dir():
        yield f"not measured, as {output} is missing: run `make demo` first"
        return
    files = {path.stat().st_ino: path for path in output.rglob("*") if path.is_file()}.values()
    sizes: Counter[str] = Counter()
    for path in files:
        sizes[path.relative_to(output).parts[0]] += path.stat().st_size
    largest = ", ".join(f"{name} {size / 1e6:.1f}" for name, size in sizes.most_common(3))
    yield f"the demo leaves {sizes.total() / 1e6:.1f} MB: {largest}"


def keep_what_needs_no_c(output: Path, config: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    """Those files are the ones that the plans for two values of C have in common."""
    first, second = planned(config).steps, planned(new).steps
    kept = [output / path for path in first if path in second and path.startswith(layout.STORE)]
    printed, seconds = timed(snakemake, config, output.parent, *map(str, kept))
    yield f"once, for every C: {len(kept)} jobs, {seconds}; {_profile(printed)}"
    grams, states = (_gigabytes(output.glob(files)) for files in ("store/gram/*/*", "activations/*/*.h5"))
    yield f"the Gram matrices take {grams:.2f} GB beside {states:.2f} GB of states"


def change_c(output: Path, config: dict[str, Any]) -> Iterator[str]:
    for target, what in (("paper", "a new probe.C, to the paper's tables and figures"), ("all", "then to the report")):
        printed, seconds = timed(snakemake, config, output.parent, target)
        rules = [rule for rule, _ in _jobs(printed)]
        require(not {"extract", "gram"} & set(rules), "a new probe.C redid work that does not use it")
        yield f"{what}: {len(rules)} jobs, {seconds}; {_profile(printed)}"
    printed, seconds = timed(snakemake, config, output.parent)
    require("Nothing to be done" in printed, "a second run did something")
    yield f"a run with nothing to do: {seconds}"
    yield _beside_scikit_learn(planned(config))


def stretch(real: Path, run: Run, shift: int) -> None:
    """Each layer of a large model is SmolVLM's layers side by side. A `shift` of those makes runs differ."""
    width, depth = WIDTHS[run.model], run.entry.layers
    run.file.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(real) as source, h5py.File(run.file, "w") as file:
        file.attrs.update(source.attrs, fingerprint=json.dumps(run.planned))
        for name in source.keys() - {"hidden"}:
            source.copy(name, file)
        for pooling, dataset in source["hidden"].items():
            states = np.concatenate([dataset[:1], np.roll(dataset[1:], shift, axis=0)])
            count = -(-width // states.shape[2])
            starts = np.linspace(1, len(states) - count, depth).round().astype(int)
            layers = [np.tile(states[0], count), *(np.hstack(states[start : start + count]) for start in starts)]
            file[f"hidden/{pooling}"] = np.stack([layer[:, :width] for layer in layers])


def _beside_scikit_learn(plan: Plan) -> str:
    """Its time covers the paper's own probes alone: two poolings and six conditions, with no controls."""
    results, hours, gaps = Results(plan.output, plan.studies[MAIN]), 0.0, []
    for cell in results.cells(results.formats[:2][-1:]):
        sampled = [(pooling, place) for pooling in PAPER_POOLINGS for place in (len(cell.layers) // 4, -2)]
        for pooling, place in sampled:
            X, y = cell.claims.states(pooling, cell.layers[place]).astype(float), cell.labels
            with threadpool_limits(1):
                _, fold = timed(lambda X=X, y=y: scikit_learn_loop(X, y, [0], C=NEW_C))
            hours += fold.cpu / len(sampled) * len(y) * len(cell.layers) * len(PAPER_POOLINGS) * 6 / 3600
            gaps.append(np.abs(cell.probes(pooling, "paper")[place, :3] - converged_loop(X, y, range(3), NEW_C)).max())
            from_states = Probe(NEW_C, True).held_out(X, y[:, None], cell.folds)[:, 0]
            gaps.append(np.abs(cell.probes(pooling, "controlled")[place] - from_states).max())
    require(np.max(gaps) < 1e-6, f"the stored scores are {np.max(gaps)} from fits on the states")
    return (
        f"scikit-learn's loop for the paper's probes alone, extrapolated: {hours:.1f} CPU-hours; "
        f"sampled scores are within {np.max(gaps):.0e} of fits on the states"
    )


def _jobs(printed: str) -> Iterator[tuple[str, float]]:
    """Each finished job's rule and seconds, from the time stamps in Snakemake's log, which are whole seconds."""
    started = {}
    for stamp, entry in re.findall(r"^\[(\w{3} \w{3} +\d+ [\d:]+ \d+)\]\n((?:[^\[\n].*\n)+)", printed, re.MULTILINE):
        now = datetime.strptime(stamp, "%c")
        if finished := re.match(r"Finished jobid: (\d+) \(Rule: (\w+)\)", entry):
            yield finished[2], (now - started.get(finished[1], now)).total_seconds()
        elif job := re.search(r"^(?:Job| +jobid:) (\d+)", entry, re.MULTILINE):
            started[job[1]] = now


def _profile(printed: str) -> str:
    seconds: Counter[str] = Counter()
    for rule, taken in _jobs(printed):
        seconds[rule] += round(taken)
    return "job-seconds by rule: " + ", ".join(f"{rule} {taken}" for rule, taken in seconds.most_common() if taken)


def _gigabytes(paths: Iterable[Path]) -> float:
    return sum(path.stat().st_size for path in paths) / 1e9
