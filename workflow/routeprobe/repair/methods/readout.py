"""The ceiling for steering: how much the last token holds."""

from typing import Self

import numpy as np

from routeprobe.repair.method import Repair, Training, random_directions
from routeprobe.repair.probe import Probe


class Readout(Repair):
    """Answers with a probe on the last token, in the model's place."""

    method: str = "readout"
    label, version = "Readout (ceiling)", 1
    is_ceiling = True
    probe: Probe

    def __str__(self) -> str:
        return f"probe of layer {self.probe.layer}"

    @classmethod
    def choose(cls, training: Training, plain: np.ndarray, margins: np.ndarray) -> tuple[Self, np.ndarray]:
        return cls(probe=training.best_fit.probe), training.best_fit.left_out

    def known_margin(self, plain: float, last_states: np.ndarray) -> float:
        return float(self.probe.score(last_states[self.probe.layer]))

    def controls(self, training: Training, rng: np.random.Generator) -> list[Self]:
        """Return probes with random weights."""
        spread = training.fits[self.probe.layer].spread
        drawn = random_directions(rng, len(spread)) / np.where(spread > 0, spread, np.inf)
        return [type(self)(probe=self.probe.model_copy(update={"weights": one, "bias": 0.0})) for one in drawn]


METHOD = Readout
