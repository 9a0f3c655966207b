"""A key-value cache that is allocated once, with a slot for each claim that is being read or answered."""

from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from routeprobe.model.families import unwatched_positions
from routeprobe.model.reader import Context, Reader


class Slots:
    """Each slot's tokens start at place 0, so slots of any lengths run together and none holds padding.

    What lies past a slot's newest token is masked, and is overwritten in time. Going back therefore costs nothing.
    """

    def __init__(self, reader: Reader, count: int, capacity: int) -> None:
        self.reader, self.count, self._capacity = reader, count, capacity
        self._buffers: list[Tensor] = []
        """Each layer's keys, then its values: (slots, heads, places, width)."""
        self._shifts = torch.empty(0)
        """Position ids less places, (..., slots). They differ after Qwen's image."""

    def fill(self, slot: int, context: Context) -> None:
        """Start a slot with a context of one row."""
        given = [part[0] for layer in context.cache.layers for part in (layer.keys, layer.values)]
        shift = context.positions[..., 0, context.length - 1] - (context.length - 1)
        if not self._buffers:
            # Each on its layer's device. Zeros, since a mask does not hide a stray NaN.
            self._buffers = [part.new_zeros(self.count, len(part), self._capacity, part.shape[2]) for part in given]
            self._shifts = shift.new_zeros(*shift.shape, self.count)
        for buffer, part in zip(self._buffers, given, strict=True):
            buffer[slot, :, : context.length] = part
        self._shifts[..., slot] = shift

    def move(self, source: int, target: int, length: int) -> None:
        for buffer in self._buffers:
            buffer[target, :, :length] = buffer[source, :, :length]
        self._shifts[..., target] = self._shifts[..., source]

    def read(self, first: int, tokens: Tensor, places: Tensor, length: int, logits_to_keep: int = 1) -> Tensor:
        """Read (batch, tokens) at their `places` in the slots from `first` on, without waiting for the device.

        `length` is the longest of those slots afterwards.
        """
        model, rows = self.reader.model, slice(first, first + len(tokens))
        tokens, places = tokens.to(self._shifts.device), places.to(self._shifts.device)
        with unwatched_positions(model, length):
            logits: Tensor = model(
                input_ids=tokens,
                position_ids=places + self._shifts[..., rows, None],
                cache=_View(self._buffers, rows, places, length),
                use_cache=True,
                logits_to_keep=logits_to_keep,
            ).logits
        return logits.float().to(tokens.device)


class _View(DynamicCache):  # type: ignore[misc]
    """Some slots, as the model sees them for one pass."""

    def __init__(self, buffers: list[Tensor], rows: slice, places: Tensor, length: int) -> None:
        super().__init__()
        self._buffers, self._rows, self._places, self._length = buffers, rows, places, length

    def update(self, keys: Tensor, values: Tensor, layer_idx: int, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        return self._write(2 * layer_idx, keys), self._write(2 * layer_idx + 1, values)

    def _write(self, number: int, new: Tensor) -> Tensor:
        places = self._places.to(new.device)[:, None, :, None].expand_as(new)
        return self._buffers[number][self._rows, :, : self._length].scatter_(2, places, new)

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self._length - self._places.shape[1]

    def get_mask_sizes(self, query_length: int, layer_idx: int) -> tuple[int, int]:
        return self._length, 0

    def get_query_offset(self, layer_idx: int = 0) -> Tensor:
        """Transformers hands this to the mask function in attention.py."""
        return self._places
