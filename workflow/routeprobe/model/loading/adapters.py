"""Run a LoRA adapter as it was trained: unmerged, with the weights and the processor that were saved beside it."""

import warnings
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from routeprobe.config.adapter import extra_weight_files
from routeprobe.core.errors import InputError

# The others take a part out of the base weights that depends on random numbers or on the training data.
_REPEATABLE_STARTS = {"true", "false", "gaussian", "eva", "orthogonal", "mica", "nora", "pissa", "olora"}
_UNMEASURABLE = {"alora_invocation_tokens": "acts only after certain tokens", "layer_replication": "adds layers"}
_UNREADABLE = (ValueError, RuntimeError, TypeError, KeyError, OSError, EOFError, SafetensorError, UnpicklingError)


def add_adapter(name: str, model: Any, folder: Path) -> None:
    """Put the adapter's layers into `model`. A merge would round small updates away, and change a tied embedding."""
    own = next((path for kind in ("safetensors", "bin") if (path := folder / f"adapter_model.{kind}").exists()), None)
    if own is None or not (folder / "adapter_config.json").exists():
        raise InputError(f"model_registry.{name}.adapter: {folder} needs an adapter_config.json and its weights")
    files, tied = [own, *extra_weight_files(folder)], _tied_modules(model)
    try:
        config = _lora_config(folder)
        if model.device.type == "meta":
            config.init_lora_weights = True  # PiSSA and OLoRA need the base weights, which a check does not read.
        weights = {key: value for path in files for key, value in _read_weights(path).items()}
        with warnings.catch_warnings(action="ignore"):  # They are about merging, and about a check's empty weights.
            loaded = model.load_adapter(peft_config=config, adapter_state_dict=weights, ignore_mismatched_sizes=True)
        # Transformers would go on, and the model would be measured without those weights.
        unmatched = [*loaded.unexpected_keys, *loaded.missing_keys, *(key for key, *_ in loaded.mismatched_keys)]
        if unmatched:
            raise ValueError(
                f"{len(unmatched)} weights have no counterpart of their shape, such as {min(unmatched)}. "
                f"They were read from {', '.join(path.name for path in files)}."
            )
    except _UNREADABLE as error:
        reason = " ".join(str(error).split())[:500]
        raise InputError(f"{name}: the adapter in {folder} does not fit: {reason}") from None
    _tie_again(tied)


def _lora_config(folder: Path) -> Any:
    from peft import LoraConfig, PeftConfig

    config = PeftConfig.from_pretrained(str(folder))
    if not isinstance(config, LoraConfig):
        raise ValueError("it is not a LoRA adapter")
    if str(config.init_lora_weights).lower() not in _REPEATABLE_STARTS:
        raise ValueError(
            f"it was started with {config.init_lora_weights}, which changed the base weights in a way that can't be "
            "repeated. Save it as a plain LoRA (PEFT's path_initial_model_for_weight_conversion). Or name the changed "
            "base model as `checkpoint`, and set init_lora_weights to true in adapter_config.json."
        )
    for option, effect in _UNMEASURABLE.items():
        if getattr(config, option):
            raise ValueError(f"it {effect} ({option}), which routeprobe can't measure")
    return config


def _read_weights(path: Path) -> dict[str, Tensor]:
    if path.name.startswith(("model", "pytorch_model")):
        raise ValueError(f"{path.name} is a whole model, which may hold the adapter already. Move it elsewhere.")
    try:
        weights = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except _UNREADABLE:
        weights = None
    if not isinstance(weights, dict) or not all(isinstance(value, Tensor) for value in weights.values()):
        raise ValueError(f"{path.name} is damaged, or holds no weights. Copy it again, or move it elsewhere.")
    # PEFT saves DoRA's magnitudes under a shortened name, which Transformers does not know.
    return {f"{key}.weight" if key.endswith("lora_magnitude_vector") else key: one for key, one in weights.items()}


def _tied_modules(model: Any) -> list[tuple[Any, Tensor]]:
    """The embedding and the output head, each with its matrix, if that is one and the same."""
    embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
    return [(embedding, embedding.weight), (head, head.weight)] if head.weight is embedding.weight else []


def _tie_again(tied: list[tuple[Any, Tensor]]) -> None:
    """Share the matrix again where a file held it under one name alone. Loading replaces it in that module only."""
    if replaced := [module.weight for module, before in tied if module.weight is not before]:
        for module, _ in tied:
            module.weight = replaced[0]
