"""What the twin's output of an attention head does to the margin: estimated for all heads, and exact for some."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from routeprobe.causal.floor import null_edits
from routeprobe.causal.twins import Openings, Patch, Reading
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.model.sites import Site, SiteEdit
from routeprobe.model.tokens import Encoded

_PATH = (0.0, 0.25, 0.5, 0.75)
"""The points at which gradients are taken, from a prompt's own heads' outputs at 0 to the twin's at 1."""


class Head(NamedTuple):
    """An attention head. Layers count from 1, and heads from 0."""

    layer: int
    head: int


def all_heads(reader: Reader) -> list[Head]:
    """Return the heads of each layer that attends, in the order of the estimates."""
    return [Head(*pair) for pair in product(reader.hooks.attending, range(_heads_per_layer(reader)))]


def read_heads(reader: Reader, encoded: Encoded, placement: Placement, openings: Openings | None = None) -> Reading:
    """Return a reading that keeps every head's output at the tokens after the evidence."""
    points = [(Site.HEAD_OUTPUT, layer) for layer in reader.hooks.attending]
    return Reading(reader, encoded, (openings or Openings(reader))(encoded), placement, points)


def patch_heads(own: Reading, twin: Reading, rows: Sequence[Sequence[Head]]) -> Tensor:
    """Return the margin with each row's heads taken from the twin, (rows,). A row without heads gives the floor's."""
    patches = [
        [Patch(Site.HEAD_OUTPUT, layer, own.tokens, range(head, head + 1)) for layer, head in heads] for heads in rows
    ]
    return own.patched(twin, [row or null_edits(own.reader, own.tokens.start) for row in patches])


def estimate_heads(own: Reading, twin: Reading) -> tuple[Tensor, Tensor]:
    """Return two estimates of the change in the margin that patching each head alone would make, each (heads,).

    The first is from the gradient at the prompt's own run. It is accurate for a weak head, but is near zero for even
    the strongest where a softmax saturates. The second is from the mean gradient on the way to the twin's run.
    """
    reader, layers = own.reader, own.reader.hooks.attending
    # Else autograd would keep each layer's inputs, for gradients of the weights that nobody asks for.
    reader.model.requires_grad_(False)

    def run(points: Sequence[int]) -> Tensor:
        opening = own.context.branch(rows=len(points))
        with torch.enable_grad():
            shares = torch.zeros(len(points), len(layers), _heads_per_layer(reader), requires_grad=True)
            edits = [
                [_on_path(own, twin, layer, _PATH[point], shares[row, place]) for place, layer in enumerate(layers)]
                for row, point in enumerate(points)
            ]
            with reader.hooks.edit(edits):
                margins = own.margin_after(opening)
            return torch.autograd.grad(margins.sum(), shares)[0].flatten(1)

    slopes = own.in_chunks(range(len(_PATH)), run)
    return slopes[0], slopes.mean(0)


def _on_path(own: Reading, twin: Reading, layer: int, point: float, shares: Tensor) -> SiteEdit:
    """An edit that holds a layer's heads at a point between the runs, with `shares` more of the way for each head."""
    patch = Patch(Site.HEAD_OUTPUT, layer, own.tokens)
    own_values, twin_values = own.replay(patch), twin.replay(patch)

    def change(old: Tensor) -> Tensor:
        start = own_values(old).float()
        step = twin_values(old).float() - start
        held = start + (point + shares.to(old.device)[:, None]) * step
        # The last term is zero, but lets the gradient through to the earlier heads that these ones read.
        return held.to(old.dtype) + (old - old.detach())

    return SiteEdit(Site.HEAD_OUTPUT, layer, own.tokens, change)


def _heads_per_layer(reader: Reader) -> int:
    return int(reader.model.config.get_text_config().num_attention_heads)
