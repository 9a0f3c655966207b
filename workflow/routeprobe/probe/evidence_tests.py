"""The exact tests behind one model's verdicts. They fit no logistic probe, so they do not depend on C."""

from pathlib import Path

import numpy as np

from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.core.task import Task
from routeprobe.probe.fitting import fitting
from routeprobe.stats.evidence.tests import evidence_test
from routeprobe.store.keyed import Source, write_arrays


class EvidenceTests(Task):
    """Writes `<format>/<name>` scalars."""

    pairs: dict[str, tuple[Source, Source]]
    """By format, the files with true and with mismatched evidence."""
    layers: list[int]
    seed: int

    def run(self, target: Path) -> None:
        tests = {format: self._test(*pair) for format, pair in self.pairs.items()}
        write_arrays(target, {f"{format}/{name}": test[name] for format, test in tests.items() for name in test})

    def _test(self, true: Source, wrong: Source) -> dict[str, np.ndarray]:
        files = true.open(self.output), wrong.open(self.output)
        own, other = ({name: file.all_states(name, self.layers) for name in PAPER_POOLINGS} for file in files)
        with fitting(claims := files[0]):
            return evidence_test(own, other, claims.labels, claims.groups, claims.is_counterbalanced, self.seed)
