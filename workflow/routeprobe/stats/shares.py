"""A share's interval over groups, which keeps its width where the share is small, or is 0 or 1."""

import numpy as np
from scipy.special import betaincinv, stdtrit

from routeprobe.stats.bootstrap import Bootstrap


class Shares:
    """The shares of some answers, given each one's group: (answers,). There may be none."""

    def __init__(self, groups: np.ndarray, resamples: int, seed: int) -> None:
        self._sizes = np.unique(groups, return_counts=True)[1]
        self._bootstrap = Bootstrap(np.ones(len(groups), int), groups, resamples, seed) if len(groups) else None

    def columns(self, name: str, is_true: np.ndarray) -> dict[str, float]:
        """Return `<name>`, `<name>_low` and `<name>_high` for the answers that `is_true`, (answers,), marks.

        The interval is Clopper and Pearson's, on as many independent answers as would vary like the resampled groups.
        """
        share = low = high = np.nan
        if self._bootstrap:
            estimate = self._bootstrap.share(is_true)
            share, worth = estimate.value, self._worth(estimate.value, estimate.error)
            hits, misses = share * worth, (1 - share) * worth
            low = float(betaincinv(hits, misses + 1, 0.025)) if hits else 0.0
            high = float(betaincinv(hits + 1, misses, 0.975)) if misses else 1.0
        return {name: share, f"{name}_low": low, f"{name}_high": high}

    def _worth(self, share: float, error: float) -> float:
        """Where resampling shows nothing, as with few groups or a share of 0, a group's answers are taken to agree."""
        answers = int(self._sizes.sum())
        if_groups_agree = answers**2 / float(np.sum(self._sizes**2))
        if not error > 1e-9:
            return if_groups_agree
        few_groups = (stdtrit(answers - 1, 0.975) / stdtrit(len(self._sizes) - 1, 0.975)) ** 2
        return float(np.clip(few_groups * share * (1 - share) / error**2, if_groups_agree, answers))
