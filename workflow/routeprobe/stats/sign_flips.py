"""The null distribution of the exact tests: each group's contrast is as likely to have either sign."""

from collections.abc import Iterable

import numpy as np

ALPHA = 0.05
_DRAWS = 9999
_TIE = 1e-4  # The statistics have a standard deviation near 1, and are summed in single precision.


def sign_vectors(groups: int, seed: int, draws: int = _DRAWS) -> np.ndarray:
    """Return vectors of +1 and -1, (vectors, groups), with the observed signs first.

    Where `draws` is enough for all of them, each comes once.
    """
    if 2**groups <= 2 * (draws + 1):
        is_flipped = np.arange(2**groups)[:, None] >> np.arange(groups) & 1
    else:
        is_flipped = np.random.default_rng([seed, 3]).integers(2, size=(draws + 1, groups), dtype=np.int8)
        is_flipped[0] = 0
    return (1 - 2 * is_flipped).astype(np.float32)


def signed_sums(scores: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Return how far the `scores`, (groups,), lean above zero under each sign vector: (vectors,)."""
    return signs @ _unit(scores)


def agreements(products: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Return how far different groups point the same way under each sign vector: (vectors,).

    `products` are the groups' inner products, (groups, groups).
    """
    return np.einsum("ij,ij->i", signs @ _unit(between_groups(products)), signs)


def between_groups(products: np.ndarray) -> np.ndarray:
    """Return the products, (groups, groups), with zero for each group's product with itself."""
    return products - np.diag(products.diagonal())


def p_of_largest(statistics: Iterable[np.ndarray]) -> float:
    """Return the p-value of the largest of several statistics, each (vectors,), or NaN if one has a missing value.

    Every sign vector takes its own largest statistic, which pays for the search over layers.
    """
    largest = np.max(list(statistics), axis=0)
    return np.nan if np.isnan(largest).any() else float(np.mean(largest >= largest[0] - _TIE))


def _unit(values: np.ndarray) -> np.ndarray:
    return (values / (np.linalg.norm(values) or 1)).astype(np.float32)
