"""An intervention that changes nothing but the rounding. What it does to a margin is the floor under every effect."""

import sys

from torch import Tensor

from routeprobe.model.reader import Reader
from routeprobe.model.sites import Site, SiteEdit


def null_edits(reader: Reader, start: int) -> list[SiteEdit]:
    """Return edits that give each layer its own states back from position `start` on, rounded afresh.

    A patch with the very same values often gives the very same bits, even in another batch shape, and shows no floor.
    """
    tokens = range(start, sys.maxsize)
    return [SiteEdit(Site.LAYER_OUTPUT, layer, tokens, _there_and_back) for layer in range(1, len(reader.layers) + 1)]


def _there_and_back(states: Tensor) -> Tensor:
    """About one value in seven moves by its last bit, which is as much as one rounding does to them all."""
    return states * 0.75 / 0.75
