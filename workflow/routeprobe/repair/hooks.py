"""Apply repairs inside a model's decoder. The workflow's trials and a notebook both go through here."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from routeprobe.causal.knockout import routes
from routeprobe.core.errors import InputError
from routeprobe.model.attention import within
from routeprobe.model.families import decoder_parts
from routeprobe.repair.landmarks import Places
from routeprobe.repair.methods import AttentionBoost, BackPatching, Hooked, Steering

Visitor = Callable[[int, range, Tensor], Tensor | None]


def tokens_cached(arguments: dict[str, Any]) -> int:
    cache = arguments.get("cache", arguments.get("past_key_values"))
    return 0 if cache is None else int(cache.get_seq_length())


@contextmanager
def before_layers(model: Any, visit: Visitor) -> Iterator[None]:
    """Call `visit(n, positions, states)` on what enters the layer or the final norm that follows n layers.

    What it returns, if anything, takes the states' place. Unlike a layer's output, this holds what Qwen3-VL adds to the
    image tokens between layers.
    """
    layers, norm = decoder_parts(model)
    cached = 0

    def note(module: Any, args: Any, arguments: dict[str, Any]) -> None:
        nonlocal cached
        cached = tokens_cached(arguments)

    def before(number: int, module: Any, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        replaced = visit(number, range(cached, cached + args[0].shape[1]), args[0])
        return None if replaced is None else (replaced, *args[1:])

    with ExitStack() as hooks:
        hooks.enter_context(model.get_decoder().register_forward_pre_hook(note, with_kwargs=True))
        for number, module in enumerate([*layers, norm]):
            hooks.enter_context(module.register_forward_pre_hook(partial(before, number)))
        yield


class Repairing:
    """While `rows` is set, each row of a pass is read under its own repair."""

    def __init__(self, model: Any, prefix_length: int) -> None:
        self._model, self._prefix_length = model, prefix_length
        self._layers = decoder_parts(model)[0]
        self.rows: Sequence[tuple[Hooked, Places]] = ()
        self.donors: dict[int, Tensor] = {}
        """By layer, the whole prompts' states in a plain pass, for back-patching."""
        self._scores: dict[int, Tensor] = {}
        self._positions = range(0)

    @contextmanager
    def hooked(self) -> Iterator[None]:
        with ExitStack() as hooks:
            hooks.enter_context(before_layers(self._model, self._change_states))
            for number, layer in enumerate(self._layers, start=1):
                if (attention := getattr(layer, "self_attn", None)) is not None:
                    boost = partial(self._boost, number)
                    hooks.enter_context(attention.register_forward_pre_hook(boost, with_kwargs=True))
                elif len(list(layer.parameters())):
                    raise InputError("this model can't be repaired: its layers have no `self_attn`")
            yield

    def _change_states(self, layer: int, positions: range, states: Tensor) -> Tensor:
        self._positions, changed = positions, states
        for row, (repair, places) in enumerate(self.rows):
            change = None
            if isinstance(repair, BackPatching) and layer == repair.target and not positions.start and places.image:
                change = places.image, self.donors[repair.source][row, places.image].to(states.device)
            elif isinstance(repair, Steering):
                change = self._steer(row, repair, places, layer, states[row])
            if change:
                changed = states.clone() if changed is states else changed
                changed[row, change[0]] = change[1].to(states.dtype)
        return changed

    def _steer(
        self, row: int, repair: Steering, places: Places, layer: int, states: Tensor
    ) -> tuple[list[int], Tensor] | None:
        """The tokens of this pass that change, and their new states."""
        probe, last, vector = repair.probe, places.length - 1, partial(torch.tensor, device=states.device)
        if layer == probe.layer and last in self._positions:
            state = states[last - self._positions.start].float()
            self._scores[row] = (state - vector(probe.centre)) @ vector(probe.weights) + probe.bias
        is_written = repair.mode == "write"
        changed_layer, place = (len(self._layers), last + self._prefix_length) if is_written else (probe.layer, last)
        if layer != changed_layer or place not in self._positions:
            return None
        tokens = [place - self._positions.start]
        return tokens, states[tokens] + repair.strength * self._scores[row].to(states.device) * vector(repair.direction)

    def _boost(self, layer: int, module: Any, args: Any, arguments: dict[str, Any]) -> tuple[Any, Any] | None:
        boosted = [
            (row, repair.strength, *routes(places)[repair.route])
            for row, (repair, places) in enumerate(self.rows)
            if isinstance(repair, AttentionBoost) and repair.first_layer <= layer <= repair.last_layer
        ]
        if not boosted:
            return None
        states = args[0] if args else arguments["hidden_states"]
        mask, positions = arguments["attention_mask"], self._positions
        # The cache of a sliding layer holds only the latest keys.
        count = positions.stop if mask is None else mask.shape[-1]
        keys = torch.arange(positions.stop - count, positions.stop, device=states.device)
        queries = torch.arange(positions.start, positions.stop, device=states.device)[:, None]
        bias = states.new_zeros(len(states), 1, len(queries), count)
        for row, strength, looking, seen in boosted:
            bias[row] = strength * (within(queries, looking) & within(keys, seen))
        mask = keys <= queries if mask is None else mask.to(states.device)
        mask = bias.masked_fill(~mask, torch.finfo(bias.dtype).min) if mask.dtype == torch.bool else bias + mask
        return args, arguments | {"attention_mask": mask}
