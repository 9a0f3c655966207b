"""How alike one model's mean-pooled states are under the reference format and under other conditions."""

from pathlib import Path

import numpy as np

from routeprobe.core.task import Task
from routeprobe.store.activations import ClaimsView
from routeprobe.store.keyed import Source, write_arrays


class Similarity(Task):
    """The job that writes each condition's mean cosine with the reference format: (layers,).

    The last layer is left out, as the final norm rescales it.
    """

    reference: Source
    others: dict[str, Source]
    layer_count: int

    def run(self, target: Path) -> None:
        reference = self.reference.open(self.output)
        others = {name: source.open(self.output) for name, source in self.others.items()}
        cosines = {name: np.empty(self.layer_count) for name in others}
        for layer in range(self.layer_count):
            theirs = _directions(reference, layer)
            for name, claims in others.items():
                cosines[name][layer] = (theirs * _directions(claims, layer)).sum(axis=1).mean()
        write_arrays(target, cosines)


def _directions(claims: ClaimsView, layer: int) -> np.ndarray:
    states = claims.states("mean", layer).astype(float)
    return states / np.linalg.norm(states, axis=1, keepdims=True)
