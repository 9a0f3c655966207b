"""Repeat each protocol, with its choice of layer, on labels shuffled within groups. Always with the exact solver."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.config.settings import ProbeSettings
from routeprobe.core.task import Task
from routeprobe.probe.fitting import Controls, fitting
from routeprobe.probe.grams import KeptGrams
from routeprobe.probe.protocols import chosen_scores, cross_validated
from routeprobe.stats.auroc import auroc, auroc_range
from routeprobe.stats.bootstrap import MIN_GROUPS
from routeprobe.stats.folds import holds_both_labels, paper_folds, shuffled_within_groups
from routeprobe.stats.logistic.features import Features
from routeprobe.stats.logistic.held_out import Probe
from routeprobe.store.keyed import Source, write_arrays

_NOTHING_TO_SHUFFLE = "No group holds both labels, so a shuffle within groups changes nothing."


class Permute(Task):
    """The job that scores both protocols on shuffled labels.

    It writes `<pooling>/controlled`, the true labels' AUROC and then each shuffle's, and `<pooling>/paper`, each
    shuffle's corrected AUROC at its best layer. Each is left out where the groups allow too little shuffling.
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
        folds, outer_folds = paper_folds(claims.labels, self.probe.folds, seed), self.controls.split.assign(claims)
        paper, controlled = Probe(self.probe.C, self.probe.standardize), Probe(self.probe.C, True)
        kept, results = KeptGrams(self.output / self.grams, claims, self.probe.C), {}
        is_tested, is_scored = (not why(claims.labels, claims.groups) for why in (why_no_test, why_no_shuffled_score))
        with fitting(claims):
            for pooling in PAPER_POOLINGS:
                read = partial(kept.features, pooling)
                if is_tested and outer_folds is not None:
                    chosen = chosen_scores(controlled, self.layers, read, labellings, outer_folds)
                    results[f"{pooling}/controlled"] = auroc(labellings.T, chosen)
                if is_scored and few.size:
                    results[f"{pooling}/paper"] = best_corrected(paper, self.layers, read, few, folds, seed)
        write_arrays(target, results)


def why_no_test(labels: np.ndarray, groups: np.ndarray) -> str:
    """Return why shuffles within these groups give no permutation test, or nothing where they do."""
    count = len(set(groups[holds_both_labels(labels, groups)]))
    if not count:
        return _NOTHING_TO_SHUFFLE
    if count < MIN_GROUPS:
        return f"Too few groups hold both labels for a test by shuffling: {count}, where {MIN_GROUPS} are needed."
    return ""


def why_no_shuffled_score(labels: np.ndarray, groups: np.ndarray) -> str:
    """Return why a score on labels shuffled within these groups would be no control, or nothing where it is one."""
    can_move = holds_both_labels(labels, groups)
    if not can_move.any():
        return _NOTHING_TO_SHUFFLE
    if can_move.mean() < 0.5:
        return (
            f"Only {can_move.sum()} of the {len(labels)} claims are in a group that holds both labels, so a shuffle "
            "within groups leaves most labels as they are."
        )
    return ""


def best_corrected(
    probe: Probe,
    layers: Sequence[int],
    read: Callable[[int], Features],
    labellings: np.ndarray,
    folds: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Return each labelling's corrected AUROC at its best layer under the paper's protocol: (labellings,).

    Leave-one-out is estimated first, and a layer is fitted only where it may be the best.
    """
    may_be_best, best = np.ones((len(layers), labellings.shape[1]), bool), np.full(labellings.shape[1], 0.5)
    if folds.max() + 1 == len(folds):
        estimates = (probe.estimate_leave_one_out(states, labellings) for states in map(read, layers))
        low, high = np.stack([auroc_range(labellings.T, scores.T, errors.T) for scores, errors in estimates], axis=1)
        may_be_best = np.maximum(high, 1 - low) >= np.maximum(low, 1 - high).max(axis=0)
    for layer, wanted in zip(layers, may_be_best, strict=True):
        if wanted.any():
            signed = auroc(labellings.T[wanted], _paper(probe, read(layer), labellings[:, wanted], folds, seed))
            best[wanted] = np.max([best[wanted], signed, 1 - signed], axis=0)
    return best


def _paper(probe: Probe, states: Features, labellings: np.ndarray, folds: np.ndarray, seed: int) -> np.ndarray:
    count = folds.max() + 1
    if count == len(folds):
        return cross_validated(probe, states, labellings, folds)
    # Stratified folds depend on the labels, so each shuffle has its own.
    return np.vstack([cross_validated(probe, states, y[:, None], paper_folds(y, count, seed)) for y in labellings.T])
