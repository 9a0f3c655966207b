"""Seeded folds and shuffles, in NumPy alone so that a probe job starts quickly."""

from itertools import combinations

import numpy as np


def group_codes(groups: np.ndarray) -> np.ndarray:
    """Return each claim's group as a number from 0: (claims,)."""
    return np.unique(groups, return_inverse=True)[1]


def holds_both_labels(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return whether each claim's group has claims of both labels: (claims,)."""
    codes = group_codes(groups)
    return (np.bincount(codes, labels) % np.bincount(codes) > 0)[codes]


def paper_folds(labels: np.ndarray, count: int | None, seed: int) -> np.ndarray:
    """Return each claim's fold, (claims,): a fold of its own, or one of `count` that are stratified by label."""
    if count is None or count >= len(labels):
        return np.arange(len(labels))
    folds = np.empty(len(labels), int)
    folds[np.lexsort([np.random.default_rng(seed).random(len(labels)), labels])] = np.arange(len(labels)) % count
    return folds


def group_folds(labels: np.ndarray, groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return each claim's fold, (claims,), with groups kept whole and the labels spread as evenly as they can be.

    Shuffling labels within groups leaves the folds the same.
    """
    codes = group_codes(groups)
    tallies = np.column_stack([np.bincount(codes, weights=labels == label) for label in np.unique(labels)])
    totals = np.zeros((min(count, len(tallies)), tallies.shape[1]))
    assigned = np.empty(len(tallies), int)
    for group in np.lexsort([np.random.default_rng(seed).random(len(tallies)), -tallies.sum(axis=1)]):
        assigned[group] = np.lexsort([totals.sum(axis=1), totals @ tallies[group]])[0]
        totals[assigned[group]] += tallies[group]
    return assigned[codes]


def shuffled_within_groups(labels: np.ndarray, groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return shuffled labels: (claims, count). Asking for more shuffles leaves the earlier ones as they were."""
    codes, rng = group_codes(groups), np.random.default_rng([seed, 1])
    places = np.argsort(codes, kind="stable")
    shuffled = np.empty((len(labels), count), labels.dtype)
    for column in shuffled.T:
        column[places] = labels[np.lexsort([rng.random(len(labels)), codes])]
    return shuffled


def fold_pairs(folds: np.ndarray) -> list[tuple[int, int]]:
    """Return every pair of different folds."""
    return list(combinations(range(folds.max() + 1), 2))


def outer_training_folds(folds: np.ndarray) -> list[np.ndarray]:
    """Return for each fold a mask of the claims outside it: (claims,)."""
    return [folds != fold for fold in range(folds.max() + 1)]


def inner_training_folds(folds: np.ndarray) -> list[np.ndarray]:
    """Return for each of `fold_pairs` a mask of the claims outside both: (claims,)."""
    return [(folds != first) & (folds != second) for first, second in fold_pairs(folds)]


def can_nest(labels: np.ndarray, folds: np.ndarray) -> bool:
    """Return whether both labels remain when any two folds are left out, as the choice of layer needs."""
    trained = inner_training_folds(folds)
    return bool(trained) and has_both_classes(labels[:, None], np.column_stack(trained))


def has_both_classes(labels: np.ndarray, trained: np.ndarray) -> bool:
    """Return whether each mask of `trained`, (claims, folds), keeps both `labels`, (claims, labellings)."""
    positives = trained.T.astype(float) @ labels
    return bool(((positives > 0) & (positives < trained.sum(axis=0)[:, None])).all())
