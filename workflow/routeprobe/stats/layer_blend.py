"""The scores behind a verdict: a blend of the layers that did well on each fold's training claims.

Among layers that are nearly tied, picking one is a lottery whose variance no resampling of scores can see.
"""

import numpy as np
from scipy.special import softmax

from routeprobe.probe.protocols import NestedScores

# About the standard error of a training AUROC. A layer that leads by much more than this stands alone.
TEMPERATURE = 0.04


def blend_layers(by_layer: NestedScores, folds: np.ndarray) -> np.ndarray:
    """Held-out scores for the first labelling."""
    outer, inner = by_layer.outer[:, 0], by_layer.inner[:, 0]
    varies = outer.any(axis=1, keepdims=True)
    weights = softmax(np.where(varies, inner, -1) / TEMPERATURE, axis=0)
    return (weights[:, folds] * outer).sum(axis=0)
