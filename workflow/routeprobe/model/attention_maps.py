"""Lay the attention to an image's tokens over the pixels that each token stands for."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from transformers.models.got_ocr2.image_processing_got_ocr2 import get_optimal_tiled_canvas

from routeprobe.model.tokens import Encoded, PromptEncoder

GRID = 32
"""A map's cells along each side, whatever the image's shape. Row 0 is the top."""


class _View(NamedTuple):
    """Tokens that cover a centred part of the image evenly."""

    tokens: Tensor
    """(rows, columns): each token's number among the image's tokens."""
    height: float = 1.0
    width: float = 1.0
    """As shares of the image's."""


def attention_map(model_type: str, encoder: PromptEncoder, encoded: Encoded, weights: Tensor) -> dict[str, Tensor]:
    """From (layers, image tokens) to (layers, GRID, GRID), with each layer's sum kept.

    Nothing for a family whose layout is unknown, and NaN where image options make it so.
    """
    if model_type not in _LAYOUTS:
        return {}
    views = _LAYOUTS[model_type](encoder, encoded, weights.shape[1])
    cells = torch.full((len(weights), GRID, GRID), 0.0 if views else torch.nan)
    for view in views:
        rows, columns = view.tokens.shape
        cells += _shares(rows, view.height).T @ weights[:, view.tokens] @ _shares(columns, view.width)
    return {"attention/map": cells.half()}


def _shares(count: int, span: float) -> Tensor:
    """Along one side, the share of each token that lies in each cell: (count, GRID)."""
    tokens, cells = torch.linspace((1 - span) / 2, (1 + span) / 2, count + 1), torch.linspace(0, 1, GRID + 1)
    overlap = (torch.minimum(tokens[1:, None], cells[1:]) - torch.maximum(tokens[:-1, None], cells[:-1])).clamp(min=0)
    return overlap / overlap.sum(1, keepdim=True)


def _tiled(count: int, rows: int = 1, columns: int = 1, has_overview: bool = False) -> list[_View]:
    """Square tiles in reading order, and after them perhaps one of the whole image."""
    tile_count = rows * columns + has_overview
    side = math.isqrt(count // tile_count)
    if tile_count * side**2 != count:
        return []
    tiles = torch.arange(count).view(tile_count, side, side)
    joined = tiles[: rows * columns].view(rows, columns, side, side).transpose(1, 2).reshape(rows * side, -1)
    return [_View(joined), _View(tiles[-1])] if has_overview else [_View(joined)]


def _qwen(encoder: PromptEncoder, encoded: Encoded, count: int) -> list[_View]:
    _, rows, columns = (encoded.inputs["image_grid_thw"][0] // encoder.image_option("merge_size")).tolist()
    return [_View(torch.arange(count).view(rows, columns))] if rows * columns == count else []


def _internvl(encoder: PromptEncoder, encoded: Encoded, count: int) -> list[_View]:
    pictures, _, *tile = encoded.inputs["pixel_values"].shape
    if pictures == 1:
        return _tiled(count)
    assert encoded.image_size
    columns, rows = get_optimal_tiled_canvas(encoded.image_size[::-1], tuple(tile), pictures - 1, pictures - 1)
    return _tiled(count, rows, columns, has_overview=True)


def _idefics3(encoder: PromptEncoder, encoded: Encoded, count: int) -> list[_View]:
    pictures = encoded.inputs["pixel_values"].shape[1]
    if pictures == 1:
        return _tiled(count)
    # The processor names each tile in the prompt. A user's text comes after the image, and can't be taken for a name.
    ids = encoded.inputs["input_ids"][0]
    before_end = encoder.tokenizer.decode(ids[: int((ids == encoder.image_token_id).nonzero()[-1])])
    names = re.findall(r"<row_(\d+)_col_(\d+)>", before_end)
    rows, columns = map(int, names[-1]) if names else (0, 0)
    return _tiled(count, rows, columns, has_overview=True) if rows * columns == pictures - 1 else []


def _gemma3(encoder: PromptEncoder, encoded: Encoded, count: int) -> list[_View]:
    """Pan and scan adds crops, which are not mapped."""
    return _tiled(count) if len(encoded.inputs["pixel_values"]) == 1 else []


def _llava(encoder: PromptEncoder, encoded: Encoded, count: int) -> list[_View]:
    """The shorter side is scaled to the encoder's, and the middle is cut out. Other recipes are not mapped."""
    assert encoded.image_size
    (width, height), crop = encoded.image_size, encoded.inputs["pixel_values"].shape[-2:]
    size = encoder.image_option("size")
    edge = size.get("shortest_edge") if hasattr(size, "get") else None
    steps = [bool(encoder.image_option(name)) for name in ("do_resize", "do_center_crop", "do_pad")]
    if steps != [True, True, False] or not edge or edge < max(crop):
        return []
    scale = edge / min(width, height)
    return [view._replace(height=crop[0] / (scale * height), width=crop[1] / (scale * width)) for view in _tiled(count)]


_LAYOUTS: dict[str, Callable[[PromptEncoder, Encoded, int], list[_View]]] = {
    "qwen2_5_vl": _qwen,
    "qwen3_vl": _qwen,
    "internvl": _internvl,
    "idefics3": _idefics3,
    "gemma3": _gemma3,
    "llava": _llava,
}
