"""What stands in for the cache and the slots in a model that gives other numbers with them."""

from collections.abc import Sequence
from contextlib import ExitStack
from copy import copy
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from routeprobe.model.cache import Context, Slots
from routeprobe.model.hooks import Hooks
from routeprobe.model.image_features import repeated


class Rereading(Context):
    """A context without a cache. Each pass runs the model's plain forward over all tokens so far.

    The earlier tokens enter each layer as they did when they were read, edits and all, and hooks see only the new ones.
    """

    def __init__(self, hooks: Hooks, inputs: dict[str, Any]) -> None:
        self._hooks, self._inputs, self.tokens = hooks, inputs, inputs["input_ids"]
        self._entered: dict[int, Tensor] = {}
        """By index, each layer's input: (1 or rows, tokens, width)."""
        self.logits = self._reread(0, 1)[:, -1]

    def branch(self, length: int | None = None, rows: int | None = None) -> Self:
        branch = copy(self)
        branch._entered, branch.tokens = dict(self._entered), self.tokens[:, :length].expand(rows or -1, -1)
        return branch

    def take_from(self, donor: Self, layers: Tensor) -> None:
        for number, own in self._entered.items():
            is_taken = (layers <= number).to(own.device)[:, None, None]
            given = donor._entered[number]
            self._entered[number] = torch.where(is_taken, given[:, : self.length], own[:, : self.length])

    def _extend(self, given: Tensor | Sequence[int], logits_to_keep: int) -> Tensor:
        start, tokens = self.length, torch.as_tensor(given, device=self.tokens.device).expand(len(self.tokens), -1)
        self.tokens = torch.cat([self.tokens, tokens], dim=1)
        return self._reread(start, logits_to_keep)

    def _reread(self, start: int, logits_to_keep: int) -> Tensor:
        with self._hooks.rereading(start), ExitStack() as entering:
            for number, layer in enumerate(self._hooks.layers):
                entering.enter_context(layer.register_forward_pre_hook(partial(self._enter, number, start)))
            return plain_logits(self._hooks.model, self._inputs, self.tokens, logits_to_keep)

    def _enter(self, number: int, start: int, layer: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
        states = args[0]
        if start:
            earlier = self._entered[number][:, :start].expand(len(states), -1, -1)
            states = torch.cat([earlier, states[:, start:]], dim=1)
        self._entered[number] = states
        return states, *args[1:]


def plain_logits(model: Any, prompt: dict[str, Any], tokens: Tensor, count: int) -> Tensor:
    """Return the last `count` logits of one pass with no cache, for rows of `tokens` that start as one prompt does."""
    rows, length = tokens.shape
    inputs: dict[str, Any] = {}
    for name, value in prompt.items():
        if name == "mm_encoder_outputs":
            inputs[name] = {"image": repeated(value["image"], rows)}
        elif value.shape == prompt["input_ids"].shape:
            longer = nn.functional.pad(value, (0, length), value=int(name == "attention_mask"))
            inputs[name] = longer[:, :length].expand(rows, -1)
        else:
            inputs[name] = torch.cat([value] * rows)
    logits: Tensor = model(**inputs | {"input_ids": tokens}, use_cache=False, logits_to_keep=count).logits
    return logits[:, -count:].float().to(tokens.device)


class OneSlot(Slots):
    """A single slot, which is a context of its own, so that nothing is padded or batched."""

    def __init__(self) -> None:
        self.count = 1

    def fill(self, slot: int, context: Context) -> None:
        self._context = self._peeked = context.branch()

    def mark(self, slot: int) -> None:
        self._marked = self._context.branch()

    def rewind(self, slot: int, length: int) -> int:
        self._context = self._marked
        return self._context.length

    def reserve(self, capacity: int) -> None:
        """A context grows by itself."""

    def read(self, slots: range, texts: Sequence[Tensor], aheads: Sequence[list[int]]) -> Tensor:
        [text], [ahead] = texts, aheads
        self._peeked = self._context
        logits = self._peeked._extend([*text.tolist(), *ahead], len(ahead) + 1)
        self._context = self._peeked.branch(self._peeked.length - len(ahead))
        return logits

    def peek(self, slots: range, texts: Sequence[list[int]], after: Sequence[int]) -> Tensor:
        return self._peeked.branch(self._context.length + after[0]).peek(texts[0])

    def step(self, tokens: Tensor) -> Tensor:
        return self._context.read(tokens)
