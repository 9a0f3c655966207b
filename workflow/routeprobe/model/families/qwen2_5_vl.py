"""Qwen2.5-VL."""

import torch

from routeprobe.model.attention_maps import View
from routeprobe.model.families import Family
from routeprobe.model.sites import Port, Site
from routeprobe.model.tokens import Encoded, PromptEncoder


class Qwen25VL(Family):
    """One grid of tokens in the image's own proportions."""

    model_type = "qwen2_5_vl"
    is_tested = True
    sites = Family.sites | {
        Site.ENCODER_OUTPUT: Port("visual.merger", "input"),
        # The merger's own output is still in the order of the encoder's windows.
        Site.PROJECTOR_OUTPUT: Port("visual", "output", "pooler_output"),
    }

    def views(self, encoder: PromptEncoder, encoded: Encoded, count: int) -> list[View]:
        _, rows, columns = (encoded.inputs["image_grid_thw"][0] // encoder.image_option("merge_size")).tolist()
        return [View(torch.arange(count).view(rows, columns))] if rows * columns == count else []


FAMILY = Qwen25VL()
