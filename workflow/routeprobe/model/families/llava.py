"""LLaVA 1.5."""

from routeprobe.model.attention_maps import View, tiled
from routeprobe.model.families import Family
from routeprobe.model.tokens import Encoded, PromptEncoder


class Llava(Family):
    """The shorter side is scaled to the encoder's, and the middle is cut out. Other recipes are not mapped."""

    model_type = "llava"
    tested_decoders = {"llama", "mistral"}

    def views(self, encoder: PromptEncoder, encoded: Encoded, count: int) -> list[View]:
        assert encoded.image_size
        (width, height), crop = encoded.image_size, encoded.inputs["pixel_values"].shape[-2:]
        size = encoder.image_option("size")
        edge = size.get("shortest_edge") if hasattr(size, "get") else None
        steps = [bool(encoder.image_option(name)) for name in ("do_resize", "do_center_crop", "do_pad")]
        if steps != [True, True, False] or not edge or edge < max(crop):
            return []
        scale = edge / min(width, height)
        shares = crop[0] / (scale * height), crop[1] / (scale * width)
        return [View(view.tokens, *shares) for view in tiled(count)]


FAMILY = Llava()
