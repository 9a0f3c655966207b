"""Remove a bias towards one answer."""

from typing import Self

import numpy as np

from routeprobe.model.sites import Site, SiteEdit
from routeprobe.repair.method import Repair, Scene, Training
from routeprobe.stats.auroc import rounded
from routeprobe.stats.cut_offs import are_best_cuts

_DECIMALS = 2  # A finer cut-off would rest on differences that bfloat16 loses.


class Threshold(Repair):
    """Moves the margin's cut-off from zero to `cut`."""

    method: str = "threshold"
    label, place, stage, version = "Threshold", 1, "answered", 1
    cut: float

    def __str__(self) -> str:
        return f"cut-off {self.cut:+z.2f} nats"

    @classmethod
    def choose(cls, training: Training, plain: np.ndarray, margins: np.ndarray) -> tuple[Self, np.ndarray]:
        """Return no cut-off where none does better, and otherwise the middle one of the best."""
        levels = np.unique(plain).astype(float)
        between = np.concatenate([levels[:1] - 1, (levels[:-1] + levels[1:]) / 2, levels[-1:] + 1])
        cuts = np.unique(np.append(between.round(_DECIMALS), 0))
        best = cuts[are_best_cuts(rounded(plain.astype(float)), 2 * training.labels - 1, cuts)]
        cut = 0.0 if 0 in best else float(best[len(best) // 2])
        return cls(cut=cut), plain - cut

    def edits(self, scene: Scene) -> list[SiteEdit]:
        # The margin is a difference of log-probabilities, so the two first tokens' logits move it one for one.
        own, foil = (range(token, token + 1) for token in scene.answer.tokens)
        return [
            SiteEdit(Site.LOGITS, 0, scene.at_answer, lambda logits: logits - self.cut / 2, own),
            SiteEdit(Site.LOGITS, 0, scene.at_answer, lambda logits: logits + self.cut / 2, foil),
        ]

    def known_margin(self, plain: float, last_states: np.ndarray) -> float:
        return plain - self.cut

    @property
    def picks_answer(self) -> bool:
        return True

    def is_idle(self, has_image: bool) -> bool:
        return not self.cut

    def controls(self, training: Training, rng: np.random.Generator) -> list[Self]:
        return [type(self)(cut=-self.cut)]


METHOD = Threshold
