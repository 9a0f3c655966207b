"""Qwen2.5-VL."""

from typing import Any

import torch
from torch import Tensor
from transformers.vision_utils import get_vision_window_index

from routeprobe.model.attention_maps import View, grid
from routeprobe.model.families import Family
from routeprobe.model.sites import Port, Site
from routeprobe.model.tokens import Encoded, PromptEncoder


class Qwen25VL(Family):
    """One grid of tokens in the image's own proportions."""

    model_type = "qwen2_5_vl"
    tested_decoders = {"qwen2_5_vl_text"}
    sites = Family.sites | {
        Site.ENCODER_OUTPUT: Port("visual.merger", "input"),
        # The merger's own output is still in the order of the encoder's windows.
        Site.PROJECTOR_OUTPUT: Port("visual", "output", "pooler_output"),
    }

    def views(self, encoder: PromptEncoder, encoded: Encoded, count: int) -> list[View]:
        _, rows, columns = (encoded.inputs["image_grid_thw"][0] // encoder.image_option("merge_size")).tolist()
        return grid(count, rows, columns)

    def site_views(self, model: Any, encoder: PromptEncoder, encoded: Encoded, site: Site, count: int) -> list[View]:
        if site is Site.PROJECTOR_OUTPUT:
            return self.views(encoder, encoded, count)
        # Each token is merged from a square of the encoder's rows.
        side = encoder.image_option("merge_size")
        if not (views := self.views(encoder, encoded, count // side**2)):
            return []
        squares = _encoder_order(model.config.vision_config, encoded, count // side**2)[views[0].tokens]
        rows = side**2 * squares[:, None, :, None] + torch.arange(side**2).view(side, 1, side)
        return [View(rows.reshape(side * len(squares), -1))]


def _encoder_order(vision: Any, encoded: Encoded, count: int) -> Tensor:
    """Each token's place in the encoder, which works window by window in Qwen2.5-VL alone."""
    if not hasattr(vision, "window_size"):
        return torch.arange(count)
    sizes = vision.spatial_merge_size, vision.window_size, vision.patch_size
    order: Tensor = get_vision_window_index(encoded.inputs["image_grid_thw"], *sizes)[0]
    return order.argsort()


FAMILY = Qwen25VL()
