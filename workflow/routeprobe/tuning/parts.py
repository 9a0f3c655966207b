"""Where a model has its image encoder, its projector and its decoder, and which of their weights a LoRA adapts."""

from collections.abc import Iterable
from typing import Any

from torch import nn
from transformers.modeling_layers import GradientCheckpointingLayer

from routeprobe.diagnosis.parts import DECODER, ENCODER, PROJECTOR
from routeprobe.model.families import family_of
from routeprobe.model.sites import Site

BOTH = f"{PROJECTOR} and {DECODER}"


def encoder_layers(model: Any) -> list[nn.Module]:
    """Return the image encoder's repeated layers."""
    encoder = model.get_encoder("image")
    return [] if encoder is model else [one for one in encoder.modules() if isinstance(one, GradientCheckpointingLayer)]


def projectors(model: Any) -> list[nn.Module]:
    """Return the projector, and the further ones through which Qwen3-VL feeds its early layers. It may be unknown."""
    try:
        main = model.base_model.get_submodule(family_of(model.config).sites[Site.ENCODER_OUTPUT].module)
    except (KeyError, AttributeError):
        return []
    inside = list(model.get_encoder("image").modules())
    return [one for one in inside if type(one) is type(main)] if main in inside else [main]


def targets(model: Any, part: str) -> tuple[list[str], list[str]]:
    """Return the names of the part's linear layers, or where it has none, those of its bare matrices."""
    if part == BOTH:
        first, second = targets(model, PROJECTOR), targets(model, DECODER)
        return first[0] + second[0], first[1] + second[1]
    roots: dict[str, Iterable[nn.Module]] = {
        ENCODER: encoder_layers(model),
        PROJECTOR: projectors(model),
        DECODER: family_of(model.config).decoder_parts(model)[0],
    }
    inside = {module for root in roots[part] for module in root.modules()}
    named = [(name, module) for name, module in model.named_modules() if module in inside]
    if linear := [name for name, module in named if isinstance(module, nn.Linear)]:
        return linear, []
    # Gemma 3's projector multiplies by a matrix that belongs to no layer.
    return [], [
        f"{name}.{own}"
        for name, module in named
        for own, weight in module.named_parameters(recurse=False)
        if weight.ndim == 2
    ]
