"""How alike two patterns of effects are, where each is the mean of noisy measurements on the same groups."""

import numpy as np
from scipy.special import stdtrit


def alignment(first: np.ndarray, second: np.ndarray) -> tuple[float, float, float]:
    """Return the cosine between the true means of two arrays of (groups, effects), with its 95% jackknife interval.

    Only products between different groups count, so noise neither lengthens a pattern nor makes two look alike. All
    three are NaN where a pattern can't be told from noise.
    """
    products = np.stack([first @ second.T, first @ first.T, second @ second.T])
    count = len(first)
    products[:, range(count), range(count)] = 0
    whole = products.sum(axis=(1, 2))[:, None]
    # The first column has every group, and each of the others leaves one out.
    shared, own, other = np.hstack([whole, whole - products.sum(axis=1) - products.sum(axis=2)])
    if (own <= 0).any() or (other <= 0).any():
        return np.nan, np.nan, np.nan
    cosines = shared / np.sqrt(own * other)
    reach = stdtrit(count - 1, 0.975) * cosines[1:].std() * np.sqrt(count - 1)
    value, low, high = np.clip(cosines[0] + np.array([0, -reach, reach]), -1, 1)
    return float(value), float(low), float(high)
