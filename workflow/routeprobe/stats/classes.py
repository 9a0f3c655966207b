"""Scores of a probe with two classes or more. Classes are numbered from 0, and each is set against the rest."""

from dataclasses import replace

import numpy as np

from routeprobe.stats.auroc import predictions, rounded
from routeprobe.stats.bootstrap import Bootstrap, Estimate


def one_against_rest(classes: np.ndarray) -> np.ndarray:
    """Return the labellings that a probe is fitted to: (rows, labellings). Two classes need only one."""
    count = classes.max() + 1
    return (classes[:, None] == np.arange(1 if count == 2 else 0, count)).astype(int)


def predicted_classes(scores: np.ndarray) -> np.ndarray:
    """Return the class that each row's scores, (labellings, rows), stand for: (rows,)."""
    return predictions(scores[0]) if len(scores) == 1 else rounded(scores).argmax(axis=0)


def macro_f1(classes: np.ndarray, predicted: np.ndarray) -> float:
    """Return the mean of the classes' F1. Both arrays are (rows,)."""
    cases = np.bincount(np.concatenate([classes, predicted]))
    return float(np.mean(2 * np.bincount(classes, classes == predicted) / cases))


class ClassBootstrap:
    """Resamples of whole groups, which are the same for every class. Scores are (labellings, rows)."""

    def __init__(self, classes: np.ndarray, groups: np.ndarray, count: int, seed: int) -> None:
        self._classes = classes
        self._each = [Bootstrap(labels, groups, count, seed) for labels in one_against_rest(classes).T]

    def auroc(self, scores: np.ndarray) -> Estimate:
        """Return the mean of the labellings' signed AUROCs."""
        each = [bootstrap.auroc(own) for bootstrap, own in zip(self._each, scores, strict=True)]
        value, draws = np.mean([one.value for one in each]), np.mean([one.draws for one in each], axis=0)
        return replace(each[0], value=float(value), draws=draws, not_made=max(one.not_made for one in each))

    def accuracy(self, scores: np.ndarray) -> Estimate:
        """Return the share of rows whose own class is predicted."""
        return self._each[0].share(predicted_classes(scores) == self._classes)
