"""Give the model more layers for an image that it understands too late."""

from itertools import groupby
from typing import Self

import numpy as np

from routeprobe.model.sites import Site, SiteEdit
from routeprobe.repair.method import Repair, Scene, Training

_JUMPS = ((2, 0), (4, 2), (6, 4), (5, 1), (7, 3))
"""Source and target, in eighths of the depth."""


class BackPatching(Repair):
    """Puts the image tokens' states at layer `source` of a plain pass in at the earlier layer `target`."""

    method: str = "back_patching"
    label, place, stage, version = "Back-patching", 3, "computed", 1
    source: int
    target: int
    site: Site = Site.LAYER_INPUT
    """A saved repair that names no site means the next layers' inputs. They differ from the outputs on Qwen3-VL."""

    def __str__(self) -> str:
        return f"layer {self.source} into layer {self.target}"

    @classmethod
    def candidates(cls, training: Training) -> list[Self]:
        pairs = dict.fromkeys((training.depth * source // 8, training.depth * target // 8) for source, target in _JUMPS)
        patches = [cls(source=source, target=target, site=Site.LAYER_OUTPUT) for source, target in pairs]
        return [patch for patch in patches if training.has_image and patch.source > patch.target]

    def edits(self, scene: Scene) -> list[SiteEdit]:
        shift = 1 if self.site is Site.LAYER_INPUT else 0
        # Other tokens may stand between an image's tiles.
        runs = [list(run) for _, run in groupby(enumerate(scene.places.image), lambda pair: pair[1] - pair[0])]
        tiles = [range(run[0][1], run[-1][1] + 1) for run in runs]
        return [
            SiteEdit(self.site, self.target + shift, tile, lambda states: states, source=self.source + shift)
            for tile in tiles
        ]

    def is_idle(self, has_image: bool) -> bool:
        return not has_image

    def controls(self, training: Training, rng: np.random.Generator) -> list[Self]:
        """Return another jump of the nearest size. Depths are rounded, so none need be of the very same."""
        patches = [one for one in self.candidates(training) if one != self]
        gaps = [abs(one.source - one.target - self.source + self.target) for one in patches]
        others = [one for one, gap in zip(patches, gaps, strict=True) if gap == min(gaps)]
        return [others[rng.integers(len(others))]] if others else []


METHOD = BackPatching
