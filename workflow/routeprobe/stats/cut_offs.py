"""The search for the cut-off above which a margin means label 1."""

import numpy as np


def are_best_cuts(margins: np.ndarray, signs: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Return whether each of the cuts gets the most claims right, as (..., cuts).

    `margins` is (claims,). `signs` is (..., claims), with +1 for label 1 and -1 for label 0.
    """
    order = np.argsort(margins)
    # Raising the cut-off past a claim gains one if its label is 0, and loses one if it is 1.
    gains = np.insert(-signs[..., order].cumsum(axis=-1), 0, 0, axis=-1)
    gains = gains[..., np.searchsorted(margins[order], cuts, side="right")]
    return gains == gains.max(axis=-1, keepdims=True)
