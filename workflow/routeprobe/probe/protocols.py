"""The two protocols on one layer's states, and the controlled protocol's choice of layer."""

from collections.abc import Callable, Sequence

import numpy as np

from routeprobe.stats.auroc import auroc
from routeprobe.stats.folds import fold_pairs, inner_training_folds, outer_training_folds
from routeprobe.stats.logistic.features import Features, Matrix
from routeprobe.stats.logistic.held_out import Probe


def cross_validated(probe: Probe, X: Matrix, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return each claim's score from the fit without its fold: (labellings, claims). `labels` is the transpose."""
    return np.zeros(labels.T.shape) if Features.of(X).is_constant else probe.held_out(X, labels, folds).T


def inner_aurocs(probe: Probe, X: Matrix, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return for each fold the AUROC cross-validated over the other folds alone: (labellings, folds).

    A fit without folds i and j validates on j for outer fold i, and on i for outer fold j. That halves the work.
    """
    count = folds.max() + 1
    scores = np.zeros((count, *labels.T.shape))
    if not Features.of(X).is_constant:
        fits = probe.scores(X, labels, inner_training_folds(folds))
        for (first, second), fitted in zip(fold_pairs(folds), fits, strict=True):
            scores[first][:, folds == second] = fitted[folds == second].T
            scores[second][:, folds == first] = fitted[folds == first].T
    return np.column_stack([auroc(labels.T[:, folds != n], scores[n][:, folds != n]) for n in range(count)])


def choose_layers(outer: np.ndarray, inner: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each claim's score at the layer that its fold chose, (claims,), and those layers' places, (folds,).

    `outer` is each layer's `cross_validated`, (layers, claims), and `inner` its `inner_aurocs`, (layers, folds).
    """
    chosen = _best_layers(inner, np.any(outer, axis=1))
    return outer[chosen[folds], np.arange(len(folds))], chosen


def chosen_scores(
    probe: Probe, layers: Sequence[int], read: Callable[[int], Matrix], labels: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Return the scores of `choose_layers` for many labellings: (labellings, claims).

    An outer fold is fitted only at the layer that it chose.
    """
    inner, varies = [], []
    for X in map(read, layers):
        inner.append(inner_aurocs(probe, X, labels, folds))
        varies.append((inner[-1] != 0.5).any(axis=1))
        if (doubtful := ~varies[-1]).any():
            varies[-1][doubtful] = cross_validated(probe, X, labels[:, doubtful], folds).any(axis=1)
    chosen, scores = _best_layers(np.stack(inner), np.stack(varies)), np.zeros(labels.T.shape)
    for place, X in enumerate(map(read, layers)):
        for fold, trained in enumerate(outer_training_folds(folds)):
            if (wanted := (chosen[:, fold] == place) & varies[place]).any():
                scores[np.ix_(wanted, ~trained)] = next(probe.scores(X, labels[:, wanted], [trained]))[~trained].T
    return scores


def _best_layers(inner: np.ndarray, varies: np.ndarray) -> np.ndarray:
    # A constant layer scores exactly 0.5, and is chosen only where there is no other.
    return np.where(varies[..., None], inner, -1).argmax(axis=0)
