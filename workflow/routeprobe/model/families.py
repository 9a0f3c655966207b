"""How model families differ in running, and the reasons for which a model is refused."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

from routeprobe.core.errors import InputError

# Held equal to an eager pass by the tests. Any other family is compared with a plain pass in each job.
TESTED_TYPES = frozenset({"qwen2_5_vl", "internvl", "idefics3", "qwen3_vl", "gemma3", "llava"})
_SOFTMAX_LAYERS = {"full_attention", "sliding_attention"}
_UNUSED_FEATURES = {"last_hidden_state", "hidden_states", "attentions"}
_TILE_AXES = {"idefics3": 1, "internvl": 0}

Features = dict[str, Any]
"""The fields of one image's encoder output that the decoder reads."""


def require_measurable(name: str, config: Any) -> None:
    text = config.get_text_config()
    other_layers = set(getattr(text, "layer_types", None) or []) - _SOFTMAX_LAYERS
    if type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        reason = f"its type, {config.model_type}, is not an image-text-to-text model"
    elif config.is_encoder_decoder or any(
        getattr(text, key, None) for key in ("cross_attention_layers", "cross_layer_interval")
    ):
        reason = "it reads the image by cross-attention, so the decoder holds no image tokens"
    elif other_layers:
        reason = f"it has layers without softmax attention ({', '.join(sorted(other_layers))})"
    elif getattr(text, "attn_logit_softcapping", None):
        reason = "it caps its attention scores, which SDPA can't do"
    elif getattr(text, "num_kv_shared_layers", 0):
        reason = "its layers share keys and values"
    elif getattr(config, "image_token_id", None) is None or text is config:
        reason = "its configuration names no image token or no separate text decoder"
    elif not _accepts_encoded_images(MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[type(config)]):
        reason = "it has no image encoder that can run apart from its decoder"
    else:
        return
    raise InputError(f"{name} can't be measured: {reason}")


def _accepts_encoded_images(model_class: Any) -> bool:
    return "mm_encoder_outputs" in inspect.signature(model_class.forward).parameters


def decoder_parts(model: Any) -> tuple[Sequence[nn.Module], nn.Module]:
    """The decoder's layers and its final norm."""
    decoder = model.get_decoder()
    norms = [
        getattr(decoder, name) for name in ("norm", "final_layernorm", "final_layer_norm") if hasattr(decoder, name)
    ]
    if not norms or not hasattr(decoder, "layers"):
        raise InputError(
            f"{model.config.model_type} can't be measured: its decoder is not a stack of layers and a norm"
        )
    return decoder.layers, norms[0]


def position_ids(model: Any, inputs: Mapping[str, Tensor]) -> Tensor:
    """As `generate` computes them: padding is skipped, and Qwen's image tokens get their place in the image."""
    positions: Tensor = model._prepare_position_ids_for_generation(inputs["input_ids"], dict(inputs))
    return positions


@contextmanager
def unwatched_positions(model: Any, length: int) -> Iterator[None]:
    """Dynamic RoPE, as in InternVL3, waits for the device in each pass to learn whether positions passed its limit.

    Up to that limit it is plain RoPE, so for at most `length` tokens it need not look.
    """
    rotary: Any = getattr(model.get_decoder(), "rotary_emb", None)
    if getattr(rotary, "rope_type", None) != "dynamic" or length > rotary.original_max_seq_len:
        yield
        return
    rotary.rope_type = "default"
    try:
        yield
    finally:
        rotary.rope_type = "dynamic"


def encode_image(model: Any, inputs: Mapping[str, Tensor]) -> Features:
    axis = _TILE_AXES.get(model.config.model_type)
    if axis is None or model.device.type != "cpu":
        return _encode(model, inputs)
    # Tiles do not attend to each other. One at a time, their activations stay small, which a CPU handles faster.
    pixels = {name: value.split(1, axis) for name, value in inputs.items() if name.startswith("pixel_")}
    tiles = [_encode(model, dict(zip(pixels, tile, strict=True))) for tile in zip(*pixels.values(), strict=True)]
    joined = {name: _join([tile[name] for tile in tiles]) for name in tiles[0]}
    # Where the encoder gives a list, it has one entry for each image.
    return {name: [torch.cat(value)] if isinstance(value, list) else value for name, value in joined.items()}


def _encode(model: Any, inputs: Mapping[str, Tensor]) -> Features:
    encode = model.base_model.get_image_features
    arguments = {
        name: value.to(model.device, model.dtype if value.is_floating_point() else None)
        for name, value in inputs.items()
        if name in inspect.signature(encode).parameters
    }
    output = encode(**arguments, return_dict=True)
    fields = {**output, "pooler_output": output.pooler_output}
    return {name: value for name, value in fields.items() if name not in _UNUSED_FEATURES}


def join_features(images: Sequence[Features]) -> Any:
    """One encoder output for a batch."""
    from transformers.modeling_outputs import BaseModelOutputWithPooling

    joined = BaseModelOutputWithPooling()
    for name in images[0]:
        joined[name] = _join([features[name] for features in images])
    return joined


def _join(values: Sequence[Any]) -> Any:
    if isinstance(values[0], Tensor):
        return torch.cat(list(values))
    if isinstance(values[0][0], Tensor):
        return [tensor for value in values for tensor in value]
    return [_join(same_depth) for same_depth in zip(*values, strict=True)]


def label_logits(model: Any, normed: Tensor, tokens: Sequence[int]) -> Tensor:
    """Return the output head's logits for a few tokens alone, in float32: (..., tokens)."""
    head = model.get_output_embeddings()
    if not isinstance(head, nn.Linear) or not head.weight.is_floating_point():
        # The `weight` of an adapter's layer or a quantised one is not what it multiplies by.
        return head(normed)[..., list(tokens)].float()
    weight = head.weight[list(tokens)].float()
    logits = normed.to(weight.device).float() @ weight.T
    return logits if head.bias is None else logits + head.bias[list(tokens)]
