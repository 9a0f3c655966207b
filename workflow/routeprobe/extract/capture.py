"""Reduce a prompt's states and attention on the device, layer by layer, so that nothing per token is kept."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from routeprobe.errors import InputError
from routeprobe.extract.attention import observing
from routeprobe.extract.hooks import on_states
from routeprobe.extract.reader import Reader


class Capture:
    def __init__(self, reader: Reader, input_ids: Tensor, mask: Tensor) -> None:
        self._reader = reader
        self._is_token = mask.bool()
        self._is_image = (input_ids == reader.encoder.image_token_id) & self._is_token
        self._has_image = bool(self._is_image.any())
        self._members = {"mean": self._is_token}
        if self._has_image:
            self._members |= {"image_mean": self._is_image, "text_mean": self._is_token & ~self._is_image}
        members = torch.stack(list(self._members.values()), dim=1).float()
        self._weights = members / members.sum(-1, keepdim=True)
        self._pooled: list[Tensor] = []
        self._rows: list[Tensor] = []

    @contextmanager
    def recording(self) -> Iterator[None]:
        with on_states(self._reader, self._pool), observing(self._keep_row):
            yield

    def results(self) -> dict[str, Tensor]:
        """By dataset name, with the batch first."""
        layer_count = len(self._reader.layers)
        if len(self._pooled) != layer_count + 1 or len(self._rows) != layer_count:
            raise InputError("this model can't be measured: not every layer runs softmax attention exactly once")
        pooled = torch.stack(self._pooled, dim=2).cpu()
        results = {f"hidden/{name}": pooled[:, place] for place, name in enumerate(["last", *self._members])}
        results.setdefault("hidden/text_mean", results["hidden/mean"])
        results |= {"tokens/total": self._is_token.sum(1), "tokens/image": self._is_image.sum(1)}
        if self._has_image:
            rows, is_token, is_image = torch.stack(self._rows, dim=1).cpu(), self._is_token.cpu(), self._is_image.cpu()
            claims = [
                _image_attention(row[:, kept], image[kept])
                for row, kept, image in zip(rows, is_token, is_image, strict=True)
            ]
            results |= {f"attention/{name}": torch.stack([claim[name] for claim in claims]) for name in claims[0]}
        return results

    def _pool(self, layer: int, states: Tensor) -> None:
        if states.shape[:-1] != self._is_token.shape:
            raise InputError("this model can't be measured: its decoder does not hold one state per token")
        if layer == len(self._reader.layers):
            states = self._reader.final_norm(states)  # As Transformers returns the last layer.
        states = states.float()
        pooled = torch.cat([states[:, -1:], self._weights.to(states.device) @ states], dim=1)
        self._pooled.append(pooled.to(self._weights.device))

    def _keep_row(self, layer: int, row: Tensor) -> None:
        self._rows.append(row.to(self._weights.device))


def _image_attention(rows: Tensor, is_image: Tensor) -> dict[str, Tensor]:
    """One claim's measures, by layer. Gini and CV are NaN where a sliding window hides the whole image."""
    rows = rows.double()
    image = rows[:, is_image]
    count, mass = image.shape[1], image.sum(1)
    ranks = torch.arange(1, count + 1)
    mass_without_first = rows[:, 1:][:, is_image[1:]].sum(1) / rows[:, 1:].sum(1)
    measures = {
        "image_mass": mass,
        "image_ratio": mass / is_image.double().mean(),
        "image_ratio_no_sink": mass_without_first / is_image[1:].double().mean(),
        "gini": ((2 * ranks - count - 1) * image.sort().values).sum(1) / (count * mass),
        "cv": image.std(1, correction=0) / image.mean(1),
    }
    return {name: values.float() for name, values in measures.items()}
