"""Intervals of a mean over sets."""

import numpy as np

_UNMET = 0.5


class Resampler:
    """A Bayesian bootstrap of the sets, with one more set that lies half a unit off on the unfavourable side.

    That set stands for those not met. Without it, a few sets that all score alike would give an interval of no width.
    """

    def __init__(self, sets: int, resamples: int, seed: int) -> None:
        self._weights = np.random.default_rng([seed, 2]).dirichlet(np.ones(sets + 1), resamples)

    def low(self, by_set: np.ndarray, floor: float = -np.inf) -> float:
        """Return the lower end of the 95% interval of the mean of `by_set`, (sets,)."""
        mean = by_set.mean()
        return float(min(mean, np.quantile(self._weights @ np.append(by_set, max(mean - _UNMET, floor)), 0.025)))

    def interval(self, accuracies: np.ndarray) -> tuple[float, float]:
        """Return the 95% interval of the mean of `accuracies`, (sets,), which lie from 0 to 1."""
        return self.low(accuracies, floor=0), 1 - self.low(1 - accuracies, floor=0)
