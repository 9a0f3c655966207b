"""A model's depth and the memory that it needs, from its config.json and without loading Transformers."""

import json
import math
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from routeprobe.config.checkpoint import is_hub_name, read_checkpoint_config
from routeprobe.config.models import ModelSettings
from routeprobe.core.errors import InputError

GPU_BYTES = 80 * 10**9
"""The memory that a cluster's GPU is taken to have."""
SHARE_FOR_WEIGHTS = 0.92
"""The most of a GPU's memory that weights may take."""
_WITH_DEFAULTS = (
    "import json, sys; from transformers import AutoConfig; "
    "print(json.dumps(AutoConfig.from_pretrained(sys.argv[1], trust_remote_code=False).get_text_config().to_dict()))"
)


def config_folder(model: ModelSettings) -> Path | None:
    """The folder on this machine with the model's config.json: its own, or the one in the hub's cache."""
    if Path(model.checkpoint).is_dir():
        return Path(model.checkpoint)
    if not is_hub_name(model.checkpoint):
        return None
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(model.checkpoint, "config.json", revision=model.revision)
    return Path(found).parent if isinstance(found, str) else None


def download_config(name: str, model: ModelSettings) -> Path:
    """The folder in the hub's cache with the model's config.json, which is all that is downloaded."""
    if not is_hub_name(model.checkpoint):
        raise InputError(f"{name}: {model.checkpoint} is neither a folder nor a hub name")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model.checkpoint, "config.json", revision=model.revision)).parent
    except Exception as error:  # The hub client's errors share no base class.
        raise InputError(
            f"{name}: {model.checkpoint} is not a folder, and its config.json could not be downloaded: "
            f"{str(error).strip().splitlines()[0]}\n"
            "  Check the name. A gated model needs its licence accepted and `hf auth login`. To plan without the "
            f"hub, give the decoder's number of layers as model_registry.{name}.layers."
        ) from None


def layers_in(name: str, folder: Path) -> int:
    """The decoder's number of layers, by the config.json in `folder`."""
    count = _decoder(read_checkpoint_config(folder)).get("num_hidden_layers")
    if count is None:
        # The file may leave out what is at Transformers' default. Only another process may import that here.
        asked = subprocess.run([sys.executable, "-c", _WITH_DEFAULTS, folder], capture_output=True, text=True)
        count = None if asked.returncode else json.loads(asked.stdout.splitlines()[-1]).get("num_hidden_layers")
    if type(count) is not int or count < 1:
        raise InputError(
            f"{name}: {folder / 'config.json'} does not say how many layers its decoder has. If it is that of a "
            f"vision-language model, set model_registry.{name}.layers."
        )
    return count


def weight_bytes(model: ModelSettings) -> int:
    """About how much memory the model's weights take, or 0 where its config.json is not on this machine."""
    if (folder := config_folder(model)) is None:
        return 0
    try:
        config = read_checkpoint_config(folder)
        if quantised := config.get("quantization_config"):
            bits = quantised.get("bits") or (4 if quantised.get("load_in_4bit") else 8)
        else:
            bits = 32 if model.dtype == "float32" or (model.dtype is None and model.gpus == 0) else 16
        return int(parameter_count(config) * bits / 8)
    except (InputError, TypeError, AttributeError):
        return 0  # The job that fetches the model says what is wrong with the file.


def gpus_for(size: int, gpu_bytes: int = GPU_BYTES) -> int:
    """How many GPUs weights of this size need, so that half of each is left for a batch."""
    return max(1, math.ceil(2 * size / gpu_bytes))


def gpus_asked_for(size: int, states_layers: bool) -> int:
    """How many of a cluster's GPUs a job asks for, where the entry of weights of this size leaves `gpus` unset."""
    # Each entry of the first release stated its layers, and got one GPU, however little that left for a batch.
    return 1 if states_layers and size <= SHARE_FOR_WEIGHTS * GPU_BYTES else gpus_for(size)


def parameter_count(config: Mapping[str, Any]) -> int:
    """About how many weights a model has: its layers' matrices and its embeddings. Omitted sizes are Llama-7B's."""
    text, vision = _decoder(config), config.get("vision_config") or {}
    width, heads = text.get("hidden_size", 4096), text.get("num_attention_heads", 32)
    attention = 2 * width * (text.get("head_dim") or width // heads) * (heads + text.get("num_key_value_heads", heads))
    inner = text.get("intermediate_size", 11008)
    if experts := text.get("num_experts") or text.get("num_local_experts") or text.get("n_routed_experts"):
        inner = experts * text.get("moe_intermediate_size", inner)
    is_tied = text.get("tie_word_embeddings") or config.get("tie_word_embeddings")
    embeddings = (1 if is_tied else 2) * text.get("vocab_size", 32000) * width
    # In the small Gemma 4 models, each layer's own embeddings are nearly half of the weights.
    layers, per_layer = text.get("num_hidden_layers", 32), text.get("hidden_size_per_layer_input") or 0
    embeddings += layers * per_layer * text.get("vocab_size_per_layer_input", 0)
    vision_width = vision.get("embed_dim") or vision.get("hidden_size", 1024)
    encoder = 12 * vision_width**2 * (vision.get("depth") or vision.get("num_hidden_layers", 12))
    return int(layers * (attention + 3 * width * inner) + embeddings + encoder)


def _decoder(config: Mapping[str, Any]) -> Mapping[str, Any]:
    own = config.get("text_config")
    return own if isinstance(own, Mapping) and own else config
