"""Measure each row of docs/performance.md beside its baseline."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import (
    browser,
    edits,
    engine,
    explain,
    explanation,
    extraction,
    heads,
    many_questions,
    paper_size,
    probes,
    served,
    shards,
    small_study,
    suite,
)
from benchmarks.harness import Bench

ROWS: dict[str, Callable[[Bench], Iterator[str]]] = {
    "edit": edits.edit,
    "relabel": edits.relabel,
    "new_tokens": edits.new_tokens,
    "loads": edits.loads,
    "shards": shards.shards,
    "shared_evidence": lambda _: engine.shared_evidence(),
    "decoding": lambda _: engine.decoding(),
    "fair_baseline": lambda _: engine.fair_baseline(),
    "rerun": paper_size.rerun,
    "demo_disk": paper_size.demo_disk,
    "probe_large": probes.probe_large,
    "probe": probes.probe,
    "plain_loop": extraction.beside_plain_loop,
    "nnsight": extraction.beside_nnsight,
    "memory": extraction.memory,
    "scaling": extraction.scaling,
    "knockout": extraction.knockout,
    "heads": heads.beside_nnsight,
    "floor": heads.floor,
    "browser": browser.browser,
    "explain": explain.explain,
    "many_questions": many_questions.many_questions,
    "explanation": explanation.explanation,
    "served": served.served,
    "small_study": small_study.small_study,
    "check": small_study.check,
    "tests": suite.tests,
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--scitab", type=Path, help="sci_tab.json, if it is not to be downloaded")
    parser.add_argument("--activations", type=Path, help="the SciTab run's HDF5 files, if they lie in another folder")
    options = parser.parse_args(arguments)
    Path("results").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir="results") as scratch:
        bench = Bench(Path(scratch).absolute(), options.scitab, options.activations)
        for name in options.only:
            for line in ROWS[name](bench):
                print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
