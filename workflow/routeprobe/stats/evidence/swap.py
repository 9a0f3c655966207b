"""The swap test: an exact test, with no probe to fit, of whether states know the label within their groups."""

from collections.abc import Iterator
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from routeprobe.answers.binary import BINARY
from routeprobe.core.errors import InputError
from routeprobe.stats.evidence.contrasts import Contrasts, contrast_weights, contrasts, ridge_inverse
from routeprobe.stats.sign_flips import agreements, p_of_largest, sign_vectors


def swap_test(states: ArrayLike, y: ArrayLike, groups: ArrayLike, seed: int = 0) -> float:
    """Return the p-value against "true and false claims differ in no direction that the groups share".

    `states` is (claims, width) or (layers, claims, width), and the p-value allows for the search over layers.
    `y` holds 0 and 1, booleans, or the labels as `read_claims` names them. Groups with one label are left out.

    On counterbalanced sets the test is exact, and a small value shows that the model combined claim and evidence.
    On other groups, the claims' wording alone can give one. With up to 14 groups every swap is tried, and with more
    `seed` draws 9,999. Differences within the rounding error of float32 are ignored.
    """
    layers = _checked_states(states)
    labels, units = _checked_labels(y, layers.shape[1]), _per_claim("groups", groups, layers.shape[1])
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed should be a whole number from 0 up, not {seed!r}")
    weights = contrast_weights(labels, units.astype(str) if units.dtype == object else units)
    if not weights.shape[0]:
        raise InputError("no group holds both labels, so there is nothing to swap. A group is a whole set of claims.")
    signs = sign_vectors(weights.shape[0], seed)
    return p_of_largest(one for layer in layers for one in swap_statistics(contrasts(layer, weights), signs))


def swap_statistics(layer: Contrasts, signs: np.ndarray) -> Iterator[np.ndarray]:
    """Yield for each scaling how far the groups' contrasts agree, by sign vector: (vectors,).

    Swapping a set's two tables negates its contrast, so a sign vector stands for a choice of swaps.
    """
    for scale in layer.scales():
        # Off its diagonal, this is the groups' products after whitening. Real states have a few directions of large
        # noise, which would drown plain products.
        yield agreements(-ridge_inverse(layer.values * scale), signs)


def _checked_states(states: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(states)
    except ValueError:
        raise InputError("states should be an array, but its rows differ in length") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"states should hold real numbers, not {array.dtype}")
    if array.ndim not in (2, 3) or not array.size:
        raise InputError(f"states should be (claims, width) or (layers, claims, width), not {array.shape}")
    if not np.isfinite(array).all():
        raise InputError("states holds a non-finite value")
    return array.reshape(-1, *array.shape[-2:])


def _checked_labels(y: ArrayLike, claims: int) -> np.ndarray:
    values = _per_claim("y", y, claims).tolist()
    found = set(values)
    if found not in ({0, 1}, set(BINARY.labels)):
        shown = ", ".join(sorted(map(repr, found))[:5])
        names = " and ".join(f'"{label}"' for label in BINARY.labels)
        raise InputError(f"y should hold both of 0 and 1, False and True, or {names}; got {shown}")
    return np.array([value in (1, BINARY.labels[1]) for value in values], int)


def _per_claim(name: str, values: ArrayLike, claims: int) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != (claims,):
        raise InputError(f"{name} should have one value for each of the {claims} claims, not shape {array.shape}")
    if any(value is None or value != value for value in array.tolist()):
        raise InputError(f"{name} holds a missing value")
    return array
