"""Probe one block of layers of one activation file, under both protocols."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from routeprobe.config.settings import ProbeSettings
from routeprobe.core.task import Task
from routeprobe.probe.fitting import Controls, distinct_poolings, fitting
from routeprobe.probe.grams import KeptGrams
from routeprobe.probe.limits import require_practical
from routeprobe.probe.protocols import cross_validated
from routeprobe.stats.folds import paper_folds
from routeprobe.stats.logistic.held_out import Probe
from routeprobe.store.keyed import Source, write_arrays


class ProbeLayers(Task):
    """The job that fits both protocols' probes on a block of layers.

    It writes `<pooling>/<name>` arrays with a row per layer. The controlled ones are absent with too few groups.
    """

    source: Source
    grams: str
    layers: list[int]
    probe: ProbeSettings
    controls: Controls
    is_controlled: bool

    def run(self, target: Path) -> None:
        claims = self.source.open(self.output)
        require_practical(len(claims.labels), self.probe)
        protocols = {
            "paper": (self.probe.standardize, paper_folds(claims.labels, self.probe.folds, self.controls.seed))
        }
        if self.is_controlled and (outer_folds := self.controls.split.assign(claims)) is not None:
            protocols["controlled"] = (True, outer_folds)
        kept = KeptGrams(self.output / self.grams, claims, self.probe.C)
        results: dict[str, list[ArrayLike]] = defaultdict(list)
        with fitting(claims):
            for layer in self.layers:
                for pooling in distinct_poolings(claims):
                    states = kept.features(pooling, layer)
                    results[f"{pooling}/constant"].append(states.is_constant)
                    for protocol, (standardize, folds) in protocols.items():
                        probe = Probe(self.probe.C, standardize, self.probe.solver)
                        scores = cross_validated(probe, states, claims.labels[:, None], folds)
                        results[f"{pooling}/{protocol}"].append(scores[0])
                        results[f"{pooling}/{protocol}_unconverged"].append(probe.unconverged)
        write_arrays(target, {name: np.stack(rows) for name, rows in results.items()})
