"""Qwen2-VL."""

from routeprobe.model.families.qwen2_5_vl import Qwen25VL


class Qwen2VL(Qwen25VL):
    """As Qwen2.5-VL."""

    model_type = "qwen2_vl"
    tested_decoders = {"qwen2_vl_text"}


FAMILY = Qwen2VL()
