"""A model's encoded images while one of its parts is trained. The parts before that one see each image once."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only
from transformers.modeling_outputs import BaseModelOutputWithPooling

from routeprobe.diagnosis.parts import DECODER, ENCODER, PROJECTOR
from routeprobe.model.hooks import Hooks
from routeprobe.model.image_features import Features, ImageFeatures, as_one_output, encode_image
from routeprobe.model.tokens import Encoded
from routeprobe.tuning.parts import encoder_layers, projectors

_MOST_BYTES = 12 * 10**9
_Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Kept:
    """Tensors in the host's memory, until they fill `_MOST_BYTES`. Later ones are made each time."""

    def __init__(self) -> None:
        self._values: dict[object, Any] = {}
        self._bytes = 0

    def get(self, key: object, make: Any) -> Any:
        """Return what `make()` gives, on the CPU."""
        if key in self._values:
            return self._values[key]
        # What is made during validation must also serve a pass that keeps gradients.
        with torch.inference_mode(False), torch.no_grad():
            value = tree_map_only(Tensor, Tensor.cpu, make())
        size = sum(one.nbytes for one in tree_leaves(value) if isinstance(one, Tensor))
        if self._bytes + size <= _MOST_BYTES:
            self._values[key], self._bytes = value, self._bytes + size
        return value


def _to(device: torch.device, value: Any) -> Any:
    return tree_map_only(Tensor, lambda tensor: tensor.to(device), value)


class TunedFeatures(ImageFeatures):
    """Takes the place of a reader's `features`. Set `part` to the one that has the LoRA."""

    def __init__(self, hooks: Hooks, untuned: ImageFeatures, kept: Kept) -> None:
        super().__init__(hooks, None)
        self.part, self._model, self._untuned, self._kept = DECODER, hooks.model, untuned, kept
        self._can_replay: bool | None = None

    def __call__(self, batch: Sequence[Encoded]) -> BaseModelOutputWithPooling:
        distinct = {one.prompt.images: one for one in batch}
        features = {names: self._now(one) for names, one in distinct.items()}
        return as_one_output([features[one.prompt.images] for one in batch])

    def _now(self, encoded: Encoded) -> Features:
        names, model = encoded.prompt.images, self._model
        if self.part == DECODER:
            frozen: Features = self._kept.get((DECODER, names), lambda: dict(self._untuned([encoded])))
            return _to(model.device, frozen)
        if self.part != ENCODER and self._replays(encoded):
            given = self._kept.get((PROJECTOR, names), lambda: self._recorded(encoded.inputs)[0])
            return self._replayed(encoded.inputs, given)
        return encode_image(model, encoded.inputs)

    def _replays(self, encoded: Encoded) -> bool:
        """Whether skipping the encoder's layers gives the same features, which the first image shows."""
        if self._can_replay is None:
            self._can_replay = False
            with torch.no_grad():
                given, features = self._recorded(encoded.inputs)
                # The encoder's own code may not take what stands in for its layers.
                with suppress(TypeError, ValueError, IndexError, AttributeError):
                    pairs = zip(tree_leaves(features), tree_leaves(self._replayed(encoded.inputs, given)), strict=True)
                    self._can_replay = all(torch.equal(*pair) for pair in pairs)
        return self._can_replay

    def _recorded(self, inputs: Mapping[str, Tensor]) -> tuple[list[_Arguments], Features]:
        """The arguments of each call of a projector, and the features."""
        calls: list[_Arguments] = []
        with _before_projectors(self._model, lambda module, args, named: calls.append((args, named))):
            return calls, encode_image(self._model, inputs)

    def _replayed(self, inputs: Mapping[str, Tensor], given: list[_Arguments]) -> Features:
        """The model's own code runs around the projector, as only that knows how its tokens are arranged."""
        with ExitStack() as stack:
            for layer in encoder_layers(self._model):
                stack.enter_context(patch.object(layer, "forward", _unchanged))
            stack.enter_context(_before_projectors(self._model, partial(_next_arguments, iter(given))))
            return encode_image(self._model, inputs)


@contextmanager
def _before_projectors(model: Any, hook: Any) -> Iterator[None]:
    with ExitStack() as hooks:
        for projector in projectors(model):
            hooks.enter_context(projector.register_forward_pre_hook(hook, with_kwargs=True))
        yield


def _next_arguments(calls: Iterator[_Arguments], projector: nn.Module, *_: object) -> _Arguments:
    arguments: _Arguments = _to(next(projector.parameters()).device, next(calls))
    return arguments


def _unchanged(hidden_states: Tensor, *_: object, **__: object) -> Tensor:
    return hidden_states
