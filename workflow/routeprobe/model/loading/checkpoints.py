"""Fetch a checkpoint on the submitting host, and open all of it but the weights."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from accelerate import init_empty_weights
from huggingface_hub import snapshot_download
from huggingface_hub.errors import GatedRepoError
from transformers import CONFIG_MAPPING, AutoConfig, AutoModelForImageTextToText, AutoProcessor

from routeprobe.config.checkpoint import is_hub_name, read_checkpoint_config, require_layer_count
from routeprobe.config.settings import ModelSettings
from routeprobe.core.errors import InputError
from routeprobe.model.families import require_measurable
from routeprobe.model.loading.weights import require_quantiser, require_sound_weights

_SMALL_FILES = ["*.json", "*.jinja", "*.txt", "*.model"]
_VOCABULARY_FILES = ["tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt", "spiece.model", "tekken.json"]


class Checkpoint(NamedTuple):
    folder: Path
    config: Any
    processor: Any
    adapter: Path | None = None


def fetch_weights(name: str, model: ModelSettings) -> Path:
    """Check the model from its small files, then download its weights if they are not here, and check those."""
    folder = locate(name, model)
    checkpoint = open_checkpoint(name, model, folder)
    if is_hub_name(model.checkpoint):
        folder = _download(name, model, folder.name, ["*.safetensors"])
        if not any(folder.glob("*.safetensors")):
            folder = _download(name, model, folder.name, ["pytorch_model*.bin"])
    require_sound_weights(name, folder, checkpoint.config, checkpoint.adapter)
    return folder


def locate(name: str, model: ModelSettings) -> Path:
    """The folder with the model's configuration and processor."""
    return Path(model.checkpoint) if Path(model.checkpoint).is_dir() else _download(name, model, model.revision, [])


def open_checkpoint(name: str, model: ModelSettings, folder: Path) -> Checkpoint:
    declared = read_checkpoint_config(folder)
    if declared.get("model_type") not in CONFIG_MAPPING:
        raise InputError(
            f"{name} can't be measured: Transformers does not ship its type, {declared.get('model_type')}, and "
            "routeprobe runs no remote code. Look for a port of it, often named with '-hf'."
        )
    with _reading(name, f"the config.json in {folder}"):
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    require_measurable(name, config)
    require_layer_count(name, model, config.get_text_config().num_hidden_layers)
    require_quantiser(name, config)
    # Without these files Transformers builds an empty tokenizer, and says nothing.
    if not any((folder / file).exists() for file in _VOCABULARY_FILES):
        raise InputError(f"{name}: {folder} holds no tokenizer. Save the model's processor there too.")
    with _reading(name, f"the tokenizer or processor in {folder}"):
        processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
    if not hasattr(processor, "image_processor") or not processor.chat_template:
        raise InputError(f"{name} can't be measured: {folder} has no image processor or no chat template")
    known = processor.image_processor.valid_kwargs.__annotations__
    if unknown := set(model.image) - set(known):
        raise InputError(
            f"model_registry.{name}.image: its processor has no argument {', '.join(sorted(unknown))}. "
            f"It has {', '.join(sorted(known))}."
        )
    return Checkpoint(folder, config, processor, Path(model.adapter) if model.adapter else None)


@contextmanager
def _reading(name: str, what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The parsers behind Transformers' files raise many kinds, bare Exception among them.
        raise InputError(f"{name}: {what} can't be loaded: {' '.join(str(error).split())[:300]}") from None


def outline(config: Any, dtype: torch.dtype = torch.bfloat16) -> Any:
    """The model's modules with no memory behind their weights."""
    with init_empty_weights():
        model = AutoModelForImageTextToText.from_config(copy.deepcopy(config), dtype=dtype)
    model.tie_weights()
    return model


def _download(name: str, model: ModelSettings, revision: str | None, weights: list[str]) -> Path:
    try:
        folder = snapshot_download(
            model.checkpoint, revision=revision, allow_patterns=_SMALL_FILES + weights, ignore_patterns=["*/*"]
        )
    except Exception as error:  # The hub client's errors share no base class.
        if any(isinstance(cause, GatedRepoError) for cause in (error, error.__cause__)):
            raise InputError(
                f"{name}: {model.checkpoint} is gated. Accept its licence on its page at huggingface.co, "
                "then log in on this machine with `hf auth login`."
            ) from None
        raise InputError(
            f"{name}: {model.checkpoint} is not a folder, and could not be downloaded: {str(error).splitlines()[0]}\n"
            f"  Fetch it by hand (hf download {model.checkpoint} --local-dir FOLDER), "
            f"and set model_registry.{name}.checkpoint to the folder."
        ) from None
    return Path(folder)
