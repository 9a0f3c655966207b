"""LLaVA-OneVision."""

import math
from typing import Any

import torch
from transformers.models.llava_onevision.modeling_llava_onevision import get_anyres_image_grid_shape, unpad_image

from routeprobe.model.attention_maps import View, tiled
from routeprobe.model.families import Family
from routeprobe.model.sites import Site
from routeprobe.model.tokens import Encoded, PromptEncoder


class LlavaOnevision(Family):
    """A square of the whole image, and then a finer grid with a marker after each row, which counts for that row.

    Both of the image's sites hold whole tiles, before their padding is cut off and the markers are put in.
    """

    model_type = "llava_onevision"
    tested_decoders = {"qwen2"}

    def views(self, encoder: PromptEncoder, encoded: Encoded, count: int) -> list[View]:
        size, side = encoded.inputs["image_sizes"][0], math.isqrt(encoder.processor_option("num_image_tokens"))
        tile = encoded.inputs["pixel_values"].shape[-1]
        down, across = get_anyres_image_grid_shape(size, encoder.image_option("image_grid_pinpoints"), tile)
        rows, columns = unpad_image(torch.empty(0, down * side, across * side), size).shape[1:]
        # Padding is cut off in whole tokens, so a little of it stays or a little of the image goes.
        height, width = size.tolist()
        scale = side * min(down / height, across / width)
        spans = rows / (scale * height), columns / (scale * width)
        most_tiles = int(encoder.processor_option("vision_aspect_ratio").removeprefix("anyres_max_"))
        if (excess := math.sqrt(rows * columns / (most_tiles * side**2))) > 1.1:
            rows, columns = int(rows // excess), int(columns // excess)
        if count != side**2 + rows * (columns + 1) or not rows * columns:
            return []
        whole, fine = torch.arange(side**2).view(side, side), torch.arange(side**2, count).view(rows, -1)
        return [View(whole), View(fine[:, :-1], *spans), View(fine[:, -1:], *spans, has_pixels=False)]

    def site_views(self, model: Any, encoder: PromptEncoder, encoded: Encoded, site: Site, count: int) -> list[View]:
        """Return the view of the first tile, which shows the whole image."""
        return tiled(encoder.processor_option("num_image_tokens"))


FAMILY = LlavaOnevision()
