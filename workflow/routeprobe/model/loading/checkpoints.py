"""Fetch a checkpoint on the submitting host, and open all of it but the weights."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from accelerate import init_empty_weights
from huggingface_hub import snapshot_download
from transformers import CONFIG_MAPPING, AutoConfig, AutoModelForImageTextToText

from routeprobe.config.checkpoint import is_hub_name, read_checkpoint_config, require_layer_count
from routeprobe.config.models import ModelSettings
from routeprobe.core.errors import InputError
from routeprobe.model.families import require_measurable
from routeprobe.model.loading.files import download, weight_files
from routeprobe.model.loading.files import locate as locate
from routeprobe.model.loading.processors import has_tokenizer, read_processor, take_adapters_parts
from routeprobe.model.loading.weights import quantisation, require_quantiser, require_sound_weights


class Checkpoint(NamedTuple):
    """A model's files, opened as far as they can be without its weights."""

    folder: Path
    config: Any
    processor: Any
    adapter: Path | None = None


def fetch_weights(name: str, model: ModelSettings) -> Path:
    """The folder with the model's checked weights. They are downloaded only once its small files have passed."""
    folder = locate(name, model)
    checkpoint = open_checkpoint(name, model, folder)
    if is_hub_name(model.checkpoint):
        folder = download(name, model, folder.name, ["*.safetensors"])
        if not any(folder.glob("*.safetensors")):
            folder = download(name, model, folder.name, ["pytorch_model*.bin"])
    require_sound_weights(name, folder, checkpoint.config, checkpoint.adapter)
    return folder


def open_checkpoint(name: str, model: ModelSettings, folder: Path) -> Checkpoint:
    """The checkpoint in `folder`, once it is known to be of a kind that can be measured."""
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
    if not has_tokenizer(folder):
        raise InputError(f"{name}: {folder} holds no tokenizer. Save the model's processor there too.")
    with _reading(name, f"the tokenizer or processor in {folder}"):
        processor = read_processor(folder)
    adapter = Path(model.adapter) if model.adapter else None
    if adapter and adapter.is_dir() and hasattr(processor, "image_processor"):
        with _reading(name, f"the tokenizer or processor in {adapter}"):
            take_adapters_parts(processor, adapter)
    if not hasattr(processor, "image_processor") or not processor.chat_template:
        raise InputError(f"{name} can't be measured: {folder} has no image processor or no chat template")
    known = processor.image_processor.valid_kwargs.__annotations__
    if unknown := set(model.image) - set(known):
        raise InputError(
            f"model_registry.{name}.image: its processor has no argument {', '.join(sorted(unknown))}. "
            f"It has {', '.join(sorted(known))}."
        )
    return Checkpoint(folder, config, processor, adapter)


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


def quantised_bytes(name: str, checkpoint: Checkpoint, hub_name: str | None = None) -> int | None:
    """The size of a quantised checkpoint's weights, or None for another. The hub gives that of files not yet here."""
    if quantisation(checkpoint.config) is None:
        return None
    files = weight_files(name, checkpoint.folder)
    if hub_name is None or (files and all(map(Path.exists, files))):
        return sum(file.stat().st_size for file in files)
    with _reading(name, f"the list of the files of {hub_name}"):
        listed = snapshot_download(
            hub_name, revision=checkpoint.folder.name, allow_patterns="*.safetensors", dry_run=True
        )
    return sum(file.file_size or 0 for file in listed)
