"""Open a checkpoint's weights, and refuse those that would kill a job or give wrong numbers."""

import copy
import json
import warnings
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from transformers import AutoModelForImageTextToText
from transformers.quantizers import AutoHfQuantizer

from routeprobe.core.errors import InputError
from routeprobe.core.files import read_text


def read_weights(name: str, folder: Path, adapter: Path | None, **options: Any) -> Any:
    _require_whole_files(name, folder)
    try:
        model, loaded = AutoModelForImageTextToText.from_pretrained(
            folder,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # They are refused below, by name.
            trust_remote_code=False,
            local_files_only=True,
            use_kernels=False,  # On a GPU, Transformers would otherwise download kernels.
            **options,
        )
    except (OSError, RuntimeError, ValueError, ImportError, EOFError) as error:
        raise InputError(f"{name}: the weights in {folder} can't be loaded: {str(error).splitlines()[0]}") from None
    if mismatched := sorted(loaded["mismatched_keys"]):
        weight, stored, declared = mismatched[0]
        is_vocabulary = declared[0] == model.config.get_text_config().vocab_size != stored[0]
        raise InputError(
            f"{name}: the {'vocabulary' if is_vocabulary else 'shape'} in config.json differs from the weights. "
            f"{weight} is stored as {tuple(stored)} and declared as {tuple(declared)}."
        )
    if missing := sorted(loaded["missing_keys"]):
        raise InputError(f"{name}: {len(missing)} weights, such as {missing[0]}, are missing and would be random")
    return _with_adapter(name, model, adapter) if adapter else model


def _with_adapter(name: str, model: Any, folder: Path) -> Any:
    """Merged into the weights, so that every later step sees an ordinary model."""
    from peft import LoraConfig, PeftConfig, PeftModel

    if not (folder / "adapter_config.json").exists() or not any(folder.glob("adapter_model.*")):
        raise InputError(f"model_registry.{name}.adapter: {folder} needs an adapter_config.json and its weights")
    try:
        config = PeftConfig.from_pretrained(str(folder))
        if not isinstance(config, LoraConfig):
            raise ValueError("it is not a LoRA adapter")
        wrapped = PeftModel(model, config)
        with warnings.catch_warnings(action="ignore"):  # They are about the empty weights that `check` uses.
            loaded = wrapped.load_adapter(str(folder), "default", torch_device="cpu")
        # PEFT would go on, and the model would be measured without those weights.
        if unmatched := [*loaded.unexpected_keys, *loaded.missing_keys]:
            raise ValueError(f"{len(unmatched)} weights have no counterpart, such as {unmatched[0]}")
    except (ValueError, RuntimeError, TypeError, KeyError, SafetensorError) as error:
        raise InputError(
            f"{name}: the adapter in {folder} does not fit: {' '.join(str(error).split())[:300]}"
        ) from None
    return model if model.device.type == "meta" else wrapped.merge_and_unload()


def require_sound_weights(name: str, folder: Path, config: Any, adapter: Path | None) -> None:
    """All that loading checks, from the files' headers alone."""
    if _quantisation(config) is None:
        read_weights(name, folder, adapter, device_map="meta")
    else:
        _require_whole_files(name, folder)  # A quantiser may need the GPU that a login node lacks.


def require_quantiser(name: str, config: Any) -> None:
    if (declared := _quantisation(config)) is None:
        return
    method = declared.get("quant_method", "bitsandbytes")
    advice = "Install its library, or use a checkpoint that is not quantised."
    try:
        quantiser = AutoHfQuantizer.from_config(copy.deepcopy(declared), pre_quantized=True)
        quantiser.validate_environment(device_map={"": 0}, weights_only=True)
    except (ImportError, ValueError, TypeError) as error:
        raise InputError(f"{name} is quantised with {method}, which can't be loaded here: {error} {advice}") from None
    except (RuntimeError, AssertionError):
        pass  # It asks for a GPU, which only the job will have.


def _quantisation(config: Any) -> dict[str, Any] | None:
    return getattr(config, "quantization_config", None) or getattr(
        config.get_text_config(), "quantization_config", None
    )


def _require_whole_files(name: str, folder: Path) -> None:
    choices = ["model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"]
    first = next((folder / choice for choice in choices if (folder / choice).exists()), None)
    if first is None:
        raise InputError(f"{name}: {folder} holds no weights: it has no {choices[0]}, and no index of shards")
    for shard in _shards(name, first):
        if not shard.exists():
            raise InputError(f"{name}: the shard {shard} is missing. Copy or download the checkpoint again.")
        if shard.suffix == ".safetensors":
            try:
                safe_open(shard, "pt")
            except SafetensorError:
                raise InputError(f"{name}: {shard} is truncated or damaged. Copy or download it again.") from None


def _shards(name: str, first: Path) -> list[Path]:
    if first.suffix != ".json":
        return [first]
    text = read_text(first)
    try:
        return [first.parent / file for file in sorted(set(json.loads(text)["weight_map"].values()))]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{name}: the index {first} is damaged. Copy or download it again.") from None
