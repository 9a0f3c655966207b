"""The exact tests behind one model's verdicts. They fit no logistic probe, so they do not depend on C."""

from pathlib import Path

import numpy as np

from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.core.task import Task
from routeprobe.data.sets.counterbalance import is_mostly_sets
from routeprobe.probe.fitting import fitting
from routeprobe.stats.evidence.tests import evidence_test
from routeprobe.store.keyed import Source, write_arrays


class EvidenceTests(Task):
    """The job that runs `evidence_test` for each of a model's formats. It writes `<format>/<name>` scalars."""

    pairs: dict[str, tuple[Source, Source]]
    """By format, the files with true and with mismatched evidence."""
    layers: list[int]
    seed: int

    def run(self, target: Path) -> None:
        tests = {format: self._test(*pair) for format, pair in self.pairs.items()}
        write_arrays(target, {f"{format}/{name}": test[name] for format, test in tests.items() for name in test})

    def _test(self, true: Source, wrong: Source) -> dict[str, np.ndarray]:
        files = [true.open(self.output), wrong.open(self.output)]
        is_whole, left_out = files[0].in_whole_sets, 0
        # A few broken sets must not cost the others their exact test.
        if is_counterbalanced := is_mostly_sets(is_whole):
            left_out = len(set(files[0].groups[~is_whole]))
            files = [file.only(is_whole) for file in files]
        own, other = ({name: file.all_states(name, self.layers) for name in PAPER_POOLINGS} for file in files)
        with fitting(claims := files[0]):
            test = evidence_test(own, other, claims.labels, claims.groups, is_counterbalanced, self.seed)
        return test | {"left_out": np.array(left_out)}
