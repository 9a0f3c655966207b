"""Each layer's score within each training fold, by which the controlled protocol chooses a layer."""

from pathlib import Path

import numpy as np

from routeprobe.core.task import Task
from routeprobe.probe.fitting import Controls, distinct_poolings, fitting
from routeprobe.probe.grams import KeptGrams
from routeprobe.probe.protocols import inner_aurocs
from routeprobe.stats.logistic.held_out import Probe
from routeprobe.store.keyed import Source, write_arrays


class InnerFolds(Task):
    """The job that scores each layer within each training fold, always by the exact solver.

    It writes `<condition>/<pooling>` arrays of AUROCs, (layers, folds). The conditions that show one kind of evidence
    share a job, which keeps a cluster's jobs few.
    """

    sources: dict[str, Source]
    grams: dict[str, str]
    layers: list[int]
    controls: Controls

    def run(self, target: Path) -> None:
        probe, results = Probe(self.controls.C, True), {}
        for name, source in self.sources.items():
            claims = source.open(self.output)
            if (folds := self.controls.split.assign(claims)) is None:
                continue
            kept, labels = KeptGrams(self.output / self.grams[name], claims, probe.C), claims.labels[:, None]
            with fitting(claims):
                for pooling in distinct_poolings(claims):
                    by_layer = [inner_aurocs(probe, kept.features(pooling, n), labels, folds) for n in self.layers]
                    results[f"{name}/{pooling}"] = np.vstack(by_layer)
        write_arrays(target, results)
