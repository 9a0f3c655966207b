"""Open a checkpoint's weights, and refuse those that would kill a job or give wrong numbers."""

import copy
from pathlib import Path
from typing import Any

from transformers import AutoModelForImageTextToText
from transformers.quantizers import AutoHfQuantizer

from routeprobe.core.errors import InputError
from routeprobe.model.loading.adapters import add_adapter
from routeprobe.model.loading.files import require_whole_files


def read_weights(name: str, folder: Path, adapter: Path | None, **options: Any) -> Any:
    """The model in `folder`, with its adapter. `options` go to `from_pretrained`."""
    require_whole_files(name, folder)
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
    if adapter:
        add_adapter(name, model, adapter)
    return model


def require_sound_weights(name: str, folder: Path, config: Any, adapter: Path | None) -> None:
    """Raise what loading would raise, reading only the headers of the checkpoint's files."""
    if quantisation(config) is None:
        read_weights(name, folder, adapter, device_map="meta")
    else:
        require_whole_files(name, folder)  # A quantiser may need the GPU that a login node lacks.


def require_quantiser(name: str, config: Any) -> None:
    """Refuse a quantised checkpoint whose library is not installed."""
    if (declared := quantisation(config)) is None:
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


def quantisation(config: Any) -> dict[str, Any] | None:
    """How the checkpoint says that its weights are quantised, or None."""
    return getattr(config, "quantization_config", None) or getattr(
        config.get_text_config(), "quantization_config", None
    )
