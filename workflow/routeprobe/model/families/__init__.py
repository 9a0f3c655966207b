"""How model families differ. Each module here sets `FAMILY`, and is found by being here."""

import inspect
import pkgutil
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any, ClassVar

from torch import Tensor, nn
from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, PreTrainedConfig

from routeprobe.core.errors import InputError
from routeprobe.model.attention_maps import View
from routeprobe.model.sites import Port, Site
from routeprobe.model.tokens import Encoded, PromptEncoder

_SOFTMAX_LAYERS = {"full_attention", "sliding_attention"}


class Family:
    """What most models in Transformers share. A family that has no file of its own runs as this."""

    model_type: ClassVar[str] = ""
    """As in the checkpoint's config.json."""
    is_tested: ClassVar[bool] = False
    """Whether the tests hold it equal to an eager pass. If not, each job compares it with a plain pass first."""
    sites: ClassVar[dict[Site, Port]] = {
        Site.ENCODER_OUTPUT: Port("multi_modal_projector", "input"),
        Site.PROJECTOR_OUTPUT: Port("multi_modal_projector", "output"),
        Site.LAYER_INPUT: Port("", "input"),
        Site.ATTENTION_BIAS: Port("self_attn", "input", "attention_mask"),
        Site.HEAD_OUTPUT: Port("self_attn.o_proj", "input"),
        Site.LAYER_OUTPUT: Port("", "output"),
        Site.LOGITS: Port("", "output", "logits"),
    }
    tile_axis: ClassVar[int | None] = None
    """The pixels' axis of tiles that do not attend to each other, and so can be encoded one by one."""

    def views(self, encoder: PromptEncoder, encoded: Encoded, count: int) -> list[View] | None:
        """Return how an image's `count` tokens cover it: nothing if these options hide that, None if never known."""
        return None

    def decoder_parts(self, model: Any) -> tuple[nn.ModuleList, nn.Module]:
        """Return the decoder's layers and its final norm."""
        decoder = model.get_decoder()
        norms = [name for name in ("norm", "final_layernorm", "final_layer_norm") if hasattr(decoder, name)]
        if not norms or not hasattr(decoder, "layers"):
            raise InputError(
                f"{model.config.model_type} can't be measured: its decoder is not a stack of layers and a norm"
            )
        return decoder.layers, getattr(decoder, norms[0])

    def position_ids(self, model: Any, inputs: Mapping[str, Tensor]) -> Tensor:
        """Return them as `generate` does, (..., batch, tokens): without padding, and by place in Qwen's image."""
        return model._prepare_position_ids_for_generation(inputs["input_ids"], dict(inputs))

    def why_refused(self, config: PreTrainedConfig) -> str | None:
        """Return why a model with this configuration can't be measured, or None if it can."""
        text = config.get_text_config()
        if type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            return f"its type, {config.model_type}, is not an image-text-to-text model"
        if config.is_encoder_decoder or any(
            getattr(text, key, None) for key in ("cross_attention_layers", "cross_layer_interval")
        ):
            return "it reads the image by cross-attention, so the decoder holds no image tokens"
        if other_layers := set(getattr(text, "layer_types", None) or []) - _SOFTMAX_LAYERS:
            return f"it has layers without softmax attention ({', '.join(sorted(other_layers))})"
        if getattr(text, "attn_logit_softcapping", None):
            return "it caps its attention scores, which SDPA can't do"
        if getattr(text, "num_kv_shared_layers", 0):
            return "its layers share keys and values"
        if getattr(config, "image_token_id", None) is None or text is config:
            return "its configuration names no image token or no separate text decoder"
        forward = MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[type(config)].forward
        if "mm_encoder_outputs" not in inspect.signature(forward).parameters:
            return "it has no image encoder that can run apart from its decoder"
        return None


@cache
def families() -> dict[str, Family]:
    """Return the families that have a file here, by model type."""
    modules = [import_module(found.name) for found in pkgutil.walk_packages(__path__, f"{__name__}.")]
    return {module.FAMILY.model_type: module.FAMILY for module in modules}


def family_of(config: PreTrainedConfig) -> Family:
    """Return the family of a model with this configuration."""
    return families().get(config.model_type, Family())


def require_measurable(name: str, config: PreTrainedConfig) -> None:
    """Refuse a model whose architecture would give wrong numbers, with the reason."""
    if reason := family_of(config).why_refused(config):
        raise InputError(f"{name} can't be measured: {reason}")
