"""Encode each distinct image once."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutputWithPooling

from routeprobe.core.files import atomic, digest
from routeprobe.model.hooks import Hooks
from routeprobe.model.tokens import Encoded

Features = dict[str, Any]
"""The fields of the encoder's output for one prompt's images that the decoder reads."""

_UNUSED = {"last_hidden_state", "hidden_states", "attentions"}
_REMEMBERED = 4


class ImageFeatures:
    """The encoded images of a model. Batches keep an image's claims together, so the last few are enough in a job.

    With a folder, other jobs of the model share the work too. That pays on a CPU, where an image takes seconds.
    """

    def __init__(self, hooks: Hooks, folder: Path | None) -> None:
        self._hooks, self._folder = hooks, folder
        self._recent: dict[tuple[str, ...], Features] = {}
        self.around_encoding: Callable[[Encoded], AbstractContextManager[object]] = nullcontext
        """Is entered while an image is really encoded, so that its sites can be read with no second pass."""

    def __call__(self, batch: Sequence[Encoded]) -> BaseModelOutputWithPooling:
        """Return one encoder output for the batch's images."""
        return as_one_output([self._of(encoded) for encoded in batch])

    def _of(self, encoded: Encoded) -> Features:
        if self._hooks.visits_image:
            return encode_image(self._hooks.model, encoded.inputs)
        names = encoded.prompt.images
        if names not in self._recent:
            self._recent = dict(list(self._recent.items())[1 - _REMEMBERED :])
            self._recent[names] = self._load_or_encode(encoded)
        return self._recent[names]

    def _load_or_encode(self, encoded: Encoded) -> Features:
        if self._folder is None:
            return self._encode(encoded)
        pixels = [
            (name, list(value.shape), digest(value.numpy().tobytes()))
            for name, value in sorted(encoded.inputs.items())
            if value.shape != encoded.inputs["input_ids"].shape
        ]
        path = self._folder / f"{digest(pixels)}.pt"
        if path.exists():
            saved: Features = torch.load(path, weights_only=True)
            return saved
        features = self._encode(encoded)
        with atomic(path) as scratch, scratch.open("wb") as file:
            torch.save(features, file)
        return features

    def _encode(self, encoded: Encoded) -> Features:
        with self.around_encoding(encoded):
            return self._encode_tiles(encoded.inputs)

    def _encode_tiles(self, inputs: Mapping[str, Tensor]) -> Features:
        model, axis = self._hooks.model, self._hooks.family.tile_axis
        if axis is None or model.device.type != "cpu":
            return encode_image(model, inputs)
        # One tile at a time, the activations stay small, which a CPU handles faster.
        pixels = {name: value.split(1, axis) for name, value in inputs.items() if name.startswith("pixel_")}
        tiles = [encode_image(model, dict(zip(pixels, one, strict=True))) for one in zip(*pixels.values(), strict=True)]
        joined = {name: _join([tile[name] for tile in tiles]) for name in tiles[0]}
        # Where the encoder gives a list, the model joins its entries.
        return {name: [torch.cat(value)] if isinstance(value, list) else value for name, value in joined.items()}


def encode_image(model: Any, inputs: Mapping[str, Tensor]) -> Features:
    """Run the image encoder and the projector on the processor's output for one prompt."""
    encode = model.base_model.get_image_features
    arguments = {name: value for name, value in inputs.items() if name in inspect.signature(encode).parameters}
    output = encode(**on_model(model, arguments), return_dict=True)
    fields = {**output, "pooler_output": output.pooler_output}
    return {name: value for name, value in fields.items() if name not in _UNUSED}


def on_model(model: Any, inputs: Mapping[str, Tensor]) -> dict[str, Any]:
    """Return the processor's output on the model's first device, with pixels in its precision."""
    return {name: v.to(model.device, model.dtype if v.is_floating_point() else None) for name, v in inputs.items()}


def repeated(output: BaseModelOutputWithPooling, rows: int) -> BaseModelOutputWithPooling:
    """Return the encoder output of a batch in which each row has these images."""
    return as_one_output([output] * rows)


def as_one_output(images: Sequence[Features]) -> BaseModelOutputWithPooling:
    """Return the encoder output of a batch whose rows have these features."""
    joined = BaseModelOutputWithPooling()
    for name in images[0]:
        joined[name] = _join([features[name] for features in images])
    return joined


def _join(values: Sequence[Any]) -> Any:
    if isinstance(values[0], Tensor):
        return torch.cat(list(values))
    if isinstance(values[0][0], Tensor):
        return [tensor for value in values for tensor in value]
    return [_join(same_depth) for same_depth in zip(*values, strict=True)]
