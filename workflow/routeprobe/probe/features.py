"""Prepare states for the solver: scale them on a training fold, and reduce them to the span of its rows."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.linalg import lapack, svd
from scipy.linalg.blas import dtrsm

_EPSILON = np.finfo(float).eps


def centred(X: np.ndarray) -> np.ndarray:
    """The intercept is free, so no shift changes a probe, not even one that has seen the held-out rows."""
    # Measured from one of the rows, a constant column is exactly zero.
    shifted = np.subtract(X, X[0], dtype=float)
    shifted -= shifted.mean(axis=0)
    return shifted


def standardized(X: np.ndarray, training_folds: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """`X`, which is centred, over each fold's standard deviations. One array is reused for all folds."""
    squares, scaled = np.square(X), np.empty_like(X)
    for trained in training_folds:
        share = trained / trained.sum()
        mean_square = share @ squares
        variance = mean_square - np.square(share @ X)
        # Where the held-out rows pulled the centre far off, that difference has lost its digits.
        doubtful = np.flatnonzero(variance < 1e-3 * mean_square)
        shifted = X[:, doubtful] - X[trained.argmax(), doubtful]
        variance[doubtful] = shifted[trained].var(axis=0)
        inverse = np.divide(1, np.sqrt(variance), out=np.zeros_like(variance), where=variance > 0)
        np.multiply(X, inverse, out=scaled)
        scaled[:, doubtful] = shifted * inverse[doubtful]
        yield scaled


def span_design(X: np.ndarray, C: float, trained: np.ndarray) -> np.ndarray:
    """At most one feature per training row, giving the same probe as `X` does; then the intercept's ones.

    An L2 probe's weights lie in the span of its training rows, so coordinates in that span will do.
    """
    rows = np.flatnonzero(trained)
    if X.shape[1] < len(rows):
        features, is_precise = X, _is_rounding_harmless(C, np.vdot(X, X))
    else:
        gram = X @ X.T
        factor, order, rank, _ = lapack.dpstrf(gram[np.ix_(rows, rows)], lower=True)
        features = dtrsm(1.0, factor[:rank, :rank], gram[rows[order[:rank] - 1]], lower=True).T
        # Centring costs one rank. If that is all, the rows are well conditioned whatever their size.
        is_full = rank >= len(rows) - 1 and factor[len(rows) - 2, len(rows) - 2] > 1e-3 * factor[0, 0]
        is_precise = is_full or _is_rounding_harmless(C, gram.trace())
    if not is_precise:
        _, singular, axes = svd(X[rows] - X[rows].mean(axis=0), full_matrices=False, lapack_driver="gesvd")
        features = X @ axes[singular > singular[0] * max(X.shape) * _EPSILON].T
    return np.column_stack([features, np.ones(len(X))])


def _is_rounding_harmless(C: float, squared_norm: float) -> bool:
    # Squaring the rows is quick, but rounds away directions that a weak penalty could still use.
    return bool(C * _EPSILON * squared_norm < 1e-7)
