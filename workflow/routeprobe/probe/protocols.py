"""The two protocols on one layer's states, and the controlled protocol's choice of layer."""

from collections.abc import Callable, Sequence

import numpy as np

from routeprobe.stats.auroc import auroc, auroc_range
from routeprobe.stats.folds import fold_pairs, inner_training_folds, outer_training_folds
from routeprobe.stats.logistic.features import Features, Matrix
from routeprobe.stats.logistic.held_out import Probe


def cross_validated(probe: Probe, X: Matrix, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return each claim's score from the fit without its fold: (labellings, claims). `labels` is the transpose."""
    return np.zeros(labels.T.shape) if Features.of(X).is_constant else probe.held_out(X, labels, folds).T


def inner_aurocs(
    probe: Probe, X: Matrix, labels: np.ndarray, folds: np.ndarray, wanted: np.ndarray | None = None
) -> np.ndarray:
    """Return for each fold the AUROC cross-validated over the other folds alone: (labellings, folds).

    Given a mask of those that are `wanted`, the others mean nothing.
    """
    features, training = Features.of(X), inner_training_folds(folds)
    if features.is_constant:
        return np.full((labels.shape[1], folds.max() + 1), 0.5)
    if wanted is None:
        fits = list(probe.scores(features, labels, training))
    else:
        fits = [np.zeros(labels.shape) for _ in training]
        for fitted, pair, trained in zip(fits, fold_pairs(folds), training, strict=True):
            if (some := wanted[:, pair].any(axis=1)).any():
                fitted[:, some] = next(probe.scores(features, labels[:, some], [trained]))
    by_fold = enumerate(_validated(fits, folds))
    return np.column_stack([auroc(labels.T[:, folds != fold], scores) for fold, scores in by_fold])


def choose_layers(outer: np.ndarray, inner: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each claim's score at the layer that its fold chose, (claims,), and those layers' places, (folds,).

    `outer` is each layer's `cross_validated`, (layers, claims), and `inner` its `inner_aurocs`, (layers, folds).
    """
    chosen = _unless_constant(inner, np.any(outer, axis=1)).argmax(axis=0)
    return outer[chosen[folds], np.arange(len(folds))], chosen


def chosen_scores(
    probe: Probe, layers: Sequence[int], read: Callable[[int], Matrix], labels: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Return the scores of `choose_layers` for many labellings: (labellings, claims).

    Inner folds are estimated, and fitted only where the estimates leave a choice open. An outer fold is fitted only at
    the layer that it chose.
    """
    ranges, varies = zip(*(_inner_ranges(probe, X, labels, folds) for X in map(read, layers)), strict=True)
    low, high = _unless_constant(np.stack(ranges, axis=1), np.stack(varies))
    may_be_best = high >= low.max(axis=0)
    is_open = may_be_best & (may_be_best.sum(axis=0) > 1) & (low < high)
    for layer, inner, wanted in zip(layers, low, is_open, strict=True):
        if (some := wanted.any(axis=1)).any():
            inner[wanted] = inner_aurocs(probe, read(layer), labels[:, some], folds, wanted[some])[wanted[some]]
    chosen, scores = np.where(may_be_best, low, -2).argmax(axis=0), np.zeros(labels.T.shape)
    for place, X in enumerate(map(read, layers)):
        for fold, trained in enumerate(outer_training_folds(folds)):
            if (wanted := (chosen[:, fold] == place) & varies[place]).any():
                scores[np.ix_(wanted, ~trained)] = next(probe.scores(X, labels[:, wanted], [trained]))[~trained].T
    return scores


def _inner_ranges(probe: Probe, X: Matrix, labels: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest `inner_aurocs`, (2, labellings, folds), and whether any score is not 0, (labellings,)."""
    features, count = Features.of(X), folds.max() + 1
    if features.is_constant:
        return np.full((2, labels.shape[1], count), 0.5), np.zeros(labels.shape[1], bool)
    scores, errors = zip(*probe.estimates(features, labels, inner_training_folds(folds)), strict=True)
    by_fold = enumerate(zip(_validated(scores, folds), _validated(errors, folds), strict=True))
    low, high = ranges = np.stack([auroc_range(labels.T[:, folds != n], *own) for n, own in by_fold], axis=-1)
    varies = (high - low < 1).any(axis=1)
    if (doubtful := ~varies).any():
        ranges[:, doubtful] = inner_aurocs(probe, features, labels[:, doubtful], folds)
        varies[doubtful] = (low[doubtful] != 0.5).any(axis=1)
    if (doubtful := ~varies).any():
        varies[doubtful] = cross_validated(probe, features, labels[:, doubtful], folds).any(axis=1)
    return ranges, varies


def _validated(fits: Sequence[np.ndarray], folds: np.ndarray) -> list[np.ndarray]:
    """For each fold, the other claims' values from the inner fits that left them out: (labellings, other claims).

    A fit without folds i and j validates on j for outer fold i, and on i for outer fold j. That halves the work.
    """
    values = np.empty((folds.max() + 1, *fits[0].shape))
    for (first, second), fitted in zip(fold_pairs(folds), fits, strict=True):
        values[first, folds == second], values[second, folds == first] = fitted[folds == second], fitted[folds == first]
    return [own[folds != fold].T.copy() for fold, own in enumerate(values)]


def _unless_constant(inner: np.ndarray, varies: np.ndarray) -> np.ndarray:
    # A constant layer scores exactly 0.5, and is chosen only where there is no other.
    return np.where(varies[..., None], inner, -1)
