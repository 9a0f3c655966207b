"""Open a route of attention that the model uses too little."""

from itertools import pairwise
from typing import Self

import numpy as np

from routeprobe.causal.routes import routes
from routeprobe.model.sites import Site, SiteEdit
from routeprobe.repair.method import Repair, Scene, Training

# The claim's route runs all the text after it again, and the others only a few tokens.
_STRENGTHS = {"last_to_evidence": (1, 4, 16), "last_to_claim": (1, 4, 16), "claim_to_evidence": (1, 4)}
_WINDOWS = 4


class AttentionBoost(Repair):
    """Adds `strength` to the attention logits along one route, in a window's layers that have attention."""

    method: str = "attention_boost"
    label, place, stage, version = "Attention boost", 2, "routed", 1
    needs_spans = True
    route: str
    first_layer: int
    last_layer: int
    strength: float

    def __str__(self) -> str:
        return f"{self.route} {self.strength:+g} in layers {self.first_layer} to {self.last_layer}"

    @classmethod
    def candidates(cls, training: Training) -> list[Self]:
        edges = sorted({training.depth * part // _WINDOWS for part in range(_WINDOWS + 1)})
        boosts = [
            cls(route=route, first_layer=start + 1, last_layer=stop, strength=strength)
            for route, strengths in _STRENGTHS.items()
            for strength in strengths
            for start, stop in pairwise(edges)
        ]
        return sorted(boosts, key=lambda boost: boost.strength)

    def edits(self, scene: Scene) -> list[SiteEdit]:
        queries, keys = routes(scene.places)[self.route]
        layers = [layer for layer in range(self.first_layer, self.last_layer + 1) if layer not in scene.recurrent]
        return [
            SiteEdit(Site.ATTENTION_BIAS, layer, queries, lambda bias: bias + self.strength, keys) for layer in layers
        ]

    def controls(self, training: Training, rng: np.random.Generator) -> list[Self]:
        """Return the same boost in another window."""
        alike = (one for one in self.candidates(training) if (one.route, one.strength) == (self.route, self.strength))
        others = [one for one in alike if one != self]
        return [others[rng.integers(len(others))]] if others else []


METHOD = AttentionBoost
