"""The probe of solver.py from the rows' inner products alone. A fit that does not settle gives NaN, and is left to it.

`kernel` is C times the Gram matrix. A Newton step is then a ridge regression on pseudo-targets, in which each row's
noise is the inverse of the loss's curvature there. One fit takes a Cholesky factor for each step. Many fits share one
ridge regression with a fixed noise, and move their targets until its coefficients equal the logistic residuals, which
is the condition for the optimum. A step for all of them is one matrix product.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

_NEWTON_STEPS = 25
_NEWTON_TOLERANCE = 2e-5  # On a step's change to any margin. The error after that step is about its square.
_LOWEST_MARGIN = -12  # Under this, a Newton step is the difference of two huge numbers.
_SINGLE_TOLERANCE, _DOUBLE_TOLERANCE = 2e-3, 2e-8  # On the length of a shared step. The error can be 20 times that.
_CHUNK = 256
# These were tuned on real states. They decide the speed, and never the optimum.
_FEWEST_SHARING, _FEWEST_NUMBERS = 8, 500
_CURVATURE_FLOOR = 0.003
_ROUGH_TARGET, _ROUGH_NOISE, _ROUGH_CURVATURE = 3, 20.0, 0.5
_SHORTEST, _FIRST_LENGTH, _LONGEST = 0.2, 0.8, 20


@np.errstate(all="ignore")
def fit(kernel: np.ndarray, labels: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """Return every row's decision value under each labelling's probe: (rows, labellings)."""
    across = kernel[trained]
    own, signs = _with_offset(across.compress(trained, axis=1)), np.ascontiguousarray(2.0 * labels[trained].T - 1)
    margins, coefficients = np.full(signs.shape, _usual_margin(own)), np.full(signs.shape, np.nan)
    if len(signs) >= _FEWEST_SHARING:
        margins, coefficients = _fit_together(own, signs)
    for place in np.flatnonzero(np.isnan(coefficients[:, 0])):
        margins[place], coefficients[place] = _newton(own, signs[place], margins[place])
    scores = coefficients @ across
    return (scores + (signs * margins - scores[:, trained]).mean(axis=1, keepdims=True)).T


@np.errstate(all="ignore")
def leave_one_out(kernel: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each row's decision value under the probe fitted without it: (rows, labellings)."""
    kernel = _with_offset(kernel)
    return np.column_stack([_leave_one_out(kernel, 2.0 * y - 1) for y in labels.T])


def _with_offset(kernel: np.ndarray) -> np.ndarray:
    """A free intercept absorbs any constant. This one fills the direction that centring emptied."""
    return kernel + kernel.trace() / kernel.size


def _usual_margin(kernel: np.ndarray) -> float:
    return float(np.log1p(0.02 * kernel.trace() / len(kernel)))


def _noisy_factor(kernel: np.ndarray, noise: np.ndarray) -> np.ndarray:
    noisy = kernel.copy()
    noisy.reshape(-1)[:: len(noisy) + 1] += noise
    factor, has_failed = lapack.dpotrf(noisy.T, lower=True, clean=False, overwrite_a=True)
    return factor * np.nan if has_failed else factor


def _newton(
    kernel: np.ndarray, signs: np.ndarray, start: np.ndarray, left_out: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """One fit's margins and coefficients."""
    margins, sides = np.fmin(np.fmax(start, -3), 30), np.ones((2, len(signs)))
    for _ in range(_NEWTON_STEPS):
        if left_out is not None:
            margins[left_out] = 100  # A row that is this far on the right side has no say in the fit.
        odds = np.exp(np.minimum(margins, 100))
        reach = 1 + 1 / odds
        noise = reach * (1 + odds)
        sides[0] = signs * (margins + reach)
        solved, for_intercept = lapack.dpotrs(_noisy_factor(kernel, noise), sides.T, lower=True)[0].T
        coefficients = solved - solved.sum() / for_intercept.sum() * for_intercept
        change = reach - noise * signs * coefficients
        size = np.abs(change)
        if left_out is not None:
            size[left_out] = 0
        if size.max() < _NEWTON_TOLERANCE and margins.min() > _LOWEST_MARGIN:
            return margins + change, coefficients
        # The loss rises exponentially below a large margin, so a whole step down would overshoot.
        margins += np.maximum(change, -np.log1p(size) - size * size / (1 + odds))
    return margins * np.nan, margins * np.nan


class _Ridge:
    """A regression with a free intercept. It turns targets into coefficients, or into what it fails to fit."""

    def __init__(self, kernel: np.ndarray, noise: np.ndarray) -> None:
        lower = lapack.dpotri(_noisy_factor(kernel, noise), lower=True, overwrite_c=True)[0]
        inverse = np.where(np.tri(len(lower), dtype=bool), lower, lower.T)
        sums = inverse.sum(axis=0)
        inverse -= np.outer(sums, sums / sums.sum())
        self.noise, self.to_coefficients = noise, inverse

    @staticmethod
    def for_curvature(kernel: np.ndarray, curvature: np.ndarray) -> "_Ridge":
        return _Ridge(kernel, 1 / (curvature + _CURVATURE_FLOOR * curvature.mean()))

    @cached_property
    def to_misfits(self) -> np.ndarray:
        return self.to_coefficients * self.noise

    @cached_property
    def to_misfits_in_single(self) -> np.ndarray:
        return self.to_misfits.astype(np.float32)


class _Fits(NamedTuple):
    """Arrays of (fits, rows)."""

    signs: np.ndarray
    """Zero at a row that is left out."""
    unfitted: np.ndarray
    """How much of a change in a row's target goes into its own misfit. The rest moves its decision value."""
    echoes: np.ndarray | None = None
    """How the target of the row that is left out moves each misfit, for a unit of its own."""
    left_out: np.ndarray | None = None

    def only(self, places: np.ndarray) -> "_Fits":
        return _Fits._make(part if part is None else part.take(places, axis=0) for part in self)

    def in_single(self) -> "_Fits":
        parts = (part if part is None else part.astype(np.float32) for part in self[:-1])
        return _Fits._make([*parts, self.left_out])


def _fit_together(kernel: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rough = _ROUGH_TARGET * signs @ _Ridge(kernel, np.full(len(kernel), _ROUGH_NOISE)).to_coefficients
    ridge = _Ridge.for_curvature(kernel, _ROUGH_CURVATURE * np.minimum(np.abs(rough).mean(axis=0), 0.25))
    fits = _Fits(signs, np.tile(ridge.to_misfits.diagonal(), (len(signs), 1)))
    targets, is_settled = _settle(ridge, fits, _ROUGH_TARGET * signs + (ridge.noise - _ROUGH_NOISE) * rough)
    coefficients = targets @ ridge.to_coefficients
    margins = signs * (targets - ridge.noise * coefficients)
    coefficients[~is_settled] = np.nan
    return margins, coefficients


def _leave_one_out(kernel: np.ndarray, signs: np.ndarray) -> np.ndarray:
    count = len(signs)
    margins, coefficients = _newton(kernel, signs, np.full(count, _usual_margin(kernel)))
    if np.isnan(margins).any():
        return margins
    ridge = _Ridge.for_curvature(kernel, 1 / (2 + 2 * np.cosh(margins)))
    misfits, start = ridge.to_misfits, signs * margins + ridge.noise * coefficients
    scores, diagonal = np.empty(count), misfits.diagonal().copy()
    for rows in np.array_split(np.arange(count), -(-count // _CHUNK)):
        own, echoes = (np.arange(len(rows)), rows), misfits[rows] / diagonal[rows, None]
        columns = ridge.to_coefficients[rows] * ridge.noise[rows, None]
        fits = _Fits(np.tile(signs, (len(rows), 1)), diagonal - echoes * columns, echoes, rows)
        fits.signs[own], fits.unfitted[own] = 0, 1
        targets, is_settled = _settle(ridge, fits, np.tile(start, (len(rows), 1)))
        # With the target that it fits exactly, a row has no weight, and that target is its decision value.
        targets[own] -= np.vecdot(targets, columns) / diagonal[rows]
        scores[rows] = targets[own]
        for row, rough in zip(rows[~is_settled], targets[~is_settled], strict=True):
            scores[row] = signs[row] * _newton(kernel, signs, signs * (rough - rough @ misfits), row)[0][row]
    return scores


def _settle(ridge: _Ridge, fits: _Fits, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each fit's targets, and whether they are the optimum's. Only double precision judges that."""
    noise, single = ridge.noise.astype(np.float32), start.astype(np.float32)
    rough, _ = _iterate(ridge.to_misfits_in_single, noise, fits.in_single(), single, _SINGLE_TOLERANCE)
    return _iterate(ridge.to_misfits, ridge.noise, fits, rough.astype(float), _DOUBLE_TOLERANCE)


def _iterate(
    to_misfits: np.ndarray, noise: np.ndarray, fits: _Fits, targets: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    found, is_settled, active = np.empty_like(targets), np.zeros(len(targets), bool), np.arange(len(targets))
    length = np.full(len(targets), _FIRST_LENGTH, targets.dtype)
    previous, earlier = targets, length
    # After about this many steps, a fit's own Cholesky factors would have been the cheaper.
    for number in range(max(20, len(noise) // 3)):
        step = _step(to_misfits, noise, fits, targets)
        squared = np.vecdot(step, step)
        if number:
            # Barzilai and Borwein's rule: the length that would have best cancelled the previous step.
            shared = np.vecdot(step, previous)
            length *= (earlier - shared) / (earlier - 2 * shared + squared)
            length = np.fmin(np.fmax(length, _SHORTEST), _LONGEST)
        is_done = squared < tolerance**2
        length[is_done] = 0
        targets += step * length[:, None]
        previous, earlier = step, squared
        if 4 * np.count_nonzero(is_done) >= len(active):
            found[active[is_done]], is_settled[active[is_done]] = targets[is_done], True
            going = np.flatnonzero(~is_done)
            active, targets, previous, earlier, length = (
                part.take(going, axis=0) for part in (active, targets, previous, earlier, length)
            )
            fits = fits.only(going)
            if targets.size < _FEWEST_NUMBERS:
                break
    found[active] = targets
    return found, is_settled


def _step(to_misfits: np.ndarray, noise: np.ndarray, fits: _Fits, targets: np.ndarray) -> np.ndarray:
    """Newton's step for each row's target, were it the only one to move. In place, as this is most of the work."""
    misfits = targets @ to_misfits
    if fits.echoes is not None and fits.left_out is not None:
        misfits -= misfits[np.arange(len(targets)), fits.left_out, None] * fits.echoes
    wrong = targets - misfits
    wrong *= fits.signs
    np.exp(wrong, out=wrong)
    wrong += 1
    np.reciprocal(wrong, out=wrong)
    slope = wrong * noise
    step = slope * fits.signs
    step -= misfits
    slope *= np.subtract(1, wrong, out=wrong)
    if targets.dtype == np.float32:
        slope += np.abs(step, out=wrong) / 4  # Far from the optimum, no decision value moves by more than 4.
    slope *= np.subtract(1, fits.unfitted, out=wrong)
    slope += fits.unfitted
    step /= slope
    return step
