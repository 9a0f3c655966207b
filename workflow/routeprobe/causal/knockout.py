"""Block one route of attention in a sliding window of layers, and read the forced answer."""

from collections.abc import Sequence

import torch
from torch import Tensor

from routeprobe.causal.floor import null_edits
from routeprobe.causal.routes import routes
from routeprobe.causal.sweep import edited_margins
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.model.sites import Site, SiteEdit
from routeprobe.model.tokens import Encoded


def sliding_windows(layer_count: int, width: int, stride: int) -> list[range]:
    """Return windows of layers, which count from 1. The last one always ends at the last layer."""
    width = min(width, layer_count)
    starts = sorted({*range(0, layer_count - width, stride), layer_count - width})
    return [range(start + 1, start + 1 + width) for start in starts]


@torch.inference_mode()
def knock_out(reader: Reader, encoded: Encoded, windows: Sequence[range], placement: Placement) -> dict[str, Tensor]:
    """Return by dataset name each route's margin unblocked, with each window blocked, and under the null edits."""
    context, _ = reader.prefill(reader.collate([encoded]))
    margins: dict[str, Tensor] = {}
    attending = [[layer for layer in window if layer in reader.hooks.attending] for window in windows]
    for name, (queries, keys) in routes(encoded).items():
        # The first row blocks nothing. It is the baseline, with the same rounding as the others.
        rows = [blocked(queries, keys, layers) for layers in ([], *attending)]
        swept = edited_margins(reader, context, queries.start, [*rows, null_edits(reader, queries.start)], placement)
        margins |= {f"margin_unblocked/{name}": swept[0], f"margin_blocked/{name}": swept[1:-1]}
        margins[f"margin_null/{name}"] = swept[-1]
    return margins


def blocked(queries: range, keys: range, layers: Sequence[int]) -> list[SiteEdit]:
    """Return the edits that keep the positions `queries` from attending to `keys` in these layers."""
    return [SiteEdit(Site.ATTENTION_BIAS, layer, queries, _hidden, keys) for layer in layers]


def _hidden(bias: Tensor) -> Tensor:
    return torch.full_like(bias, torch.finfo(bias.dtype).min)
