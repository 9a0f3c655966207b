"""The named places inside a model, and what a change to one consists of. Planning reads this, so it needs no torch."""

from __future__ import annotations

from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor


class Site(StrEnum):
    """A place whose values can be read or changed. Layers count from 1, and a site outside them has layer 0."""

    ENCODER_OUTPUT = "encoder_output"
    """What the projector takes from the image encoder: (..., width), in the family's own arrangement."""
    PROJECTOR_OUTPUT = "projector_output"
    """The image's embeddings: (..., width), in the order of their tokens, or in whole tiles on LLaVA-OneVision."""
    LAYER_INPUT = "layer_input"
    """(batch, tokens, width). On Qwen3-VL it is the layer before's output plus further features of the image."""
    ATTENTION_BIAS = "attention_bias"
    """What is added to every head's attention logits: (batch, tokens, keys). It is very low for a hidden key.

    A recurrent layer has neither this site nor the next.
    """
    HEAD_OUTPUT = "head_output"
    """Each attention head's result, before they are mixed: (batch, tokens, heads, head width)."""
    LAYER_OUTPUT = "layer_output"
    """(batch, tokens, width). This is "the state at layer n" everywhere, and at layer 0 it is the embeddings."""
    LOGITS = "logits"
    """(batch, the last tokens, vocabulary)."""


class Port(NamedTuple):
    """Where a family has a site: an argument or a result of one of its modules."""

    module: str
    """Its path from the decoder layer, from the base model for the image's sites, or from the model for the logits."""
    side: Literal["input", "output"]
    name: str | None = None
    """That of the argument or of the result's field. Without one, it is the first."""


class SiteEdit(NamedTuple):
    """A change to one prompt's values at a site of the decoder, or to its logits."""

    site: Site
    layer: int
    tokens: range
    """Positions in the prompt and what follows it. The edit acts in each pass that reads some of them."""
    change: Callable[[Tensor], Tensor]
    """Gives the new values of those tokens from the old: (tokens, ...)."""
    part: range | None = None
    """Limits it along the next axis: to some keys' positions, heads, features or entries of the vocabulary."""
    source: int | None = None
    """Takes the old values from a plain pass over the prompt, at this layer of the same site."""
