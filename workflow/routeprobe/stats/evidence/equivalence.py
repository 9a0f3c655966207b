"""The test behind "not routed": the last token's effect is under half the mean pool's, at every layer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from routeprobe.stats.evidence.contrasts import Contrasts
from routeprobe.stats.sign_flips import between_groups

MARGIN = 0.5


class Effect(NamedTuple):
    """The squared length of the groups' mean contrast, over their total variance. Unlike AUROC, it has no ceiling."""

    squared: float
    variance: float


def effect(layer: Contrasts, true: Contrasts) -> Effect:
    """Return `layer`'s effect, measured against the noise of the states under true evidence."""
    scale = true.scales()[1]
    scaled, yardstick = layer.values * scale, true.values * scale
    if not yardstick.any():
        return Effect(0.0, 0.0)
    products, count = scaled @ scaled.T, len(scaled)
    # Each of these has the whole sample's value first, then the value without each group in turn.
    signal, noise = _mean_products(products), _total_variances(yardstick)
    ratios = signal / noise
    # The jackknife counts twice the variance that comes from pairs of noise terms, which is all of it with no signal.
    centred = products - products.mean(axis=0) - products.mean(axis=1)[:, None] + products.mean()
    pairs = 2 * np.square(between_groups(centred) / noise[0]).sum() / (count * (count - 1)) ** 2
    return Effect(float(ratios[0]), float(max((count - 1) * ratios[1:].var() - pairs, pairs)))


def gain_or_more(true: Contrasts, mismatched: Contrasts) -> Effect:
    """Return the gain's effect, or the whole effect under true evidence where that is likely to be the tighter bound.

    Subtracting mismatched states takes the wording out and brings their noise in. With little wording, that is a loss.
    """
    gain, whole, wording = (effect(one, true) for one in (true.less(mismatched), true, mismatched))
    return whole if wording.squared + 2 * np.sqrt(whole.variance) < 2 * np.sqrt(gain.variance) else gain


def equivalence_p(mean: Sequence[Effect], last: Sequence[Effect], groups: int) -> float:
    """Return the p-value against "some layer's last token has half of the mean pool's best effect, or more".

    Every layer has to pass, so the largest p-value stands for all with no correction.
    """
    best = max(mean, key=lambda layer: layer.squared - 2 * np.sqrt(layer.variance))
    squared, variance = np.transpose(last)
    room, error = MARGIN**2 * best.squared - squared, np.sqrt(MARGIN**4 * best.variance + variance)
    return float(stdtr(groups - 1, -room / (error + 1e-12)).max())


def _mean_products(products: np.ndarray) -> np.ndarray:
    """Products of different groups estimate the squared mean with no bias from the noise."""
    shared, count = between_groups(products).sum(axis=1), len(products)
    return np.append(shared.mean() / (count - 1), (shared.sum() - 2 * shared) / ((count - 1) * (count - 2)))


def _total_variances(values: np.ndarray) -> np.ndarray:
    squares, count = np.square(values - values.mean(axis=0)).sum(axis=1), len(values)
    variances = np.append(squares.sum() / (count - 1), (squares.sum() - squares * count / (count - 1)) / (count - 2))
    # The floor is for states with no noise at all.
    return np.maximum(variances, 1e-3 * np.square(values).sum() / count)
