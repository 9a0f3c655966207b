"""InternVL, in Transformers' own port."""

from transformers.models.got_ocr2.image_processing_got_ocr2 import get_optimal_tiled_canvas

from routeprobe.model.attention_maps import View, tiled
from routeprobe.model.families import Family
from routeprobe.model.tokens import Encoded, PromptEncoder


class InternVL(Family):
    """Square tiles, and after them one of the whole image."""

    model_type = "internvl"
    tested_decoders = {"qwen2"}
    tile_axis = 0

    def views(self, encoder: PromptEncoder, encoded: Encoded, count: int) -> list[View]:
        pictures, _, *tile = encoded.inputs["pixel_values"].shape
        if pictures == 1:
            return tiled(count)
        assert encoded.image_size
        columns, rows = get_optimal_tiled_canvas(encoded.image_size[::-1], tuple(tile), pictures - 1, pictures - 1)
        return tiled(count, rows, columns, has_overview=True)


FAMILY = InternVL()
