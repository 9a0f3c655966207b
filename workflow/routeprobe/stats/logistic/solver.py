"""L2 logistic regression with an unpenalised intercept, solved to its optimum for many folds at once.

Folds share one design matrix and differ in their labels or in the rows that they leave out. So each Newton step for
all of them is a few matrix products: conjugate gradients, preconditioned by the Hessian that they have on average.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.linalg.blas import dtrsm
from scipy.special import expit

_TOLERANCE = 1e-6  # On a Newton step's change to any decision value. The error after that step is far smaller.
_TOGETHER_STEPS, _ALONE_STEPS = 30, 300
_CG_STEPS, _CG_REDUCTION = 60, 1e-2
_SAFE_CHANGE = 0.5  # The loss is near enough to quadratic over this range that a whole step descends.
_CHUNK = 1024


def decision_values(design: np.ndarray, labels: np.ndarray, trained: np.ndarray, C: float) -> np.ndarray:
    """Return every row's decision value under each fold's probe: (rows, folds).

    `labels` and the boolean `trained` are (rows, folds). Either may have one column that serves all folds.
    """
    penalty = np.append(np.full(design.shape[1] - 1, 1 / C), 0)[:, None]
    signs = 2.0 * labels - 1
    start = np.zeros((design.shape[1], 1))
    if trained.shape[1] == 1:
        rows = trained[:, 0]
        fitted, signs, trained = design[rows], signs[rows], trained[rows]
    else:
        fitted = design
        if labels.shape[1] == 1:
            start = _fit(design, signs, np.ones_like(signs), penalty, start)
    signs, included = np.broadcast_arrays(signs, trained.astype(float))
    chunks = [slice(first, first + _CHUNK) for first in range(0, signs.shape[1], _CHUNK)]
    return design @ np.hstack([_fit(fitted, signs[:, part], included[:, part], penalty, start) for part in chunks])


def _fit(
    design: np.ndarray, signs: np.ndarray, included: np.ndarray, penalty: np.ndarray, start: np.ndarray
) -> np.ndarray:
    fold_count = signs.shape[1]
    solutions = np.repeat(start, fold_count, axis=1)
    active = np.arange(fold_count)
    weights, scores = solutions.copy(), np.repeat(design @ start, fold_count, axis=1)
    for _ in range(_ALONE_STEPS if fold_count == 1 else _TOGETHER_STEPS):
        wrong = expit(-signs * scores)
        residuals = included * wrong
        gradient = penalty * weights - design.T @ (signs * residuals)
        step, is_solved = _newton_step(design, residuals * (1 - wrong), penalty, gradient)
        change = design @ step
        largest = np.abs(change).max(axis=0)
        length = np.ones(len(active))
        if (far := np.flatnonzero(largest > _SAFE_CHANGE)).size:
            margins, shift = (signs * scores)[:, far], (signs * change)[:, far]
            length[far] = _step_length(margins, shift, included[:, far], weights[:, far], step[:, far], penalty)
        weights += length * step
        scores += length * change
        solutions[:, active] = weights
        going = ~(is_solved & (largest < _TOLERANCE * np.maximum(1, np.abs(scores).max(axis=0) / 1e3)))
        if not going.any():
            return solutions
        if not going.all():
            active = active[going]
            weights, scores, signs, included = (part[:, going] for part in (weights, scores, signs, included))
    if fold_count == 1:
        raise ArithmeticError("the probe did not converge. Lower C, or standardise the features.")
    # Folds far from the average get Newton's method with their own Hessian.
    for place, fold in enumerate(active):
        solutions[:, [fold]] = _fit(design, signs[:, [place]], included[:, [place]], penalty, weights[:, [place]])
    return solutions


def _newton_step(
    design: np.ndarray, curvature: np.ndarray, penalty: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    average = curvature.mean(axis=1, keepdims=True)
    weighted = design * np.sqrt(average)
    hessian = weighted.T @ weighted
    # The tiny ridge changes the step, never the optimum, and keeps saturated fits positive definite.
    hessian.flat[:: len(hessian) + 1] = hessian.diagonal() * (1 + 1e-13) + penalty[:, 0] + 1e-300
    factor, _ = lapack.dpotrf(hessian.T, lower=True, overwrite_a=True)
    if curvature.shape[1] == 1:
        return -lapack.dpotrs(factor, gradient, lower=True)[0], np.ones(1, bool)
    whitened = dtrsm(1.0, factor, design.T, lower=True)
    target = dtrsm(-1.0, factor, gradient, lower=True)
    solution, is_solved = _conjugate_gradients(whitened, curvature - average, target)
    return dtrsm(1.0, factor, solution, lower=True, trans_a=True), is_solved


def _conjugate_gradients(whitened: np.ndarray, excess: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve (I + W diag(excess) W') x = target for each column.

    Single precision is enough for a step, since the gradient that judges it is in double precision.
    """
    scale = np.sqrt(np.einsum("ij,ij->j", target, target)) + 1e-300
    unit = np.abs(whitened).max()
    matrix, excess = (whitened / unit).astype(np.float32), _single(excess * unit**2)
    residual = _single(target / scale)
    solution, direction = np.zeros_like(residual), residual.copy()
    size = np.einsum("ij,ij->j", residual, residual)
    is_sound = np.ones(len(size), bool)
    for _ in range(_CG_STEPS):
        going = is_sound & (size > _CG_REDUCTION**2)
        if not going.any():
            break
        product = direction + matrix @ (excess * (matrix.T @ direction))
        curvature = np.einsum("ij,ij->j", direction, product)
        is_sound &= ~going | (curvature > 1e-4 * np.einsum("ij,ij->j", direction, direction))
        going &= is_sound
        length = np.divide(size, curvature, out=np.zeros_like(size), where=going)
        solution += length * direction
        residual -= length * product
        previous, size = size, np.einsum("ij,ij->j", residual, residual)
        direction *= np.divide(size, previous, out=np.zeros_like(size), where=going)
        direction += residual
    return solution * scale, is_sound & (size <= _CG_REDUCTION**2)


def _single(values: np.ndarray) -> np.ndarray:
    # Subnormal numbers would slow every product that they enter.
    return np.where(np.abs(values) < 1e-20, 0, values).astype(np.float32, order="C")


def _step_length(
    margins: np.ndarray,
    shift: np.ndarray,
    included: np.ndarray,
    weights: np.ndarray,
    step: np.ndarray,
    penalty: np.ndarray,
) -> np.ndarray:
    """Halve each fold's step until its loss falls or it is small enough to be safe. Or double it while that helps.

    Where the classes can be separated, a whole Newton step gains only about one unit of margin.
    """
    linear, quadratic = (penalty * weights * step).sum(axis=0), (penalty * step * step).sum(axis=0) / 2

    def objective(folds: np.ndarray, trial: np.ndarray) -> np.ndarray:
        loss = _loss(margins[:, folds] + trial * shift[:, folds], included[:, folds])
        return loss + trial * linear[folds] + trial**2 * quadratic[folds]

    before, reach = _loss(margins, included), np.abs(shift * included).max(axis=0)
    length = np.ones(len(before))
    far = np.flatnonzero(reach > _SAFE_CHANGE)
    after = objective(far, length[far])
    is_worse = after > before[far]
    folds, best = far[~is_worse], after[~is_worse]
    while folds.size:
        after = objective(folds, 2 * length[folds])
        folds, best = folds[after < best], after[after < best]
        length[folds] *= 2
    folds = far[is_worse]
    while folds.size:
        length[folds] /= 2
        folds = folds[length[folds] * reach[folds] > _SAFE_CHANGE]
        folds = folds[objective(folds, length[folds]) > before[folds]]
    return length


def _loss(margins: np.ndarray, included: np.ndarray) -> np.ndarray:
    return (included * (np.maximum(-margins, 0) + np.log1p(np.exp(-np.abs(margins))))).sum(axis=0)
