"""Idefics3, and so SmolVLM."""

import re

from routeprobe.model.attention_maps import View, tiled
from routeprobe.model.families import Family
from routeprobe.model.sites import Port, Site
from routeprobe.model.tokens import Encoded, PromptEncoder


class Idefics3(Family):
    """Square tiles that are named in the prompt, and after them one of the whole image."""

    model_type = "idefics3"
    tested_decoders = {"llama"}
    sites = Family.sites | {
        Site.ENCODER_OUTPUT: Port("connector", "input"),
        Site.PROJECTOR_OUTPUT: Port("connector", "output"),
    }
    tile_axis = 1

    def views(self, encoder: PromptEncoder, encoded: Encoded, count: int) -> list[View]:
        pictures = encoded.inputs["pixel_values"].shape[1]
        if pictures == 1:
            return tiled(count)
        # A user's text comes after the image, and can't be taken for a tile's name.
        ids = encoded.inputs["input_ids"][0]
        before_end = encoder.tokenizer.decode(ids[: int((ids == encoder.image_token_id).nonzero()[-1])])
        names = re.findall(r"<row_(\d+)_col_(\d+)>", before_end)
        rows, columns = map(int, names[-1]) if names else (0, 0)
        return tiled(count, rows, columns, has_overview=True) if rows * columns == pictures - 1 else []


FAMILY = Idefics3()
