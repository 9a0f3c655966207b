"""The change in accuracy between two answers to each question: its interval, its exact test, and the data it needs."""

import math

import numpy as np
from scipy.special import gammaln, ndtri, stdtrit

from routeprobe.stats.bootstrap import MIN_GROUPS
from routeprobe.stats.folds import group_codes

POWER = 0.8


class PairedChange:
    """The change from `before` to `after`, which say whether each answer was right. All arrays are (answers,)."""

    def __init__(self, before: np.ndarray, after: np.ndarray, groups: np.ndarray) -> None:
        codes = group_codes(groups)
        self._sizes = np.bincount(codes)
        self._sums = np.bincount(codes, after.astype(int) - before.astype(int)).astype(int)
        self.groups, self.value = len(self._sizes), float(self._sums.sum() / len(codes))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% t interval over groups, or NaN with too few of them.

        Where few groups changed, their spread understates the error. So the variance takes in two more changed groups,
        as Bonett and Price's interval does for independent pairs.
        """
        if self.groups < MIN_GROUPS:
            return np.nan, np.nan
        changed = self._residuals[self._sums != 0]
        squares = self.groups * self._variance + 2 * max(1.0, np.mean(changed**2) if changed.size else 0)
        reach = stdtrit(self.groups - 1, 0.975) * math.sqrt(squares) / self._sizes.sum()
        return max(-1.0, float(self.value - reach)), min(1.0, float(self.value + reach))

    @property
    def p(self) -> float:
        """The chance of so large a gain if each group's change had either sign by chance, or NaN with too few groups.

        It is exact. With one answer in each group it is McNemar's one-sided test.
        """
        if self.groups < MIN_GROUPS:
            return np.nan
        # By their total, the chances of the changes that come out as gains.
        chances = np.ones(1)
        for size, count in zip(*np.unique(np.abs(self._sums[self._sums != 0]), return_counts=True), strict=True):
            gains, step = np.arange(count + 1), np.zeros(size * count + 1)
            ways = gammaln(count + 1) - gammaln(gains + 1) - gammaln(count - gains + 1)
            step[::size] = np.exp(ways - count * math.log(2))
            chances = np.convolve(chances, step)
        return min(1.0, float(chances[self._sums[self._sums > 0].sum() :].sum()))

    def groups_needed(self, gain: float, level: float) -> int:
        """Return about how many groups like these would show a true gain of this size, with `POWER`, at this level."""
        mean = gain * self._sizes.mean()
        # Changes come in whole answers, so they vary even if none is broken.
        spread = math.sqrt(max(self._variance if self.groups > 1 else 0, (mean % 1) * (1 - mean % 1)))
        # The test's own spread is about zero, and its steps are whole answers.
        reach = ndtri(1 - level) * math.hypot(spread, mean) + ndtri(POWER) * spread
        root = (reach + math.sqrt(reach**2 + 4 * mean)) / (2 * mean)
        return max(MIN_GROUPS, math.ceil(root**2))

    @property
    def _residuals(self) -> np.ndarray:
        return self._sums - self.value * self._sizes

    @property
    def _variance(self) -> float:
        """Of a group's summed change."""
        return float(np.sum(self._residuals**2) / (self.groups - 1))
