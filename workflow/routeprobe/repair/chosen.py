"""What a search chose, with all that is needed to apply it elsewhere, and its safetensors file."""

import json
import os
from typing import Any, Self

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from routeprobe.core.errors import InputError
from routeprobe.repair.landmarks import Landmarks
from routeprobe.repair.methods import Repair, Vector

_KEY, _TENSOR = "routeprobe_repair_1", "tensor"


class Answer(BaseModel):
    prefix_length: int
    """The tokens between the prompt and the first one in which the two answers differ."""
    supported: int
    refuted: int
    """That token of each."""


class Chosen(BaseModel):
    checkpoint: str
    weight_sample: Vector
    answer: Answer
    landmarks: Landmarks
    repairs: dict[str, Repair]
    """By method. The first did best on the training groups."""
    controls: dict[str, list[Repair]] = {}
    tried: list[str] = []
    """The settings of each row of `margin_tried`."""

    def as_safetensors(self) -> bytes:
        """The vectors as tensors, and the rest as JSON in the header. What only the search needs is left out."""
        tensors: dict[str, np.ndarray] = {}

        def stored(value: Any, name: str) -> Any:
            if isinstance(value, np.ndarray):
                tensors[name] = value
                return {_TENSOR: name}
            if isinstance(value, dict):
                return {key: stored(inner, f"{name}.{key}".lstrip(".")) for key, inner in value.items()}
            return value

        header = json.dumps(stored(self.model_dump(exclude={"controls", "tried"}), ""))
        return save(tensors, {_KEY: header})

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with safe_open(os.fspath(path), "numpy") as file:
                if (header := (file.metadata() or {}).get(_KEY)) is None:
                    raise InputError(f"{path} is not a repair file of this release of routeprobe")
                fields = json.loads(header, object_hook=lambda v: file.get_tensor(v[_TENSOR]) if _TENSOR in v else v)
        except SafetensorError as error:
            raise InputError(f"{path} is truncated or is not a safetensors file ({error})") from None
        return cls.model_validate(fields)
