"""The pooled-probe sign flip: is the label easier to read with true evidence than with mismatched evidence?"""

from collections.abc import Iterator

import numpy as np

from routeprobe.stats.evidence.contrasts import Contrasts, ridge_inverse
from routeprobe.stats.sign_flips import signed_sums


def pooled_statistics(true: Contrasts, mismatched: Contrasts, signs: np.ndarray) -> Iterator[np.ndarray]:
    """Yield for each scaling how much better a probe reads true evidence, by sign vector: (vectors,).

    The probe learns from the sum of the two, so exchanging them in a group only negates that group's score.
    """
    both, gained = true.less(mismatched, times=-1), true.less(mismatched)
    for scale in both.scales():
        yield signed_sums(held_out_readings(both.values * scale, gained.values * scale), signs)


def held_out_readings(trained: np.ndarray, read: np.ndarray) -> np.ndarray:
    """Return each row of `read` as scored by the ridge probe that maps all the other rows of `trained` to 1.

    Both are (groups, width), and the scores are (groups,).
    """
    inverse = ridge_inverse(trained)
    duals = inverse.sum(axis=1)
    # Row g holds the dual weights of the fit without group g.
    without = duals - inverse * (duals / inverse.diagonal())[:, None]
    return (without * (read @ trained.T)).sum(axis=1)
