"""Make the answer follow what a probe finds in the last token."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from routeprobe.model.sites import Site, SiteEdit
from routeprobe.repair.method import Repair, Scene, Training, random_directions
from routeprobe.repair.probe import Probe, Vector

if TYPE_CHECKING:
    from torch import Tensor

_AMPLIFIED_EIGHTHS, _GAINS, _WRITTEN_NATS = (4, 6), (2, 8, 32), (2, 8, 32)


class Steering(Repair):
    """Adds `strength` times the probe's score times `direction`.

    `amplify` adds it to the state that the probe read, and leaves the rest to the model. `write` adds it at the
    answer's position after the last layer.
    """

    method: str = "steering"
    label, place, stage, version = "Steering", 4, "preferred", 1
    mode: Literal["amplify", "write"]
    probe: Probe
    direction: Vector
    strength: float

    def __str__(self) -> str:
        return f"{self.mode} x{self.strength:g}, probe of layer {self.probe.layer}"

    @classmethod
    def candidates(cls, training: Training) -> list[Self]:
        depth, best, fits = training.depth, training.best_fit.probe, training.fits
        # An amplified state needs a layer after it, through which the answer can see it.
        layers = sorted({min(best.layer, depth - 1), *(depth * eighths // 8 for eighths in _AMPLIFIED_EIGHTHS)})
        amplified = [
            cls(mode="amplify", probe=fits[layer].probe, direction=fits[layer].pattern, strength=gain)
            for gain in _GAINS
            for layer in layers
        ]
        direction = training.answer_direction
        return amplified + [cls(mode="write", probe=best, direction=direction, strength=nats) for nats in _WRITTEN_NATS]

    def edits(self, scene: Scene) -> list[SiteEdit]:
        probe, scores = self.probe, []

        def read(states: Tensor) -> Tensor:
            state = states[0].float()
            scores.append((state - state.new_tensor(probe.centre)) @ state.new_tensor(probe.weights) + probe.bias)
            return states

        def steer(states: Tensor) -> Tensor:
            return states + self.strength * scores[-1].to(states.device) * states.float().new_tensor(self.direction)

        layer, token = (scene.depth, scene.at_answer) if self.mode == "write" else (probe.layer, scene.last_token)
        return [
            SiteEdit(Site.LAYER_OUTPUT, probe.layer, scene.last_token, read),
            SiteEdit(Site.LAYER_OUTPUT, layer, token, steer),
        ]

    @property
    def picks_answer(self) -> bool:
        return self.mode == "write"

    def is_idle(self, has_image: bool) -> bool:
        return not (self.direction.any() and (self.probe.weights.any() or self.probe.bias))

    def controls(self, training: Training, rng: np.random.Generator) -> list[Self]:
        """Return the same steering in random directions."""
        drawn = random_directions(rng, len(self.direction))
        drawn *= np.linalg.norm(self.direction) / np.linalg.norm(drawn, axis=1, keepdims=True)
        return [self.model_copy(update={"direction": one}) for one in drawn.astype(np.float32)]

    def on_training_claim(self, training: Training, claim: int) -> Self:
        """Return steering by the claim's score from the fit without its group, as the probe itself knows its label."""
        fixed = {"weights": 0 * self.probe.weights, "bias": float(training.fits[self.probe.layer].left_out[claim])}
        return self.model_copy(update={"probe": self.probe.model_copy(update=fixed)})

    @classmethod
    def remark(cls, settings: str) -> str:
        is_written = settings.startswith("write")
        return "by writing the probe's own answer" if is_written else "by amplifying what the model holds"


METHOD = Steering
