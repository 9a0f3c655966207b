"""Prepare states for the solver: scale them on a training fold, and reduce them to the span of its rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, svd
from scipy.linalg.blas import dtrsm

_EPSILON = np.finfo(float).eps
_FOLDS_AT_ONCE = 32
LARGEST_PACKED_SCORE = 50


def centred(X: np.ndarray) -> np.ndarray:
    """Return `X`, (rows, width), less its mean row.

    The intercept is free, so no shift changes a probe, not even one that has seen the held-out rows.
    """
    # Measured from one of the rows, a constant column is exactly zero.
    shifted = np.subtract(X, X[0], dtype=float)
    shifted -= shifted.mean(axis=0)
    return shifted


def scalers(X: np.ndarray, training_folds: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return each fold's means and inverse standard deviations of `X`, which is centred: (folds, width).

    The inverse is zero for a constant column.
    """
    shares = np.array([trained / trained.sum() for trained in training_folds])
    means, mean_squares = shares @ X, shares @ np.square(X)
    variances = mean_squares - np.square(means)
    for trained, variance, mean_square in zip(training_folds, variances, mean_squares, strict=True):
        # Where the held-out rows pulled the centre far off, that difference has lost its digits.
        doubtful = np.flatnonzero(variance < 1e-3 * mean_square)
        variance[doubtful] = (X[:, doubtful][trained] - X[trained.argmax(), doubtful]).var(axis=0)
    return means, np.divide(1, np.sqrt(variances), out=np.zeros_like(variances), where=variances > 0)


def standardized(X: np.ndarray, training_folds: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield `X`, which is centred, over each fold's standard deviations. One array is reused for all folds."""
    scaled = np.empty_like(X)
    for first in range(0, len(training_folds), _FOLDS_AT_ONCE):
        for mean, inverse in zip(*scalers(X, training_folds[first : first + _FOLDS_AT_ONCE]), strict=True):
            np.multiply(X, inverse, out=scaled)
            # Such an offset would swamp the other columns in the rows' inner products.
            far = np.flatnonzero(np.abs(mean * inverse) > 30)
            scaled[:, far] = (X[:, far] - mean[far]) * inverse[far]
            yield scaled


class Features:
    """One layer's states, (rows, width), which are read only once something needs them."""

    def __init__(self, read: Callable[[], np.ndarray]) -> None:
        self._read = read

    @staticmethod
    def of(X: "np.ndarray | Features") -> "Features":
        """Return `X` as features, whichever kind it is."""
        return X if isinstance(X, Features) else Features(lambda: X)

    @cached_property
    def states(self) -> np.ndarray:
        """The states as they were stored."""
        return self._read()

    @property
    def is_constant(self) -> bool:
        """Whether all rows are the same, as the last token's embedding is.

        Leave-one-out would score such a layer 0, which the flip would turn into 100.
        """
        return bool((self.states[0] == self.states).all())

    def unscaled(self) -> "Span":
        """Return the span of the centred states."""
        return Span.of(centred(self.states))

    def scaled(self, training_folds: Sequence[np.ndarray]) -> Iterator["Span"]:
        """Yield the span of the states as standardised on each fold. Each is valid until the next is taken."""
        return map(Span.of, standardized(centred(self.states), training_folds))


Matrix = np.ndarray | Features


class Span:
    """Centred rows, known by their inner products. An L2 probe's weights lie in their span, so it needs no more."""

    def __init__(self, gram: np.ndarray | None, rows: Callable[[], np.ndarray], is_packed: bool = False) -> None:
        self.gram, self._rows, self._is_packed = gram, rows, is_packed

    @staticmethod
    def of(X: np.ndarray) -> "Span":
        """Return the span of these rows. It has no Gram matrix where the rows themselves are the smaller."""
        return Span(X @ X.T if X.shape[1] >= len(X) else None, lambda: X)

    @property
    def rows(self) -> np.ndarray:
        """The rows themselves, (rows, width), which may have to be read."""
        return self._rows()

    @property
    def may_hold_copies(self) -> bool:
        """Whether two rows have the same length, as the image tokens' means of twins do."""
        if self.gram is None:
            return True
        lengths = np.sort(self.gram.diagonal())
        return bool((lengths[1:] <= lengths[:-1] * (1 + 1e-12)).any())

    def is_too_coarse(self, scores: np.ndarray) -> bool:
        """Return whether these scores need the rows, as packing moves a score by a share of the largest."""
        return self._is_packed and bool(np.abs(scores).max() > LARGEST_PACKED_SCORE)

    def precise_gram(self, C: float, trained: np.ndarray) -> np.ndarray | None:
        """Return the Gram matrix, (rows, rows), or None where its rounding could change the probe."""
        if self.gram is None or _is_rounding_harmless(C, self.gram.trace()):
            return self.gram
        factor, _, rank = _pivoted_cholesky(self.gram, trained)
        # Centring costs one rank. If that is all, the rows are well conditioned whatever their size.
        needed = len(factor) - 1
        return self.gram if rank >= needed and factor[needed - 1, needed - 1] > 1e-3 * factor[0, 0] else None

    def design(self, C: float, trained: np.ndarray) -> np.ndarray:
        """Return features that give the same probe as the rows do, then a column of ones: (rows, features + 1)."""
        if (gram := self.precise_gram(C, trained)) is not None:
            factor, pivots, rank = _pivoted_cholesky(gram, trained)
            features = dtrsm(1.0, factor[:rank, :rank], gram[pivots[:rank]], lower=True).T
        else:
            features = X = self.rows
            if not _is_rounding_harmless(C, np.vdot(X, X)):
                fitted = X[trained] - X[trained].mean(axis=0)
                _, singular, axes = svd(fitted, full_matrices=False, lapack_driver="gesvd")
                features = X @ axes[singular > singular[0] * max(X.shape) * _EPSILON].T
        return np.column_stack([features, np.ones(len(features))])


def _pivoted_cholesky(gram: np.ndarray, trained: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    rows = np.flatnonzero(trained)
    factor, order, rank, _ = lapack.dpstrf(gram[rows][:, rows], lower=True)
    return factor, rows[order - 1], rank


def _is_rounding_harmless(C: float, squared_norm: float) -> bool:
    # Squaring the rows is quick, but rounds away directions that a weak penalty could still use.
    return bool(C * _EPSILON * squared_norm < 1e-7)
