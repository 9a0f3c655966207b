"""AUROC for many score vectors at once."""

import numpy as np

# Scores that differ only by the solver's rounding are ties, such as those of twins with one image.
_DECIMALS = 9


def auroc(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the signed AUROC, with ties counted as half.

    Claims are the last axis of both arrays, and the other axes broadcast.
    """
    labels, scores = np.broadcast_arrays(labels, rounded(scores))
    order = np.argsort(scores, axis=-1)
    ascending, positive = np.take_along_axis(scores, order, -1), np.take_along_axis(labels, order, -1)
    count = scores.shape[-1]
    places = np.arange(count)
    starts_run = np.diff(ascending, prepend=-np.inf) > 0
    ends_run = np.diff(ascending, append=np.inf) > 0
    first = np.maximum.accumulate(np.where(starts_run, places, 0), axis=-1)
    last = np.minimum.accumulate(np.where(ends_run, places, count)[..., ::-1], axis=-1)[..., ::-1]
    positives = positive.sum(axis=-1)
    wins = (positive * (first + last) / 2).sum(axis=-1) - positives * (positives - 1) / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        return wins / (positives * (count - positives))


def rounded(scores: np.ndarray) -> np.ndarray:
    """Return the scores without the solver's rounding error, so that equal ones tie."""
    return np.round(scores, _DECIMALS)


def predictions(scores: np.ndarray) -> np.ndarray:
    """Return the label that each score stands for: 1 above zero, and 0 otherwise."""
    return (rounded(scores) > 0).astype(int)


def auroc_range(labels: np.ndarray, scores: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Return the least and the greatest AUROC that scores within their errors of these can have: (2, ...).

    Claims are the last axis. Where a score or an error is not finite, the range is from 0 to 1.
    """
    count, is_negative = labels.shape[-1], labels == 0
    negatives = is_negative.sum(axis=-1)
    pairs, shift = negatives * (count - negatives), (2 * labels - 1) * (errors + 10.0**-_DECIMALS)

    def most_lost(moved: np.ndarray) -> np.ndarray:
        # An odd last digit carries the label through the sort, and puts a negative claim above those that it ties.
        keys = 2 * np.floor(np.fmin(np.fmax(moved, -1e3), 1e3) * 1e6).astype(np.int32) + is_negative
        lost = (np.sort(keys, axis=-1) & 1) @ np.arange(count) - negatives * (negatives - 1) / 2
        return np.where(np.isfinite(moved).all(axis=-1), lost, pairs)

    return np.stack([pairs - most_lost(scores - shift), most_lost(-scores - shift)]) / pairs
