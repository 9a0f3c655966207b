"""A held-out ridge probe that tells a set's two sides apart, fitted again for every exchange of sides.

A row's target is `centre + side * sign * gap`, where `centre`, `sign` and `gap` are its set's. Ridge predictions are
linear in the targets, so one inverse serves all sign vectors, the choice of layer and penalty included.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from routeprobe.core.errors import InputError
from routeprobe.stats.ridge import PENALTIES, Ridge

_ROUNDING = 1e-5  # Float32 states that should be equal differ by less than this share of their size.
_TIE = 1e-7
_MOST_ROWS, _NEARLY_ALL = 512, 0.999


class Targets(NamedTuple):
    """What a probe predicts for each row of each set."""

    sides: np.ndarray
    """+1 or -1 for each row of a set."""
    centres: np.ndarray
    gaps: np.ndarray
    """Both are (sets, outputs)."""


class Fit(NamedTuple):
    """The scores, (sign vectors, sets), of the probe that each set's training folds chose."""

    error: np.ndarray
    """Its squared error when one training set at a time is left out."""
    accuracy: np.ndarray
    """Its accuracy on the set."""


def _products(states: np.ndarray) -> np.ndarray | None:
    """Return the inner products of the standardised states, or None for a constant layer. No label is used."""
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
    """Return the held-out scores of the layer and penalty that do best on each fold's training sets.

    `layers` are (rows, width), set after set. `folds` is (sets,), and `signs` is (sign vectors, sets).
    """
    best = Fit(np.full(signs.shape, np.inf), np.full(signs.shape, 0.5))
    splits = [_Split(targets, folds == fold, signs) for fold in np.unique(folds)]
    for products in map(_products, layers):
        if products is not None:
            for split in splits:
                split.improve(best, products)
    return best


def better_of(first: Fit, second: Fit) -> Fit:
    """Return, for each sign vector and set, the fit with the smaller error on the training sets."""
    is_second = second.error < first.error
    return Fit(np.minimum(first.error, second.error), np.where(is_second, second.accuracy, first.accuracy))


def directions(states: np.ndarray) -> int:
    """Return how many principal directions hold nearly all the variance of standardised states, (..., width)."""
    rows = states.reshape(-1, states.shape[-1])
    products = _products(np.random.default_rng(0).permutation(rows)[:_MOST_ROWS])
    if products is None:
        return 0
    variances = np.linalg.eigvalsh(products)[::-1]
    return 1 + int((np.cumsum(variances) < _NEARLY_ALL * variances.sum()).sum())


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
            ridge = Ridge(training, penalty)
            duals = ridge.inverse @ self._columns
            error = self._squared_error(ridge.left_out_residuals(duals, np.arange(len(training)) // self._size))
            # Rounding must not decide between equal layers.
            improved = np.flatnonzero(error < best.error[:, self._tested[0]] * (1 - _TIE))
            if improved.size:
                predicted = products[self._test_block] @ duals + ridge.intercept(self._columns)
                places = np.ix_(improved, self._tested)
                best.error[places] = error[improved, None]
                best.accuracy[places] = self._accuracy(predicted, improved)

    def _squared_error(self, residuals: np.ndarray) -> np.ndarray:
        of_sides, of_centres = residuals[:, : self._count], residuals[:, self._count :]
        quadratic = (of_sides.T @ of_sides) * (self._gaps @ self._gaps.T)
        linear = 2 * (of_sides.T @ of_centres * self._gaps).sum(axis=1)
        return np.einsum("ij,ij->i", self._signs @ quadratic + linear, self._signs) + np.square(of_centres).sum()

    def _accuracy(self, predicted: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        of_sides, of_centres = predicted[:, : self._count], predicted[:, self._count :]
        lean = self._signs[vectors] @ (of_sides * (self._test_gaps @ self._gaps.T)).T
        lean += ((of_centres - self._test_centres) * self._test_gaps).sum(axis=1)
        lean = lean.reshape(len(vectors), -1, self._size) * self._sides * self._test_signs[vectors, :, None]
        return 0.5 + 0.5 * np.where(np.abs(lean) > _TIE, np.sign(lean), 0).mean(axis=2)
