"""A ridge probe on the last token for each layer, fitted on the training claims."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, PlainSerializer, PlainValidator

from routeprobe.stats.ridge import PENALTIES, Ridge, without_traces

Vector = Annotated[
    np.ndarray,
    PlainValidator(lambda values: np.asarray(values, np.float32)),
    PlainSerializer(lambda values: values.tolist(), when_used="json"),
]
"""An array as a field that can be saved."""


class Probe(BaseModel):
    """A linear reading of the prompt's last token at one layer."""

    layer: int
    centre: Vector
    weights: Vector
    bias: float

    def score(self, states: np.ndarray) -> np.ndarray:
        """Return a score for each of (..., width). One above zero means label 1."""
        return (states - self.centre) @ self.weights + self.bias


class Fitted(NamedTuple):
    """A probe, with what its fit showed about the training claims."""

    probe: Probe
    left_out: np.ndarray
    """Each training claim's score from the fit without its group. The probe is scaled to give these a size of 1."""
    error: float
    pattern: np.ndarray
    """How the states move with the score: adding it to a state raises the score by 1."""
    spread: np.ndarray
    """Of each feature. Zero for one that the probe ignores."""


def fit_probe(layer: int, states: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Fitted:
    """Return the probe for (claims, width), at the penalty with the least squared error on left-out groups."""
    centre, targets = states.mean(axis=0, dtype=float), 2.0 * labels - 1
    spread = without_traces(states).std(axis=0, dtype=float)
    if not spread.any() or len(set(groups)) < 2 or not np.ptp(labels):
        nothing = np.zeros_like(centre)
        return Fitted(Probe(layer=layer, centre=centre, weights=nothing, bias=0), 0 * targets, np.inf, nothing, nothing)
    scale = np.divide(1, spread * np.count_nonzero(spread) ** 0.5, out=np.zeros_like(spread), where=spread > 0)
    features = (states - centre) * scale
    products = features @ features.T
    fits = []
    for penalty in PENALTIES:
        ridge = Ridge(products, penalty)
        duals = ridge.inverse @ targets
        fits.append((duals, ridge.left_out_residuals(duals, groups)))
    duals, residuals = min(fits, key=lambda fit: np.square(fit[1]).sum())
    left_out = targets - residuals
    size = np.sqrt(np.square(left_out).mean()) or 1.0
    weights = scale * (duals @ features) / size
    scores = (states - centre) @ weights
    pattern = scores @ (states - centre) / (scores @ scores or 1.0)
    probe = Probe(layer=layer, centre=centre, weights=weights, bias=targets.mean() / size)
    return Fitted(probe, left_out / size, float(np.square(residuals).mean()), pattern, spread)
