"""Repeat each protocol, with its choice of layer, on labels shuffled within groups. Always with the exact solver."""

from functools import partial
from pathlib import Path

import numpy as np

from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.config.settings import ProbeSettings
from routeprobe.core.task import Task
from routeprobe.probe.fitting import Controls, fitting
from routeprobe.probe.grams import KeptGrams
from routeprobe.probe.protocols import chosen_scores, cross_validated
from routeprobe.stats.auroc import auroc
from routeprobe.stats.folds import paper_folds, shuffled_within_groups
from routeprobe.stats.logistic.features import Features
from routeprobe.stats.logistic.held_out import Probe
from routeprobe.store.keyed import Source, write_arrays


class Permute(Task):
    """Writes `<pooling>/controlled`, the true labels' AUROC and then each shuffle's, and `<pooling>/paper`.

    The latter is signed, by layer and shuffle.
    """

    source: Source
    grams: str
    layers: list[int]
    probe: ProbeSettings
    controls: Controls
    permutations: int
    paper_shuffles: int

    def run(self, target: Path) -> None:
        claims, seed = self.source.open(self.output), self.controls.seed
        shuffles = shuffled_within_groups(claims.labels, claims.groups, self.permutations, seed)
        labellings, few = np.column_stack([claims.labels, shuffles]), shuffles[:, : self.paper_shuffles]
        folds, outer_folds = paper_folds(claims.labels, self.probe.folds, seed), self.controls.assign_folds(claims)
        paper, controlled = Probe(self.probe.C, self.probe.standardize), Probe(self.probe.C, True)
        kept, results = KeptGrams(self.output / self.grams, claims), {}
        with fitting(claims):
            for pooling in PAPER_POOLINGS:
                if outer_folds is not None:
                    read = partial(kept.features, pooling)
                    chosen = chosen_scores(controlled, self.layers, read, labellings, outer_folds)
                    results[f"{pooling}/controlled"] = auroc(labellings.T, chosen)
                if few.size:
                    scores = [_paper(paper, kept.features(pooling, n), few, folds, seed) for n in self.layers]
                    results[f"{pooling}/paper"] = auroc(few.T, np.stack(scores))
        write_arrays(target, results)


def _paper(probe: Probe, states: Features, labellings: np.ndarray, folds: np.ndarray, seed: int) -> np.ndarray:
    count = folds.max() + 1
    if count == len(folds):
        return cross_validated(probe, states, labellings, folds)
    # Stratified folds depend on the labels, so each shuffle has its own.
    return np.vstack([cross_validated(probe, states, y[:, None], paper_folds(y, count, seed)) for y in labellings.T])
