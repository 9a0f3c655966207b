"""The decoder's attention: plain SDPA, which can also report some queries' weights."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from routeprobe.core.errors import InputError

IMPLEMENTATION = "routeprobe_sdpa"

Observer = Callable[[Tensor], None]
_observer: ContextVar[tuple[Observer, slice] | None] = ContextVar("observer", default=None)


def observing(observer: Observer, query: int = -1) -> AbstractContextManager[None]:
    """Call `observer` in each layer with one query's weights, averaged over heads: (batch, keys)."""
    return observing_heads(lambda weights: observer(weights.mean((1, 2))), slice(query, query + 1 or None))


@contextmanager
def observing_heads(observer: Observer, queries: slice) -> Iterator[None]:
    """Call `observer` in each layer with these queries' weights: (batch, heads, queries, keys)."""
    token = _observer.set((observer, queries))
    try:
        yield
    finally:
        _observer.reset(token)


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    if any(options.get(extra) is not None for extra in ("s_aux", "softcap", "position_bias")):
        raise InputError("this model can't be measured: its attention is not a plain softmax over keys")
    if attention_mask is None and 1 < query.shape[2] < key.shape[2]:
        # Layers with shared keys may get the last queries alone, which SDPA would take for the first.
        attention_mask = _causal(query, key)
    if (observed := _observer.get()) is not None:
        observer, places = observed
        observer(_weights(places, query, key, attention_mask, options.get("scaling")))
    return sdpa_attention_forward(module, query, key, value, attention_mask, **options)


def _causal(query: Tensor, key: Tensor) -> Tensor:
    keys = torch.arange(key.shape[2], device=key.device)
    return (keys <= keys[-query.shape[2] :, None])[None, None]


def _weights(places: slice, query: Tensor, key: Tensor, mask: Tensor | None, scaling: float | None) -> Tensor:
    batch, heads, _, width = query.shape
    # Heads that share a key head are stacked, so the keys need no copies.
    chosen = query[:, :, places].reshape(batch, key.shape[1], -1, width).float()
    scores = chosen @ key.float().transpose(-1, -2) * (scaling or width**-0.5)
    scores = scores.view(batch, heads, -1, key.shape[2])
    if mask is None and places.start != -1:
        mask = _causal(query, key)
    if mask is not None:
        own = mask[:, :, places]
        scores = scores.masked_fill(~own, -torch.inf) if own.dtype == torch.bool else scores + own
    return scores.softmax(-1)


def _mask(**arguments: Any) -> Tensor | None:
    """Transformers' mask, unless the cache gives each query a place of its own, as (batch, queries)."""
    places = arguments.get("q_offset")
    if not isinstance(places, Tensor) or places.ndim != 2:
        return sdpa_mask(**arguments)
    rows, head, keys = (torch.arange(size, device=places.device) for size in (len(places), 1, arguments["kv_length"]))
    # The model's own rule decides, so a sliding window counts from each row's place.
    mask: Tensor = arguments["mask_function"](rows[:, None, None, None], head, places[:, None, :, None], keys)
    if not mask.is_cpu:
        return mask
    # SDPA would make it additive in each layer, which on a CPU takes as long as a narrow model's attention.
    zero = torch.zeros((), dtype=arguments["dtype"])
    return torch.where(mask, zero, torch.finfo(zero.dtype).min)


AttentionInterface.register(IMPLEMENTATION, _attend)
# Without a mask function under the same name, padding would silently go unmasked.
AttentionMaskInterface.register(IMPLEMENTATION, _mask)
