"""What a search chose, with all that is needed to apply it elsewhere, and its safetensors file."""

import json
import os
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, SerializeAsAny
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from routeprobe.core.errors import InputError
from routeprobe.repair.landmarks import Landmarks
from routeprobe.repair.method import Answer, Repair
from routeprobe.repair.methods import methods
from routeprobe.repair.probe import Vector

_KEY, _WHY_NONE, _TENSOR = "routeprobe_repair_1", "routeprobe_no_repair", "tensor"


def _as_its_method(saved: Repair | dict[str, Any]) -> Repair:
    return saved if isinstance(saved, Repair) else methods()[saved["method"]].model_validate(saved)


_AnyRepair = Annotated[SerializeAsAny[Repair], BeforeValidator(_as_its_method)]


class Chosen(BaseModel):
    """Each method's best setting for one model and format."""

    checkpoint: str
    weight_sample: Vector
    answer: Answer
    landmarks: Landmarks
    repairs: dict[str, _AnyRepair]
    """By method, or by name where it holds several searches'. The first did best on the training groups."""
    controls: dict[str, list[_AnyRepair]] = {}
    tried: list[str] = []
    """The settings of each row of `margin_tried`."""

    def as_safetensors(self) -> bytes:
        """Return a file with the vectors as tensors and the rest in its header, but for what only the search needs."""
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
        """Return what a file from `as_safetensors` holds."""
        try:
            with safe_open(os.fspath(path), "numpy") as file:
                if reason := (file.metadata() or {}).get(_WHY_NONE):
                    raise InputError(f"{path} holds no repair, as {reason}.")
                if (header := (file.metadata() or {}).get(_KEY)) is None:
                    raise InputError(f"{path} is not a repair file of this release of routeprobe")
                fields = json.loads(header, object_hook=lambda v: file.get_tensor(v[_TENSOR]) if _TENSOR in v else v)
        except SafetensorError as error:
            raise InputError(f"{path} is truncated or is not a safetensors file ({error})") from None
        if unknown := {saved["method"] for saved in fields["repairs"].values()} - methods().keys():
            raise InputError(f"{path} needs the method {min(unknown)}, which has no file in routeprobe/repair/methods")
        return cls.model_validate(fields)


def file_without_repairs(reason: str) -> bytes:
    """Return the file for a format that has no search. Opening it gives the reason, which is a clause."""
    return save({}, {_WHY_NONE: reason})
