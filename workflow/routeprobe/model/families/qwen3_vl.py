"""Qwen3-VL."""

from routeprobe.model.families.qwen2_5_vl import Qwen25VL


class Qwen3VL(Qwen25VL):
    """As Qwen2.5-VL, but features from inside the encoder are added to the image tokens after the first few layers.

    They pass neither of the image's sites. They are part of the next layer's input, and not of a layer's output.
    """

    model_type = "qwen3_vl"
    tested_decoders = {"qwen3_vl_text"}


FAMILY = Qwen3VL()
