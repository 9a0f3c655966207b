"""Block one route of attention in a sliding window of layers, and read the forced answer."""

import sys
from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from routeprobe.causal.sweep import in_chunks, tokens_from
from routeprobe.model.attention import Block, blocking
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Context, Reader
from routeprobe.model.tokens import Encoded


def sliding_windows(layer_count: int, width: int, stride: int) -> list[range]:
    """The last window always ends at the last layer."""
    width = min(width, layer_count)
    starts = sorted({*range(0, layer_count - width, stride), layer_count - width})
    return [range(start, start + width) for start in starts]


class Spans(Protocol):
    @property
    def length(self) -> int: ...
    @property
    def claim(self) -> range: ...
    @property
    def evidence(self) -> range: ...


def routes(encoded: Spans) -> dict[str, tuple[range, range]]:
    # The forced answer's tokens count as the last token, or they would simply look in its place.
    last = range(encoded.length - 1, sys.maxsize)
    return {
        "last_to_evidence": (last, encoded.evidence),
        "claim_to_evidence": (encoded.claim, encoded.evidence),
        "last_to_claim": (last, encoded.claim),
    }


@torch.inference_mode()
def knock_out(reader: Reader, encoded: Encoded, windows: Sequence[range], placement: Placement) -> dict[str, Tensor]:
    context, _ = reader.prefill(reader.collate([encoded]))
    layers = torch.tensor([[layer in window for layer in range(len(reader.layers))] for window in windows])
    margins: dict[str, Tensor] = {}
    for name, (queries, keys) in routes(encoded).items():
        # The first row blocks nothing. It is the baseline, with the same rounding as the others.
        rows = torch.cat([torch.zeros_like(layers[:1]), layers])
        swept = blocked_margins(reader, encoded, context, Block(queries, keys, rows), placement)
        margins |= {f"margin_unblocked/{name}": swept[0], f"margin_blocked/{name}": swept[1:]}
    return margins


def blocked_margins(reader: Reader, encoded: Encoded, context: Context, block: Block, placement: Placement) -> Tensor:
    """The margin under each row of `block.layers`. Tokens before the first blocked query come from the cache."""
    start = block.queries.start

    def run(layers: Tensor) -> Tensor:
        with blocking(block._replace(layers=layers)):
            return reader.margin(context.copies(len(layers), start), tokens_from(encoded, start))

    return in_chunks(block.layers, run, encoded, start, placement)
