"""Qwen3-VL with a mixture of experts."""

from routeprobe.model.families.qwen3_vl import Qwen3VL


class Qwen3VLMoe(Qwen3VL):
    """As Qwen3-VL."""

    model_type = "qwen3_vl_moe"
    tested_decoders = {"qwen3_vl_moe_text"}


FAMILY = Qwen3VLMoe()
