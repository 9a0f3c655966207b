"""Which of an image's tokens show a chart's needed marks, and which as many others stand in for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from routeprobe.data.charts.boxes import Box
from routeprobe.data.sets.needed import Marks
from routeprobe.model.attention_maps import View, token_means

_ROUNDING = 1e-4


class MarkTokens(NamedTuple):
    """A chart's marks as the model sees them. Tokens are given by their number among the image's."""

    cover: Tensor
    """(3, tokens): whether each one has pixels, and the shares of those that the needed and the other marks fill."""
    blocked: dict[str, Tensor]
    """The tokens of the `needed` marks, as many at `random`, and, where there are any, as many of the `other` marks."""
    hidden: dict[str, float]
    """For each of those, the share of a needed box that it holds, as a mean over boxes and views."""


def mark_tokens(views: Sequence[View], marks: Marks, rng: np.random.Generator) -> MarkTokens:
    """Return the tokens under the marks. Each view gives as many tokens to each kind, so a thumbnail counts alike."""
    cover = torch.zeros(3, sum(view.tokens.numel() for view in views))
    shown = [view for view in views if view.has_pixels]
    pictures = torch.stack([_by_box(boxes, marks.size) for boxes in (marks.needed, marks.other)])
    kinds = ["needed", "random", *(["other"] if marks.other else [])]
    blocked: dict[str, list[Tensor]] = {kind: [] for kind in kinds}
    hidden = dict.fromkeys(kinds, 0.0)
    for view in shown:
        tokens, filled = view.tokens.flatten(), token_means(view, (pictures > 0).float())
        cover[0, tokens], cover[1:, tokens] = 1, filled
        pixels = view.height * view.width * pictures[0].numel() / len(tokens)
        held = pixels * token_means(view, pictures) * (filled > _ROUNDING)
        for kind, chosen in zip(kinds, _choose(held[0].numpy(), held[1].numpy(), rng), strict=False):
            blocked[kind].append(tokens[chosen])
            hidden[kind] += float(held[0, chosen].sum()) / len(shown)
    return MarkTokens(cover, {kind: torch.cat(parts) for kind, parts in blocked.items()}, hidden)


def _by_box(boxes: Sequence[Box], size: tuple[int, int]) -> Tensor:
    """A picture that sums to 1, to which each box gives as much, so that a label counts as much as its bar."""
    picture = torch.zeros(size[::-1])
    for left, top, right, bottom in boxes:
        inside = picture[max(top, 0) : bottom, max(left, 0) : right]
        inside += 1 / (inside.numel() * len(boxes))
    return picture


def _choose(needed: np.ndarray, other: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """One view's needed, random and other tokens. At most half are needed, or there would not be as many others."""
    count = min(int(np.count_nonzero(needed)), len(needed) // 2)
    ours, rest = np.split(np.argsort(-needed, kind="stable"), [count])
    rest = rng.permutation(rest)
    return [ours, rest[:count], rest[np.argsort(-other[rest], kind="stable")[:count]]]
