"""What a checkpoint's config.json says about it, read without Transformers."""

import json
import re
from pathlib import Path
from typing import Any

from routeprobe.config.settings import ModelSettings
from routeprobe.errors import InputError
from routeprobe.files import read_text


def is_hub_name(checkpoint: str) -> bool:
    return not Path(checkpoint).exists() and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", checkpoint) is not None


def read_checkpoint_config(folder: Path) -> dict[str, Any]:
    text = read_text(folder / "config.json")
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / 'config.json'} is not a model's configuration: {error}") from None


def require_layer_count(name: str, model: ModelSettings, actual: int | None) -> None:
    if actual not in (None, model.layers):
        raise InputError(
            f"model_registry.{name}.layers is {model.layers}, but the config.json of {model.checkpoint} "
            f"says {actual}. Set layers to {actual}."
        )


def declared_layer_count(folder: Path) -> int | None:
    config = read_checkpoint_config(folder)
    count: int | None = (config.get("text_config") or config).get("num_hidden_layers")
    return count
