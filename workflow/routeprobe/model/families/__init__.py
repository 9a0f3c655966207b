"""How model families differ. Each module here sets `FAMILY`, and is found by being here."""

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
_RECURRENT_LAYERS = {"linear_attention", "conv"}


class Family:
    """What most models in Transformers share. A family that has no file of its own runs as this."""

    model_type: ClassVar[str] = ""
    """As in the checkpoint's config.json."""
    tested_decoders: ClassVar[set[str]] = set()
    """The types of decoder with which the tests hold it equal to an eager pass. Jobs first compare any other."""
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

    @property
    def is_tested(self) -> bool:
        """Whether the tests cover the family with any decoder."""
        return bool(self.tested_decoders)

    def views(self, encoder: PromptEncoder, encoded: Encoded, count: int) -> list[View] | None:
        """Return how an image's `count` tokens cover it: nothing if these options hide that, None if never known."""
        return None

    def site_views(self, model: Any, encoder: PromptEncoder, encoded: Encoded, site: Site, count: int) -> list[View]:
        """Return how the `count` rows of one of the image's sites cover it, or nothing if that is unknown."""
        return self.views(encoder, encoded, count) or []

    def decoder_parts(self, model: Any) -> tuple[nn.ModuleList, nn.Module]:
        """Return the decoder's layers and its final norm."""
        decoder = model.get_decoder()
        norms = [
            name for name in ("norm", "final_layernorm", "final_layer_norm", "embedding_norm") if hasattr(decoder, name)
        ]
        if not norms or not hasattr(decoder, "layers"):
            raise InputError(
                f"{model.config.model_type} can't be measured: its decoder is not a stack of layers and a norm"
            )
        return decoder.layers, getattr(decoder, norms[0])

    def position_ids(self, model: Any, inputs: Mapping[str, Tensor]) -> Tensor:
        """Return them as `generate` does, (..., batch, tokens): without padding, and by place in Qwen's image."""
        return model._prepare_position_ids_for_generation(inputs["input_ids"], dict(inputs))

    def after_head(self, config: PreTrainedConfig, logits: Tensor) -> Tensor:
        """Return the model's logits from those of its output head."""
        return logits

    def why_refused(self, config: PreTrainedConfig) -> str | None:
        """Return why a model with this configuration can't be measured, or None if it can."""
        text = config.get_text_config()
        if type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            return f"its type, {config.model_type}, is not an image-text-to-text model"
        if config.is_encoder_decoder or any(
            getattr(text, key, None) for key in ("cross_attention_layers", "cross_layer_interval")
        ):
            return "it reads the image by cross-attention, so the decoder holds no image tokens"
        kinds = set(_layer_kinds(config))
        if other_layers := kinds - _SOFTMAX_LAYERS - _RECURRENT_LAYERS:
            return f"it has layers of a kind that routeprobe does not know ({', '.join(sorted(other_layers))})"
        if kinds and not kinds & _SOFTMAX_LAYERS:
            return "none of its layers has attention"
        if (streams := getattr(text, "altup_num_inputs", 1)) > 1:
            return f"its decoder has {streams} residual streams, so a token has no one state at a layer"
        if getattr(text, "is_causal", True) is False:
            return "its text tokens attend to later ones"
        if getattr(text, "attn_logit_softcapping", None):
            return "it caps its attention scores, which SDPA can't do"
        if getattr(config, "image_token_id", None) is None or text is config:
            return "its configuration names no image token or no separate text decoder"
        return None


@cache
def families() -> dict[str, Family]:
    """Return the families that have a file here, by model type."""
    modules = [import_module(found.name) for found in pkgutil.walk_packages(__path__, f"{__name__}.")]
    return {module.FAMILY.model_type: module.FAMILY for module in modules}


def family_of(config: PreTrainedConfig) -> Family:
    """Return the family of a model with this configuration."""
    return families().get(config.model_type, Family())


def is_tested(config: PreTrainedConfig) -> bool:
    """Return whether the tests cover this family with this type of decoder."""
    return config.get_text_config().model_type in family_of(config).tested_decoders


def recurrent_layers(config: PreTrainedConfig) -> tuple[int, ...]:
    """Return the layers, counted from 1, that carry earlier tokens in a state and have no attention weights."""
    return tuple(layer for layer, kind in enumerate(_layer_kinds(config), start=1) if kind in _RECURRENT_LAYERS)


def skippable_layers(config: PreTrainedConfig) -> int:
    """Return how many of the first layers a pass can do without if it knows their output. Shared keys are needed."""
    text = config.get_text_config()
    if not (shared := getattr(text, "num_kv_shared_layers", 0)):
        return int(text.num_hidden_layers)
    # The last layer of each kind that has keys of its own lends them.
    return min({kind: index for index, kind in enumerate(_layer_kinds(config)[:-shared])}.values(), default=0)


def _layer_kinds(config: PreTrainedConfig) -> list[str]:
    return list(getattr(config.get_text_config(), "layer_types", None) or [])


def require_measurable(name: str, config: PreTrainedConfig) -> None:
    """Refuse a model whose architecture would give wrong numbers, with the reason."""
    if reason := family_of(config).why_refused(config):
        raise InputError(f"{name} can't be measured: {reason}")
