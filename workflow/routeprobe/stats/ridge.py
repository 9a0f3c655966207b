"""A held-out ridge probe that tells a set's two sides apart, fitted again for every exchange of sides.

A row's target is `centre + side * sign * gap`, where `centre`, `sign` and `gap` are its set's. Ridge predictions are
linear in the targets, so one inverse serves all sign vectors, the choice of layer and penalty included.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from routeprobe.core.errors import InputError

PENALTIES = (1e-4, 3e-3, 0.1, 3.0)
"""As shares of a standardised state's mean squared length."""
_ROUNDING = 1e-5  # Float32 states that should be equal differ by less than this share of their size.
_TIE = 1e-7


class Targets(NamedTuple):
    sides: np.ndarray
    """+1 or -1 for each row of a set."""
    centres: np.ndarray
    gaps: np.ndarray
    """Both are (sets, outputs)."""


class Fit(NamedTuple):
    """For each sign vector and set, the probe that the set's training folds chose."""

    error: np.ndarray
    """Its squared error when one training set at a time is left out."""
    accuracy: np.ndarray
    """Its accuracy on the set."""


def kernel(states: np.ndarray) -> np.ndarray | None:
    """Inner products of the standardised states, or None for a constant layer. No label is used."""
    if not np.isfinite(states).all():
        raise InputError("a diagnosis needs finite activations")
    features = np.subtract(states, states[0], dtype=float)
    features -= features.mean(axis=0)
    spread = np.sqrt(np.einsum("ij,ij->j", features, features) / len(features))
    varies = spread > _ROUNDING * np.abs(states[0])
    if not varies.any():
        return None
    features *= np.divide(1, spread, out=np.zeros_like(spread), where=varies)
    return features @ features.T / varies.sum()


def best_fit(layers: Iterable[np.ndarray], targets: Targets, folds: np.ndarray, signs: np.ndarray) -> Fit:
    """`layers` are (rows, width), set after set. `folds` has an entry per set, and `signs` is (vectors, sets)."""
    best = Fit(np.full(signs.shape, np.inf), np.full(signs.shape, 0.5))
    splits = [_Split(targets, folds == fold, signs) for fold in np.unique(folds)]
    for products in map(kernel, layers):
        if products is not None:
            for split in splits:
                split.improve(best, products)
    return best


def better_of(first: Fit, second: Fit) -> Fit:
    is_second = second.error < first.error
    return Fit(np.minimum(first.error, second.error), np.where(is_second, second.accuracy, first.accuracy))


class _Split:
    def __init__(self, targets: Targets, is_held_out: np.ndarray, signs: np.ndarray) -> None:
        self._sides, self._size = targets.sides, len(targets.sides)
        self._tested, trained = np.flatnonzero(is_held_out), np.flatnonzero(~is_held_out)
        self._count = len(trained)
        is_test_row = np.repeat(is_held_out, self._size)
        self._training_block, self._test_block = np.ix_(~is_test_row, ~is_test_row), np.ix_(is_test_row, ~is_test_row)
        self._signs, self._test_signs = signs[:, trained], signs[:, self._tested]
        self._gaps = targets.gaps[trained]
        self._test_gaps, self._test_centres = (
            np.repeat(part[self._tested], self._size, axis=0) for part in (targets.gaps, targets.centres)
        )
        # Every sign vector's targets are sums of these columns: each set's sides, then the centres.
        self._columns = np.column_stack(
            [np.kron(np.eye(self._count), self._sides[:, None]), np.repeat(targets.centres[trained], self._size, 0)]
        )

    def improve(self, best: Fit, products: np.ndarray) -> None:
        """Put this layer's probes into `best` wherever they do better on the training sets."""
        training = products[self._training_block]
        for penalty in PENALTIES:
            inverse = np.linalg.inv(training + penalty * np.eye(len(training)))
            totals = inverse.sum(axis=0)
            inverse -= np.outer(totals, totals / totals.sum())  # Frees the intercept.
            weights = inverse @ self._columns
            error = self._left_out_error(inverse, weights)
            # Rounding must not decide between equal layers.
            improved = np.flatnonzero(error < best.error[:, self._tested[0]] * (1 - _TIE))
            if improved.size:
                intercepts = totals @ self._columns / totals.sum()
                places = np.ix_(improved, self._tested)
                best.error[places] = error[improved, None]
                best.accuracy[places] = self._accuracy(products[self._test_block] @ weights + intercepts, improved)

    def _left_out_error(self, inverse: np.ndarray, weights: np.ndarray) -> np.ndarray:
        count, size, each = self._count, self._size, np.arange(self._count)
        blocks = inverse.reshape(count, size, count, size)[each, :, each]
        residuals = (np.linalg.inv(blocks) @ weights.reshape(count, size, -1)).reshape(count * size, -1)
        of_sides, of_centres = residuals[:, :count], residuals[:, count:]
        quadratic = (of_sides.T @ of_sides) * (self._gaps @ self._gaps.T)
        linear = 2 * (of_sides.T @ of_centres * self._gaps).sum(axis=1)
        return np.einsum("ij,ij->i", self._signs @ quadratic + linear, self._signs) + np.square(of_centres).sum()

    def _accuracy(self, predicted: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        of_sides, of_centres = predicted[:, : self._count], predicted[:, self._count :]
        lean = self._signs[vectors] @ (of_sides * (self._test_gaps @ self._gaps.T)).T
        lean += ((of_centres - self._test_centres) * self._test_gaps).sum(axis=1)
        lean = lean.reshape(len(vectors), -1, self._size) * self._sides * self._test_signs[vectors, :, None]
        return 0.5 + 0.5 * (np.sign(lean) * (np.abs(lean) > _TIE)).mean(axis=2)
