"""Estimates with intervals from resampling whole groups. One set of resamples serves all, so differences are paired."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.special import stdtr, stdtrit

from routeprobe.stats.auroc import rounded
from routeprobe.stats.folds import group_codes

MIN_GROUPS = 8
_MIN_GROUPS_PER_LABEL = MIN_GROUPS // 2
# Resampling held-out scores does not refit the probes, so it misses how they vary with their training claims.
# Any two groups meet twice, each once as the other's training data, which at worst doubles the variance.
FIXED_LAYER_WIDENING = 2**0.5
# Choosing a layer adds more. This factor was tuned on planted states, and docs/controls.md gives its coverage.
CHOSEN_LAYER_WIDENING = 1.7
_DRAWN_AT_ONCE = 100


@dataclass(frozen=True)
class Estimate:
    """A score with its value in each resample, (resamples,). What can't be worked out is NaN."""

    value: float
    draws: np.ndarray
    groups: int
    widening: float = 1.0
    bounds: tuple[float, float] = (0.0, 1.0)
    not_made: str = ""
    """Why there is no interval or p-value, and perhaps no value, as a sentence."""

    @staticmethod
    def missing(reason: str) -> "Estimate":
        """Return the estimate that could not be made, for this reason."""
        return Estimate(np.nan, np.empty(0), 0, not_made=reason)

    def __sub__(self, other: "Estimate") -> "Estimate":
        if not (self.draws.size and other.draws.size):
            return other if self.draws.size else self
        bounds = (self.bounds[0] - other.bounds[1], self.bounds[1] - other.bounds[0])
        widening, reason = max(self.widening, other.widening), self.not_made or other.not_made
        return Estimate(self.value - other.value, self.draws - other.draws, self.groups, widening, bounds, reason)

    def of_probe(self) -> "Estimate":
        """Return this estimate widened as a probe's at a chosen layer."""
        return replace(self, widening=CHOSEN_LAYER_WIDENING)

    def of_fixed_layer(self) -> "Estimate":
        """Return this estimate widened as a probe's at a fixed layer."""
        return replace(self, widening=FIXED_LAYER_WIDENING)

    @property
    def error(self) -> float:
        """The widened standard error."""
        draws = self.draws[np.isfinite(self.draws)]
        if self.not_made or not draws.size:
            return np.nan
        return float(self.widening * draws.std() * np.sqrt(self.groups / (self.groups - 1)))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% t interval, cut to the score's bounds."""
        reach = stdtrit(self.groups - 1, 0.975) * self.error
        low, high = np.clip([self.value - reach, self.value + reach], *self.bounds)
        return float(low), float(high)

    @property
    def p_two_sided(self) -> float:
        """The p-value against a true value of zero, by the t test that matches the interval."""
        return 2 * float(stdtr(self.groups - 1, -abs(round(self.value, 12)) / (self.error + 1e-12)))

    def detectable(self, level: float) -> float:
        """Return the effect that a one-sided test at this level finds four times in five."""
        return float((stdtrit(self.groups - 1, 1 - level) + stdtrit(self.groups - 1, 0.8)) * self.error)

    def columns(self, name: str, is_unanimous: bool = False) -> dict[str, float]:
        """Return a table's columns `<name>`, `<name>_low` and `<name>_high`.

        Where all answers agree, as they must for a share of 0 or 1, resampling shows no spread. The interval is then
        Clopper and Pearson's bound on the groups that could differ.
        """
        low, high = self.interval
        if low == high and (is_unanimous or self.value in self.bounds):
            unseen = 1 - 0.025 ** (1 / self.groups)
            low, high = (self.value + unseen * (bound - self.value) for bound in self.bounds)
        return {name: self.value, f"{name}_low": low, f"{name}_high": high}


UNDEFINED = Estimate.missing("")
"""In place of a score that does not apply."""


def ratio_columns(name: str, part: Estimate, whole: Estimate) -> dict[str, float]:
    """Return the columns of a ratio and its percentile interval, which are NaN unless `whole` is clear of zero."""
    value = low = high = np.nan
    if whole.interval[0] > 1e-4 or whole.interval[1] < -1e-4:
        usable = np.abs(whole.draws) > 0
        value, (low, high) = (
            part.value / whole.value,
            np.quantile(part.draws[usable] / whole.draws[usable], [0.025, 0.975]),
        )
    return {name: value, f"{name}_low": low, f"{name}_high": high}


@lru_cache(maxsize=8)  # Each model, format and score resamples the same number of groups again.
def _counts(groups: int, resamples: int, seed: int) -> np.ndarray:
    """How often each resample holds each group, after a row for the sample itself: (1 + resamples, groups)."""
    rng, chances = np.random.default_rng([seed, 2]), np.full(groups, 1 / groups)
    counts = np.ones((1 + resamples, groups), np.uint8)  # The chance of a count above 255 is under 1 in 10 ** 500.
    for start in range(1, len(counts), _DRAWN_AT_ONCE):
        part = counts[start : start + _DRAWN_AT_ONCE]
        part[:] = rng.multinomial(groups, chances, len(part))
    return counts


class Bootstrap:
    """Resamples of whole groups, and the scores that are estimated from them. All arrays are (claims,)."""

    def __init__(self, labels: np.ndarray, groups: np.ndarray, count: int, seed: int) -> None:
        self._codes = codes = group_codes(groups)
        self.labels, self.groups = labels, int(codes.max()) + 1
        self._counts = _counts(self.groups, count, seed)
        self._sizes = self._sums(np.ones(len(codes)))
        self._groups_per_label = min(len(np.unique(codes[labels == label])) for label in (0, 1))

    def share(self, is_true: np.ndarray) -> Estimate:
        """Return the share of claims for which `is_true` holds."""
        return self._estimate(self._sums(is_true), self._sizes)

    def mean(self, values: np.ndarray) -> Estimate:
        """Return the mean over claims."""
        return replace(self.share(values), bounds=(-np.inf, np.inf))

    def balanced_mean(self, values: np.ndarray) -> Estimate:
        """Return the mean of the labels' means, in which a lean towards the commoner label does not pass for skill."""
        members = [self.labels == label for label in np.unique(self.labels)]
        means = [self._estimate(self._sums(values * member), self._sums(member)) for member in members]
        value, draws = np.mean([mean.value for mean in means]), np.mean([mean.draws for mean in means], axis=0)
        return replace(means[0], value=float(value), draws=draws, bounds=(-np.inf, np.inf))

    def accuracy(self, predicted: np.ndarray) -> Estimate:
        """Return the share of predictions that equal the label."""
        return self.share(predicted == self.labels)

    def macro_f1(self, predicted: np.ndarray) -> Estimate:
        """Return the mean of the two labels' F1.

        An unparsed answer is a miss for recall, and counts against neither label's precision.
        """
        total = np.zeros(len(self._counts))
        for label in (0, 1):
            is_said, is_true = predicted == label, self.labels == label
            cases = self._sums(is_said) + self._sums(is_true)
            total += self._sums(is_said & is_true) / np.maximum(cases, 1)
        return self._estimate(total, np.ones(len(total)))

    def auroc(self, scores: np.ndarray) -> Estimate:
        """Return the signed AUROC, with ties counted as half."""
        if not self._groups_per_label:
            return Estimate.missing("An AUROC needs claims of both labels.")
        if np.isnan(scores).any():
            return Estimate.missing("An AUROC needs a score for every claim.")
        scores = rounded(scores)
        is_positive = self.labels == 1
        negatives = np.flatnonzero(~is_positive)[np.argsort(scores[~is_positive])]
        below = np.pad(self._counts[:, self._codes[negatives]].cumsum(axis=1, dtype=float), [(0, 0), (1, 0)])
        under, up_to = (
            below[:, np.searchsorted(scores[negatives], scores[is_positive], side)] for side in ("left", "right")
        )
        positives = self._counts[:, self._codes[is_positive]].astype(float)
        found = self._estimate((positives * (under + up_to)).sum(axis=1) / 2, positives.sum(axis=1) * below[:, -1])
        # Resampling can't show how a label's scores vary where only a group or two hold it.
        if self._groups_per_label < _MIN_GROUPS_PER_LABEL and not found.not_made:
            reason = f"An AUROC's interval or test needs each label in {_MIN_GROUPS_PER_LABEL} groups or more."
            return replace(found, not_made=reason)
        return found

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """The values' sum in the sample and in each resample. Unlike `@`, einsum makes no float copy of the counts."""
        return np.einsum("rg,g->r", self._counts, np.bincount(self._codes, values))

    def _estimate(self, numerators: np.ndarray, denominators: np.ndarray) -> Estimate:
        with np.errstate(invalid="ignore", divide="ignore"):
            values = numerators / denominators
        reason = f"An interval or test needs {MIN_GROUPS} groups or more." if self.groups < MIN_GROUPS else ""
        return Estimate(float(values[0]), values[1:], self.groups, not_made=reason)
