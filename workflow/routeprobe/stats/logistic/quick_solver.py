"""The probe of solver.py from the rows' inner products alone. A fit that does not settle gives NaN, and is left to it.

`kernel` is C times the Gram matrix. A Newton step is then a ridge regression on pseudo-targets, in which each row's
noise is the inverse of the loss's curvature there. One fit takes a Cholesky factor for each step. Many fits share one
ridge regression with a fixed noise, and move their targets until its coefficients equal the logistic residuals, which
is the condition for the optimum. A step for all of them is one matrix product.

An estimate stops after a few steps in single precision, and gives the length of its last as a guide to its error.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

_NEWTON_STEPS = 25
_NEWTON_TOLERANCE = 2e-5  # On a step's change to any margin. The error after that step is about its square.
_LOWEST_MARGIN = -12  # Under this, a Newton step is the difference of two huge numbers.
_SINGLE_TOLERANCE, _DOUBLE_TOLERANCE = 2e-3, 2e-8  # On the length of a shared step. The error can be 20 times that.
_NEAR_TOLERANCE, _NEAR_SHARE = 1e-3, 0.97  # An estimate stops when this share of its fits takes shorter steps.
_ERROR_PER_STEP = 3
_CHUNK = 256
# These were tuned on real states. They decide the speed, and never the optimum.
_FEWEST_SHARING, _FEWEST_NUMBERS = 8, 500
_CURVATURE_FLOOR = 0.003
_ROUGH_TARGET, _ROUGH_NOISE, _ROUGH_CURVATURE = 3, 20.0, 0.5
_SHORTEST, _FIRST_LENGTH, _LONGEST = 0.2, 0.8, 20


class Estimated(NamedTuple):
    """Decision values that may be some way from the optimum's: (rows, labellings)."""

    scores: np.ndarray
    errors: np.ndarray
    """A few times the length of the last step of each score's fit. Few scores are further off, but it is no bound."""


@np.errstate(all="ignore")
def fit(kernel: np.ndarray, labels: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """Return every row's decision value under each labelling's probe: (rows, labellings)."""
    across = kernel[trained]
    own, signs = _with_offset(across.compress(trained, axis=1)), _signs(labels[trained])
    margins, coefficients = _fit(own, signs)
    return _scores(across, trained, signs * margins, coefficients)


@np.errstate(all="ignore")
def estimate(kernel: np.ndarray, labels: np.ndarray, trained: np.ndarray) -> Estimated:
    """Return an estimate of `fit`."""
    across = kernel[trained]
    own, signs = _with_offset(across.compress(trained, axis=1)), _signs(labels[trained])
    margins, coefficients, steps = _fit_together(own, signs, _approach)
    scores = _scores(across, trained, signs * margins, coefficients)
    return Estimated(scores, np.broadcast_to(_ERROR_PER_STEP * steps, scores.shape))


@np.errstate(all="ignore")
def leave_one_out(kernel: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each row's decision value under the probe fitted without it: (rows, labellings)."""
    kernel, signs = _with_offset(kernel), _signs(labels)
    scores = np.full(signs.shape, np.nan)
    for own, found, margins, coefficients in zip(signs, scores, *_fit(kernel, signs), strict=True):
        if np.isnan(margins).any():
            continue
        for rows, values, steps, ridge, targets in _leave_one_out(kernel, own, margins, coefficients, _settle):
            found[rows] = values
            for place in np.flatnonzero(~(steps < _DOUBLE_TOLERANCE)):
                row, near = rows[place], targets[place] - targets[place] @ ridge.to_misfits
                found[row] = own[row] * _newton(kernel, own, own * near, row)[0][row]
    return scores.T


@np.errstate(all="ignore")
def estimate_leave_one_out(kernel: np.ndarray, labels: np.ndarray) -> Estimated:
    """Return an estimate of `leave_one_out`."""
    kernel, signs = _with_offset(kernel), _signs(labels)
    scores, errors = np.empty((2, *signs.shape))
    margins, coefficients, _ = _fit_together(kernel, signs, _approach)
    for place, start in enumerate(zip(signs, margins, coefficients, strict=True)):
        for rows, values, steps, _, _ in _leave_one_out(kernel, *start, _approach):
            scores[place, rows], errors[place, rows] = values, steps
    return Estimated(scores.T, _ERROR_PER_STEP * errors.T)


def _signs(labels: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(2.0 * labels.T - 1)


def _scores(across: np.ndarray, trained: np.ndarray, fitted: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    scores = coefficients @ across
    return (scores + (fitted - scores.compress(trained, axis=1)).mean(axis=1, keepdims=True)).T


def _fit(kernel: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each labelling's margins and coefficients: (labellings, rows)."""
    margins, coefficients = np.full(signs.shape, _usual_margin(kernel)), np.empty(signs.shape)
    steps = np.full(len(signs), np.inf)
    if len(signs) >= _FEWEST_SHARING:
        margins, coefficients, steps = _fit_together(kernel, signs, _settle)
    for place in np.flatnonzero(~(steps < _DOUBLE_TOLERANCE)):
        margins[place], coefficients[place] = _newton(kernel, signs[place], margins[place])
    return margins, coefficients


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


_Solve = Callable[[_Ridge, Callable[[np.ndarray], _Fits], np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From the fits in the precision of a given `to_misfits`, and their first targets, to the last ones and their steps."""


def _fit_together(kernel: np.ndarray, signs: np.ndarray, solve: _Solve) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each labelling's margins and coefficients, and the length of its last step."""
    rough = _ROUGH_TARGET * signs @ _Ridge(kernel, np.full(len(kernel), _ROUGH_NOISE)).to_coefficients
    ridge = _Ridge.for_curvature(kernel, _ROUGH_CURVATURE * np.minimum(np.abs(rough).mean(axis=0), 0.25))

    def fits(to_misfits: np.ndarray) -> _Fits:
        return _Fits(signs.astype(to_misfits.dtype), np.tile(to_misfits.diagonal(), (len(signs), 1)))

    start = _ROUGH_TARGET * signs + (ridge.noise - _ROUGH_NOISE) * rough
    targets, steps = solve(ridge, fits, start.astype(np.float32))
    coefficients = targets @ ridge.to_coefficients
    return signs * (targets - ridge.noise * coefficients), coefficients, steps


def _leave_one_out(
    kernel: np.ndarray, signs: np.ndarray, margins: np.ndarray, coefficients: np.ndarray, solve: _Solve
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, _Ridge, np.ndarray]]:
    """From the fit on all rows: some rows, their held-out scores, their fits' last steps, the ridge and its targets."""
    ridge = _Ridge.for_curvature(kernel, 1 / (2 + 2 * np.cosh(margins)))
    start = (signs * margins + ridge.noise * coefficients).astype(np.float32)
    for rows in np.array_split(np.arange(len(signs)), -(-len(signs) // _CHUNK)):
        targets, steps = solve(ridge, partial(_without, rows, signs), np.tile(start, (len(rows), 1)))
        # With the target that it fits exactly, a row has no weight, and that target is its decision value.
        own = np.arange(len(rows)), rows
        targets[own] -= np.vecdot(targets, ridge.to_coefficients[rows]) / ridge.to_coefficients[rows, rows]
        yield rows, targets[own], steps, ridge, targets


def _without(rows: np.ndarray, signs: np.ndarray, to_misfits: np.ndarray) -> _Fits:
    """The fits that each leave out one of the rows."""
    diagonal, own = to_misfits.diagonal().copy(), (np.arange(len(rows)), rows)
    echoes = to_misfits[rows] / diagonal[rows, None]
    unfitted = diagonal - echoes * to_misfits.take(rows, axis=1).T
    fits = _Fits(np.tile(signs.astype(to_misfits.dtype), (len(rows), 1)), unfitted, echoes, rows)
    fits.signs[own], fits.unfitted[own] = 0, 1
    return fits


def _settle(ridge: _Ridge, fits: Callable[[np.ndarray], _Fits], start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Go to the optimum. Only double precision judges that."""
    single, fewest = ridge.to_misfits.astype(np.float32), _FEWEST_NUMBERS / start.shape[1]
    near, _ = _iterate(single, ridge.noise.astype(np.float32), fits(single), start, _SINGLE_TOLERANCE, fewest)
    return _iterate(
        ridge.to_misfits, ridge.noise, fits(ridge.to_misfits), near.astype(float), _DOUBLE_TOLERANCE, fewest
    )


def _approach(ridge: _Ridge, fits: Callable[[np.ndarray], _Fits], start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Go near the optimum."""
    single, fewest = ridge.to_misfits.astype(np.float32), (1 - _NEAR_SHARE) * len(start)
    near, steps = _iterate(single, ridge.noise.astype(np.float32), fits(single), start, _NEAR_TOLERANCE, fewest)
    return near.astype(float), steps + 1e-6 * np.abs(near).max(axis=1)  # No step shows the rounding of its matrix.


def _iterate(
    to_misfits: np.ndarray, noise: np.ndarray, fits: _Fits, targets: np.ndarray, tolerance: float, fewest: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each fit's targets and the length of its last step, once fewer than `fewest` take steps over the tolerance."""
    found, last, active = np.empty_like(targets), np.empty(len(targets)), np.arange(len(targets))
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
        length[is_done] = _FIRST_LENGTH
        targets += step * length[:, None]
        previous, earlier = step, squared
        if (left := len(active) - np.count_nonzero(is_done)) < fewest:
            break
        if 4 * left <= 3 * len(active):
            found[active[is_done]], last[active[is_done]] = targets[is_done], squared[is_done]
            going = np.flatnonzero(~is_done)
            active, targets, previous, earlier, length = (
                part.take(going, axis=0) for part in (active, targets, previous, earlier, length)
            )
            fits = fits.only(going)
    found[active], last[active] = targets, earlier
    return found, np.sqrt(last)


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
