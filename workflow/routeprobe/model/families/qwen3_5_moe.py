"""Qwen3.5 with a mixture of experts."""

from routeprobe.model.families.qwen3_5 import Qwen35


class Qwen35Moe(Qwen35):
    """As Qwen3.5."""

    model_type = "qwen3_5_moe"
    tested_decoders = {"qwen3_5_moe_text"}


FAMILY = Qwen35Moe()
