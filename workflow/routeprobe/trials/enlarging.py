"""The options under which a model's processor gives an image more pixels than the study did."""

import math
from collections.abc import Callable
from typing import Any


def enlarging_options(option: Callable[[str], Any], scale: float) -> dict[str, Any]:
    """Options that lift the processor's own limit by `scale` on each side. `option` gives the present value of each.

    There are none for a processor whose encoder takes one fixed size.
    """
    size = {name: value for name, value in dict(option("size") or {}).items() if value}
    if tile := dict(option("max_image_size") or {}).get("longest_edge"):  # Idefics3 and SmolVLM
        edge = size.get("longest_edge", tile) if option("do_image_splitting") else tile
        return {"do_image_splitting": True, "size": {"longest_edge": tile * math.ceil(scale * edge / tile)}}
    if option("merge_size") and size.keys() >= {"shortest_edge", "longest_edge"}:  # Qwen, whose edges are pixel counts
        limits = {name: round(option(name) * scale**2) for name in ("min_pixels", "max_pixels") if option(name)}
        return {"size": {name: round(pixels * scale**2) for name, pixels in size.items()}} | limits
    if tiles := option("max_patches"):  # InternVL
        return {"crop_to_patches": True, "max_patches": max(4, math.ceil(tiles * scale**2))}
    if tokens := option("max_soft_tokens"):  # Gemma 4, whose budgets double from one to the next
        return {"max_soft_tokens": tokens * 2 ** math.ceil(math.log2(scale**2))}
    return {}
