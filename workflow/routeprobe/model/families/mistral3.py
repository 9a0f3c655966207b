"""Mistral 3: Mistral Small 3.1 and Ministral 3."""

from typing import Any

from routeprobe.model.attention_maps import View, grid
from routeprobe.model.families import Family
from routeprobe.model.sites import Site
from routeprobe.model.tokens import Encoded, PromptEncoder


class Mistral3(Family):
    """One grid of tokens in the image's own proportions, with a text token after each row."""

    model_type = "mistral3"
    tested_decoders = {"mistral", "ministral3"}

    def views(self, encoder: PromptEncoder, encoded: Encoded, count: int) -> list[View]:
        is_image = (encoded.inputs["input_ids"][0] == encoder.image_token_id).tolist()
        columns = is_image[is_image.index(True) :].index(False)
        return grid(count, count // columns, columns)

    def site_views(self, model: Any, encoder: PromptEncoder, encoded: Encoded, site: Site, count: int) -> list[View]:
        if site is Site.PROJECTOR_OUTPUT:
            return self.views(encoder, encoded, count)
        return grid(count, *(encoded.inputs["image_sizes"][0] // model.config.vision_config.patch_size).tolist())


FAMILY = Mistral3()
