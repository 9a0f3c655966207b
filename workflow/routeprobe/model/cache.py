"""The model's memory of what it has read. No other module touches keys and values, or assumes that they can go back.

A `Context` keeps it for one batch, and `Slots` for claims that come and go. Others ask them to read on, to peek at
text without keeping it, or for a branch. How that is done, by rewinding here, is their own affair.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import Cache, DynamicCache

from routeprobe.model.recurrent import Mix, Past, SlotStates, State, either, mixing, read_on


class Context:
    """The tokens that a batch has read. They are padded on the left, so all rows end together."""

    def __init__(self, model: Any, inputs: dict[str, Any]) -> None:
        """Read the prompts, given the model's arguments."""
        # A cache built without the configuration keeps all tokens of sliding layers too.
        self._model, self._cache = model, DynamicCache()
        self._mask: Tensor = inputs["attention_mask"]
        self.tokens: Tensor = inputs["input_ids"]
        self._positions: Tensor = inputs["position_ids"]
        """The whole prompts' position ids, (..., batch, tokens). They jump after Qwen's image."""
        self._pasts: dict[int, Past] = {}
        """Those of the recurrent layers, by index."""
        self.logits = self._run(inputs, 1)[:, -1]
        """Those of the token after the prompts: (batch, vocabulary)."""

    @property
    def length(self) -> int:
        """The number of tokens that were read, with the padding."""
        return self.tokens.shape[1]

    def read(self, tokens: Tensor | Sequence[int]) -> Tensor:
        """Read on: one list for all rows, or (batch, tokens). Return the next token's logits, (batch, vocabulary)."""
        return self._extend(tokens, 1)[:, -1]

    def peek(self, tokens: Sequence[int]) -> Tensor:
        """Return the logits after each of these tokens, (batch, tokens, vocabulary), without keeping them."""
        return self.branch()._extend(tokens, len(tokens))

    def branch(self, length: int | None = None, rows: int | None = None) -> Self:
        """Return a context of its own that has read the first `length` tokens. One row can become several."""
        branch = copy(self)
        # A layer grows into a new tensor, so the two can share what was read before.
        branch._cache = copy(self._cache)
        branch._cache.layers = [copy(layer) for layer in self._cache.layers]
        branch._pasts = dict(self._pasts)
        branch._cut(self.length if length is None else length)
        if rows is not None:
            branch._mask, branch.tokens = branch._mask.expand(rows, -1), branch.tokens.expand(rows, -1)
            branch._positions = self._positions.expand(*self._positions.shape[:-2], rows, -1)
            for layer in branch._cache.layers:
                layer.keys, layer.values = layer.keys.expand(rows, -1, -1, -1), layer.values.expand(rows, -1, -1, -1)
        return branch

    def take_from(self, donor: Self, layers: Tensor) -> None:
        """Remember the donor's one row in place of the own, in each row's layers after its entry of `layers`."""
        for number, (own, given) in enumerate(zip(self._cache.layers, donor._cache.layers, strict=True)):
            is_taken = (layers <= number).to(own.keys.device)[:, None, None, None]
            own.keys = torch.where(is_taken, given.keys[:, :, : self.length], own.keys)
            own.values = torch.where(is_taken, given.values[:, :, : self.length], own.values)
        self._pasts = {n: either(layers <= n, donor._pasts[n], own) for n, own in self._pasts.items()}

    def _extend(self, given: Tensor | Sequence[int], logits_to_keep: int) -> Tensor:
        tokens = torch.as_tensor(given, device=self.tokens.device).expand(len(self.tokens), -1)
        places = torch.arange(self.length, self.length + tokens.shape[1], device=tokens.device)
        known = places.clamp(max=self._positions.shape[-1] - 1)
        self._mask = torch.cat([self._mask, torch.ones_like(tokens)], dim=1)
        self.tokens = torch.cat([self.tokens, tokens], dim=1)
        positions = self._positions[..., known] + (places - known)
        return self._run({"input_ids": tokens, "attention_mask": self._mask, "position_ids": positions}, logits_to_keep)

    def _run(self, inputs: dict[str, Any], logits_to_keep: int) -> Tensor:
        with mixing(self._model, self._mix):
            output = self._model(**inputs, cache=self._cache, use_cache=True, logits_to_keep=logits_to_keep)
        return output.logits.float().to(self.tokens.device)

    def _mix(self, number: int, mixer: nn.Module, inputs: Tensor) -> Tensor:
        output, self._pasts[number] = read_on(self._pasts.get(number), self.length - inputs.shape[1], mixer, inputs)
        return output

    def _cut(self, length: int) -> None:
        self._cache.crop(length - self.length)
        self._mask, self.tokens = self._mask[:, :length], self.tokens[:, :length]


class Slots:
    """A cache that is allocated once, with a slot for each claim that is being read or answered.

    Each slot's tokens start at place 0, so slots of any lengths run together and none holds padding. What lies past a
    slot's newest token is masked, and is overwritten in time.
    """

    def __init__(self, model: Any, count: int, capacity: int) -> None:
        self._model, self.count, self._capacity = model, count, capacity
        self._buffers: list[Tensor] = []
        """Each layer's keys, then its values: (slots, heads, places, width)."""
        self._states = SlotStates(count)
        self._marks: list[tuple[int, dict[int, State]] | None] = [None] * count
        """A length to which a slot can go back, with its recurrent states there."""
        self._lengths = [0] * count
        self._next = torch.empty(0)
        """The lengths again, on the device, so that a step copies nothing there."""
        self._shifts = torch.empty(0)
        """Position ids less places, (..., slots). They differ after Qwen's image."""

    def fill(self, slot: int, context: Context) -> None:
        """Start a slot with a context of one row."""
        given = [part[0] for layer in context._cache.layers for part in (layer.keys, layer.values)]
        shift = context._positions[..., 0, context.length - 1] - (context.length - 1)
        if not self._buffers:
            # Each on its layer's device. Zeros, since a mask does not hide a stray NaN.
            self._buffers = [part.new_zeros(self.count, len(part), self._capacity, part.shape[2]) for part in given]
            self._shifts, self._next = shift.new_zeros(*shift.shape, self.count), context.tokens.new_zeros(self.count)
        for buffer, part in zip(self._buffers, given, strict=True):
            buffer[slot, :, : context.length] = part
        for number, past in context._pasts.items():
            if state := past(context.length):
                self._states.fill(slot, number, state)
        self._shifts[..., slot], self._next[slot], self._lengths[slot] = shift, context.length, context.length
        self._marks[slot] = None

    def move(self, source: int, target: int) -> None:
        """Put one slot's content into another."""
        length = self._lengths[target] = self._lengths[source]
        for buffer in self._buffers:
            buffer[target, :, :length] = buffer[source, :, :length]
        self._states.move(source, target)
        self._shifts[..., target], self._next[target] = self._shifts[..., source], length
        self._marks[target], self._marks[source] = self._marks[source], None

    def mark(self, slot: int) -> None:
        """Make sure that a slot can go back to where it is now."""
        if states := self._states.copy_of(slot):
            self._marks[slot] = self._lengths[slot], states

    def rewind(self, slot: int, length: int) -> int:
        """Keep at most `length` tokens of a marked slot, and return how many. Recurrent layers go back to the mark."""
        length, states = self._marks[slot] or (min(length, self._lengths[slot]), {})
        for number, state in states.items():
            self._states.fill(slot, number, state)
        self._next[slot] = self._lengths[slot] = length
        return length

    def reserve(self, capacity: int) -> None:
        """Make each slot hold at least so many tokens."""
        if capacity > self._capacity:
            for number, buffer in enumerate(self._buffers):
                self._buffers[number] = nn.functional.pad(buffer, (0, 0, 0, capacity - self._capacity))
            self._capacity = capacity

    def read(self, slots: range, texts: Sequence[Tensor], aheads: Sequence[list[int]]) -> Tensor:
        """Read each slot's text, and in the same pass peek at its tokens ahead. In that pass, the texts end together.

        Return the logits after the text and after each token ahead: (slots, 1 + the most ahead, vocabulary).
        """
        width, most, tokens, places = max(map(len, texts)), max(map(len, aheads)), [], []
        for slot, text, ahead in zip(slots, texts, _padded(aheads), strict=True):
            # A shorter text is padded with its first token at that token's own place, which writes the same again.
            own = torch.arange(len(text) - width, len(text) + most).clamp(min=0)
            tokens.append(torch.cat([text, text.new_tensor(ahead)])[own])
            places.append(self._lengths[slot] + own)
            self._next[slot] = self._lengths[slot] = self._lengths[slot] + len(text)
        mix = partial(self._states.read, slots, list(map(len, texts)))
        return self._run(slots, torch.stack(tokens), torch.stack(places), most, most + 1, mix)

    def peek(self, slots: range, texts: Sequence[list[int]], after: Sequence[int]) -> Tensor:
        """Return the logits after each of each slot's tokens, (slots, the most tokens, vocabulary), and keep none.

        A slot's tokens follow as many of those that `read` has just peeked at as its entry of `after` says.
        """
        most, starts = max(map(len, texts)), [[self._lengths[slot] + n] for slot, n in zip(slots, after, strict=True)]
        places = torch.tensor(starts) + torch.arange(most)
        mix = partial(self._states.peek, slots, after)
        return self._run(slots, torch.tensor(_padded(texts)), places, max(after) + most, most, mix)

    def step(self, tokens: Tensor) -> Tensor:
        """Read a token, (slots, 1), into each of the first slots without waiting for the device. Return the logits."""
        slots = range(len(tokens))
        places = self._next[: len(slots), None].clone()
        self._next[: len(slots)] += 1
        self._lengths[: len(slots)] = [self._lengths[slot] + 1 for slot in slots]
        return self._run(slots, tokens, places, 0, 1, partial(self._states.read, slots, [1] * len(slots)))[:, -1]

    def _run(self, slots: range, tokens: Tensor, places: Tensor, unkept: int, logits_to_keep: int, mix: Mix) -> Tensor:
        rows = slice(slots.start, slots.stop)
        tokens, places = tokens.to(self._shifts.device), places.to(self._shifts.device)
        length = max(self._lengths[rows]) + unkept
        with _unwatched_positions(self._model, length), mixing(self._model, mix):
            logits: Tensor = self._model(
                input_ids=tokens,
                position_ids=places + self._shifts[..., rows, None],
                cache=_View(self._buffers, rows, places, length),
                use_cache=True,
                logits_to_keep=logits_to_keep,
            ).logits
        return logits.float().to(tokens.device)


def _padded(texts: Sequence[list[int]]) -> list[list[int]]:
    """Any token will do after a text's end, as none of the text's own sees it."""
    most = max(map(len, texts))
    return [text + [0] * (most - len(text)) for text in texts]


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


@contextmanager
def _unwatched_positions(model: Any, length: int) -> Iterator[None]:
    """Dynamic RoPE, as in InternVL3, waits for the device in each pass to learn whether positions passed its limit.

    Up to that limit it is plain RoPE, so for at most `length` tokens it need not look.
    """
    rotary: Any = getattr(model.get_decoder(), "rotary_emb", None)
    if getattr(rotary, "rope_type", None) != "dynamic" or length > rotary.original_max_seq_len:
        yield
        return
    rotary.rope_type = "default"
    try:
        yield
    finally:
        rotary.rope_type = "dynamic"


def tokens_cached(*arguments: object) -> int:
    """Return the number of tokens in the cache among a module's arguments, or 0 if there is none."""
    return next((int(one.get_seq_length()) for one in arguments if isinstance(one, Cache)), 0)


@contextmanager
def skipping(layers: nn.ModuleList, count: int) -> Iterator[None]:
    """Run a context without the first layers, whose output is known. It can't go on with them afterwards.

    `count` may be at most the reader's `skippable`.
    """
    real = list(layers[:count])
    try:
        for number in range(count):
            layers[number] = _Skipped(number)
        yield
    finally:
        for number, layer in enumerate(real):
            layers[number] = layer


class _Skipped(nn.Module):
    """Stands in for a layer. It computes nothing, but its cache has to grow, as masks are sized by it."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self._number = number

    def forward(self, states: Tensor, *args: Any, cache: Any, **arguments: Any) -> Tensor:
        filler = states[:, None, :, :1]
        if cache.get_seq_length(self._number):
            own = cache.layers[self._number]
            own.keys = own.values = own.keys[:, :1, :, :1]
            filler = filler.to(own.keys.device)
        cache.update(filler, filler, self._number)
        return states
