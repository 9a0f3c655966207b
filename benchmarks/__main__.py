"""Measure each row of docs/performance.md beside its baseline."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import extraction, paper_size, probes
from benchmarks.harness import real_study

ROWS = {
    row.__name__: row
    for row in (
        probes.probe,
        probes.probe_large,
        extraction.extraction,
        extraction.memory,
        extraction.scaling,
        extraction.knockout,
        paper_size.rerun,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--scitab", help="sci_tab.json, if it is not to be downloaded")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="results") as scratch:
        study = real_study(options.scitab, Path(scratch))
        for name in options.only:
            for line in ROWS[name](study, Path(scratch)):
                print(f"{name}: {line}", flush=True)
