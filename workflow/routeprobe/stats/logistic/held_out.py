"""Fit a probe on each training fold, with either solver."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import repeat

import numpy as np
from numpy.typing import ArrayLike

from routeprobe.core.errors import InputError
from routeprobe.stats.folds import has_both_classes
from routeprobe.stats.logistic import quick_solver
from routeprobe.stats.logistic.features import Features, Matrix, Span, centred, standardized
from routeprobe.stats.logistic.quick_solver import Estimated
from routeprobe.stats.logistic.solver import decision_values

LBFGS_ITERATIONS = 1000
_FEW_FOLDS = 20  # More are fitted faster together than one by one.


def held_out_scores(X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, C: float = 1.0) -> np.ndarray:
    """Return each row's decision value, (rows,), from the L2 logistic probe fitted without it or its group.

    `X` is (rows, features), and is not scaled. `y` holds two classes, and positive values favour the one that sorts
    last, such as 1 or True.
    """
    features, labels = np.asarray(X, dtype=float), np.asarray(y)
    units = np.arange(labels.size) if groups is None else np.asarray(groups)
    if features.ndim != 2 or not features.size or not labels.shape == units.shape == features.shape[:1]:
        raise InputError(
            f"X should be (rows, features), with one y and one group per row; got {features.shape} and {labels.shape}"
        )
    if not np.isfinite(features).all():
        raise InputError("X holds a non-finite value")
    if not 0 < C < np.inf:
        raise InputError(f"C should be positive and finite, not {C}")
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) != 2 or (classes != classes).any():
        raise InputError(f"y should hold two classes, and holds {len(classes)}: {classes[:5]}")
    return Probe(C).held_out(features, codes[:, None], np.unique(units, return_inverse=True)[1])[:, 0]


@dataclass
class Probe:
    """An L2 logistic regression's settings. Its methods take states, (rows, width), and labels, (rows, labellings)."""

    C: float
    standardize: bool = False
    solver: str = "exact"
    unconverged: int = 0
    """The fits so far that stopped short of L-BFGS's tolerance."""

    def held_out(self, X: Matrix, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Return each row's score from the fit without its fold: (rows, labellings).

        `folds` numbers the folds from 0.
        """
        trained = folds[:, None] != np.arange(folds.max() + 1)
        if not has_both_classes(labels, trained):
            raise InputError("a training fold holds only one class. Each class must be in two or more folds.")
        if self.solver == "exact" and not self.standardize:
            return _exact_held_out(Features.of(X).unscaled(), labels, folds, self.C)
        scores = np.empty(labels.shape)
        for fold, fitted in zip(trained.T, self.scores(X, labels, list(trained.T)), strict=True):
            scores[~fold] = fitted[~fold]
        return scores

    def scores(self, X: Matrix, labels: np.ndarray, training_folds: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield every row's score, (rows, labellings), for each fold, which is a mask of its training rows."""
        features = Features.of(X)
        if self.solver == "exact":
            for trained, span in self._spans(features, training_folds):
                yield exact_scores(span, labels, trained, self.C)
            return
        states = features.states
        versions = standardized(centred(states), training_folds) if self.standardize else repeat(states)
        for trained, version in zip(training_folds, versions, strict=False):
            # L-BFGS stops short of the optimum, so for it the shift matters and is the training fold's own.
            shifted = version - version[trained].mean(axis=0) if self.standardize else version
            yield np.column_stack([self._lbfgs(shifted, y, trained) for y in labels.T])

    def estimates(self, X: Matrix, labels: np.ndarray, training_folds: Sequence[np.ndarray]) -> Iterator[Estimated]:
        """Yield estimates of the exact solver's `scores`, which for many labellings take a fraction of its time."""
        for trained, span in self._spans(Features.of(X), training_folds):
            if (gram := span.precise_gram(self.C, trained)) is None:
                yield Estimated(exact_scores(span, labels, trained, self.C), np.zeros(labels.shape))
            else:
                yield quick_solver.estimate(self.C * gram, labels, trained)

    def estimate_leave_one_out(self, X: Matrix, labels: np.ndarray) -> Estimated:
        """Return an estimate of the exact solver's `held_out` with a fold for each row, or NaN where none is quick."""
        gram = None if self.standardize else Features.of(X).unscaled().precise_gram(self.C, np.ones(len(labels), bool))
        if gram is None or not gram.any():
            return Estimated(*np.full((2, *labels.shape), np.nan))
        return quick_solver.estimate_leave_one_out(self.C * gram, labels)

    def _spans(self, features: Features, training_folds: Sequence[np.ndarray]) -> Iterator[tuple[np.ndarray, Span]]:
        spans = features.scaled(training_folds) if self.standardize else repeat(features.unscaled())
        return zip(training_folds, spans, strict=False)

    def _lbfgs(self, X: np.ndarray, y: np.ndarray, trained: np.ndarray) -> np.ndarray:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            model = LogisticRegression(C=self.C, solver="lbfgs", max_iter=LBFGS_ITERATIONS).fit(X[trained], y[trained])
        self.unconverged += any(warning.category is ConvergenceWarning for warning in caught)
        return model.decision_function(X)


def exact_scores(span: Span, labels: np.ndarray, trained: np.ndarray, C: float) -> np.ndarray:
    """Return every row's score from a fit on the `trained` rows: (rows, labellings)."""
    # Copies of a row must tie. The quick solver's rounding is coarse enough to part them now and then.
    gram = None if span.may_hold_copies else span.precise_gram(C, trained)
    scores = np.full(labels.shape, np.nan) if gram is None else quick_solver.fit(C * gram, labels, trained)
    if (left := np.isnan(scores).any(axis=0)).any():
        scores[:, left] = decision_values(span.design(C, trained), labels[:, left], trained[:, None], C)
    return exact_scores(Span.of(span.rows), labels, trained, C) if span.is_too_coarse(scores) else scores


def _exact_held_out(span: Span, labels: np.ndarray, folds: np.ndarray, C: float) -> np.ndarray:
    every_row, fold_count = np.ones(len(folds), bool), folds.max() + 1
    gram, design = span.precise_gram(C, every_row), cache(partial(span.design, C, every_row))
    if gram is not None and fold_count < len(folds) and fold_count <= _FEW_FOLDS:
        scores = np.empty(labels.shape)
        for fold in range(fold_count):
            scores[folds == fold] = exact_scores(span, labels, folds != fold, C)[folds == fold]
        return scores
    scores = np.full(labels.shape, np.nan)
    if gram is not None and fold_count == len(folds):
        scores = quick_solver.leave_one_out(C * gram, labels)
    for y, column in zip(labels.T, scores.T, strict=True):
        if (rows := np.flatnonzero(np.isnan(column))).size:
            left, places = np.unique(folds[rows], return_inverse=True)
            column[rows] = decision_values(design(), y[:, None], folds[:, None] != left, C)[rows, places]
    return _exact_held_out(Span.of(span.rows), labels, folds, C) if span.is_too_coarse(scores) else scores
