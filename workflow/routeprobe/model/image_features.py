"""Encode each distinct image once."""

from pathlib import Path
from typing import Any

import torch

from routeprobe.core.files import atomic, digest
from routeprobe.model.families import Features, encode_image
from routeprobe.model.tokens import Encoded


class ImageFeatures:
    """Batches keep an image's claims together, so remembering the last few images is enough within a job.

    With a folder, other jobs of the model share the work too. That pays on a CPU, where an image takes seconds.
    """

    _REMEMBERED = 4

    def __init__(self, model: Any, folder: Path | None) -> None:
        self._model, self._folder = model, folder
        self._recent: dict[str | None, Features] = {}

    def __call__(self, encoded: Encoded) -> Features:
        name = encoded.prompt.image
        if name not in self._recent:
            self._recent = dict(list(self._recent.items())[1 - self._REMEMBERED :])
            self._recent[name] = self._load_or_encode(encoded)
        return self._recent[name]

    def _load_or_encode(self, encoded: Encoded) -> Features:
        if self._folder is None:
            return encode_image(self._model, encoded.inputs)
        pixels = [
            (name, list(value.shape), digest(value.numpy().tobytes()))
            for name, value in sorted(encoded.inputs.items())
            if value.shape != encoded.inputs["input_ids"].shape
        ]
        path = self._folder / f"{digest(pixels)}.pt"
        if path.exists():
            saved: Features = torch.load(path, weights_only=True)
            return saved
        features = encode_image(self._model, encoded.inputs)
        with atomic(path) as scratch, scratch.open("wb") as file:
            torch.save(features, file)
        return features
