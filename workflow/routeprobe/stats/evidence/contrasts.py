"""Reduce a layer to one vector per group: how its true claims' states differ from its false claims'."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from routeprobe.stats.folds import group_codes
from routeprobe.stats.ridge import Ridge

# States are stored in single precision, and scaling a feature would blow its last digits up into a signal.
_ROUNDING = 4 * float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Contrasts:
    """One layer's direction from label 0 to label 1 in each group, with each feature's noise, (width,)."""

    values: np.ndarray
    """(groups, width)."""
    background: np.ndarray
    """Each feature's variance over claims once the contrasts are taken out."""
    rounding: np.ndarray
    """The size under which a feature's contrasts could be rounding error."""

    def less(self, other: "Contrasts", times: float = 1.0) -> "Contrasts":
        """Return these contrasts less `times` the other's."""
        rounding = self.rounding + abs(times) * other.rounding
        values = _without_rounding(self.values - times * other.values, rounding)
        return Contrasts(values, (self.background + other.background) / 2, rounding)

    def scales(self) -> tuple[np.ndarray, np.ndarray]:
        """Return two multipliers, each (width,), that put features on one footing.

        Neither changes when a group's contrast is negated. The first evens out the contrasts' own size, which suits a
        signal spread over many features but flattens one that sits in a few. The second evens out the background, and
        lets such a signal stand out.
        """
        size = np.square(self.values).mean(axis=0)
        return _inverse_root(size), _inverse_root(self.background + size / 100)


def contrast_weights(labels: np.ndarray, groups: np.ndarray) -> csr_array:
    """Return the labels centred within each group, at unit length: (groups with both labels, claims)."""
    codes = group_codes(groups)
    centred = labels - (np.bincount(codes, labels) / np.bincount(codes))[codes]
    rows = np.flatnonzero(centred)
    kept, places = np.unique(codes[rows], return_inverse=True)
    lengths = np.sqrt(np.bincount(codes, centred**2))
    return csr_array((centred[rows] / lengths[codes[rows]], (places, rows)), shape=(len(kept), len(labels)))


def contrasts(states: np.ndarray, weights: csr_array) -> Contrasts:
    """Return the contrasts of one layer's states, (claims, width), under `contrast_weights`."""
    centre = states.mean(axis=0, dtype=float)
    centred = states - centre
    values, variance = weights @ centred, np.einsum("ij,ij->j", centred, centred) / len(states)
    magnitude = np.sqrt(centre**2 + variance)
    # A feature near zero is a sum of terms of the usual size, and carries their rounding.
    rounding = _ROUNDING * np.maximum(magnitude, np.median(magnitude))
    background = np.maximum(variance - np.square(values).sum(axis=0) / len(states), 0)
    return Contrasts(_without_rounding(values, rounding), background, rounding)


def ridge_inverse(rows: np.ndarray) -> np.ndarray:
    """Return the inverse of the rows' products, (rows, rows), under a penalty of their mean squared length."""
    products = rows @ rows.T
    return Ridge(products, products.diagonal().mean() or 1.0, has_intercept=False).inverse


def _without_rounding(values: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    return np.where(np.square(values).mean(axis=0) > rounding**2, values, 0)


def _inverse_root(values: np.ndarray) -> np.ndarray:
    return np.divide(1, np.sqrt(values), out=np.zeros_like(values), where=values > 0)
