"""Qwen3.5."""

from routeprobe.model.families.qwen2_5_vl import Qwen25VL


class Qwen35(Qwen25VL):
    """The image as in Qwen2.5-VL. Most of the decoder's layers are recurrent."""

    model_type = "qwen3_5"
    tested_decoders = {"qwen3_5_text"}


FAMILY = Qwen35()
