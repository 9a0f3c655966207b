"""Gemma 3."""

from routeprobe.model.attention_maps import View, tiled
from routeprobe.model.families import Family
from routeprobe.model.tokens import Encoded, PromptEncoder


class Gemma3(Family):
    """One square of tokens. Pan and scan adds crops, which are not mapped."""

    model_type = "gemma3"
    tested_decoders = {"gemma3_text"}

    def views(self, encoder: PromptEncoder, encoded: Encoded, count: int) -> list[View]:
        return tiled(count) if len(encoded.inputs["pixel_values"]) == 1 else []


FAMILY = Gemma3()
