"""Layers that keep a state in place of keys, as three in four of Qwen3.5's do.

A state can't be cut back or masked as keys can. So the states are kept here, out of the model's cache, and each pass
runs with a stand-in for those layers' mixers that decides which tokens enter them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import DynamicCache

_MIXER = "linear_attn"


class State(NamedTuple):
    """What one layer remembers. Each part has the rows first."""

    window: Tensor
    """The last few inputs of its convolution."""
    matrix: Tensor


Past = Callable[[int], State | None]
"""Gives a layer's state after so many tokens."""
Mix = Callable[[int, nn.Module, Tensor], Tensor]
"""Gives a mixer's output from its layer's index, the mixer and its input."""


@contextmanager
def mixing(model: Any, mix: Mix) -> Iterator[None]:
    """Run the model with `mix` in place of each recurrent layer's mixer."""
    layers = model.get_decoder().layers
    real = {number: getattr(layer, _MIXER) for number, layer in enumerate(layers) if hasattr(layer, _MIXER)}
    try:
        for number, mixer in real.items():
            setattr(layers[number], _MIXER, _StandIn(number, partial(mix, number, mixer)))
        yield
    finally:
        for number, mixer in real.items():
            setattr(layers[number], _MIXER, mixer)


class _StandIn(nn.Module):
    def __init__(self, number: int, mix: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self._number, self._mix = number, mix

    def forward(self, hidden_states: Tensor, cache: Any, attention_mask: Tensor | None = None, **_: Any) -> Tensor:
        filler = hidden_states[:, None, :, :1]
        cache.update(filler, filler, self._number)  # Masks are sized by the cache.
        return self._mix(hidden_states if attention_mask is None else hidden_states * attention_mask[..., None].bool())


def _advance(mixer: nn.Module, inputs: Tensor, state: State | None) -> tuple[Tensor, State]:
    """The mixer's output and its next state. The given state stays as it is, and one row of it serves for all."""
    carried = _Carried(state and State(*(part.expand(len(inputs), *part.shape[1:]) for part in state)))
    return mixer(hidden_states=inputs, cache=carried), State(carried.window, carried.matrix)


class _Carried(DynamicCache):  # type: ignore[misc]
    """One state, as a mixer sees it for one call."""

    window: Any
    matrix: Any

    def __init__(self, state: State | None) -> None:
        super().__init__()
        self.window, self.matrix = state or (None, None)

    def get_conv_state(self, *args: Any, **kwargs: Any) -> None:
        """A mixer would write into the window that it got here."""

    def update_conv_state(self, new: Tensor, *args: Any, conv_kernel_size: int, **kwargs: Any) -> Tensor:
        before = new.new_zeros(*new.shape[:-1], conv_kernel_size) if self.window is None else self.window
        whole = torch.cat([before, new], dim=-1)
        self.window = whole[..., -conv_kernel_size:].clone()
        return whole

    def get_recurrent_state(self, *args: Any, **kwargs: Any) -> Tensor | None:
        return self.matrix

    def update_recurrent_state(self, matrix: Tensor, *args: Any, **kwargs: Any) -> None:
        self.matrix = matrix

    def get_recurrent_states_to_keep(self, *args: Any) -> int:
        return 0


def read_on(past: Past | None, start: int, mixer: nn.Module, inputs: Tensor) -> tuple[Tensor, Past]:
    """Return the mixer's output for tokens that follow the first `start` of `past`, and the past with them.

    The inputs are kept, so going back among them runs the mixer alone again, once for each place.
    """
    known = {start: past(start) if past else None}
    output, known[start + inputs.shape[1]] = _advance(mixer, inputs, known[start])

    def state_after(length: int) -> State | None:
        if past and length < start:
            return past(length)
        if length not in known:
            nearest = max(place for place in known if place < length)
            known[length] = _advance(mixer, inputs[:, nearest - start : length - start], known[nearest])[1]
        return known[length]

    return output, state_after


def either(is_taken: Tensor, given: Past, own: Past) -> Past:
    """Return the past that is `given` in the rows that `is_taken` marks, and `own` in the others."""

    def choose(theirs: Tensor, ours: Tensor) -> Tensor:
        return torch.where(is_taken.to(ours.device).view(-1, *[1] * (ours.ndim - 1)), theirs, ours)

    def state_after(length: int) -> State | None:
        theirs, ours = given(length), own(length)
        return State(*map(choose, theirs, ours)) if theirs and ours else None

    return state_after


class SlotStates:
    """Each recurrent layer's state in each of some slots."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._states: dict[int, State] = {}
        self._ahead: dict[int, Tensor] = {}
        """By layer, the inputs that the last read only peeked at."""

    def copy_of(self, slot: int) -> dict[int, State]:
        """Return one slot's state in each layer, as `fill` takes it."""
        return {n: State(*(part[slot : slot + 1].clone() for part in state)) for n, state in self._states.items()}

    def fill(self, slot: int, number: int, state: State) -> None:
        """Start a slot of one layer with a state of one row."""
        if number not in self._states:
            self._states[number] = State(*(part.new_zeros(self._count, *part.shape[1:]) for part in state))
        self._keep(number, slice(slot, slot + 1), state)

    def move(self, source: int, target: int) -> None:
        """Put one slot's states into another."""
        for state in self._states.values():
            for part in state:
                part[target] = part[source]

    def read(self, slots: range, counts: Sequence[int], number: int, mixer: nn.Module, inputs: Tensor) -> Tensor:
        """Mix a pass whose texts have `counts` tokens and end together. Neither padding nor what follows is kept."""
        width, outputs = max(counts), []
        for count, rows, own in _runs(slots, counts):
            output, state = _advance(mixer, inputs[rows, width - count : width], self._state(number, own))
            self._keep(number, own, state)
            # The padding repeats the text's first token, and has to give what that token gives.
            outputs.append(torch.cat([output[:, :1].expand(-1, width - count, -1), output], dim=1))
        texts, self._ahead[number] = torch.cat(outputs), inputs[:, width:].clone()
        if inputs.shape[1] == width:
            return texts
        ahead, _ = _advance(mixer, inputs[:, width:], self._state(number, slice(slots.start, slots.stop)))
        return torch.cat([texts, ahead], dim=1)

    def peek(self, slots: range, after: Sequence[int], number: int, mixer: nn.Module, inputs: Tensor) -> Tensor:
        """Mix tokens that follow `after` of those that the last read peeked at, and keep none."""
        outputs = []
        for count, rows, own in _runs(slots, after):
            whole = torch.cat([self._ahead[number][rows, :count], inputs[rows]], dim=1) if count else inputs[rows]
            outputs.append(_advance(mixer, whole, self._state(number, own))[0][:, count:])
        return torch.cat(outputs)

    def _state(self, number: int, slots: slice) -> State:
        return State(*(part[slots] for part in self._states[number]))

    def _keep(self, number: int, slots: slice, state: State) -> None:
        for kept, part in zip(self._states[number], state, strict=True):
            kept[slots] = part


def _runs(slots: range, counts: Sequence[int]) -> Iterator[tuple[int, slice, slice]]:
    """Each run of neighbours with one count: that count, their rows in the pass, and their slots."""
    start = 0
    for count, alike in groupby(counts):
        stop = start + len(list(alike))
        yield count, slice(start, stop), slice(slots.start + start, slots.start + stop)
        start = stop
