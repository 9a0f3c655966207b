"""Lay the attention to an image's tokens over the pixels that each token stands for."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

GRID = 32
"""A map's cells along each side, whatever the image's shape. Row 0 is the top."""


class View(NamedTuple):
    """Tokens that cover a centred part of the image evenly."""

    tokens: Tensor
    """(rows, columns): each token's number among the image's tokens."""
    height: float = 1.0
    width: float = 1.0
    """As shares of the image's. They pass 1 where the outer tokens hold some padding."""
    has_pixels: bool = True
    """False for tokens that only mark a place, such as the end of a row."""


def attention_map(views: Sequence[View], weights: Tensor) -> Tensor:
    """Return weights of (layers, image tokens) as (layers, GRID, GRID), with the same sums. NaN without views."""
    cells = torch.full((len(weights), GRID, GRID), 0.0 if views else torch.nan)
    for view in views:
        rows, columns = view.tokens.shape
        cells += _shares(rows, view.height).T @ weights[:, view.tokens] @ _shares(columns, view.width)
    return cells.half()


def token_means(view: View, pictures: Tensor) -> Tensor:
    """Return the mean of each of `pictures`, (..., height, width), under each of a view's tokens: (..., tokens)."""
    (rows, columns), (height, width) = view.tokens.shape, pictures.shape[-2:]
    sums = _overlaps(rows, view.height, height) @ pictures @ _overlaps(columns, view.width, width).T
    return sums.flatten(-2) * (rows * columns / (view.height * view.width))


def _shares(count: int, span: float) -> Tensor:
    """Along one side, the share of each token that lies in each cell: (count, GRID)."""
    overlaps = _overlaps(count, span, GRID)
    return overlaps / overlaps.sum(1, keepdim=True)


def _overlaps(count: int, span: float, side: int) -> Tensor:
    """What each token has in common with each of `side` cells, as a share of the image's side: (count, side)."""
    tokens, cells = torch.linspace((1 - span) / 2, (1 + span) / 2, count + 1), torch.linspace(0, 1, side + 1)
    return (torch.minimum(tokens[1:, None], cells[1:]) - torch.maximum(tokens[:-1, None], cells[:-1])).clamp(min=0)


def grid(count: int, rows: int, columns: int) -> list[View]:
    """Return the view of one grid in reading order, if `count` fits it."""
    return [View(torch.arange(count).view(rows, columns))] if rows * columns == count else []


def tiled(count: int, rows: int = 1, columns: int = 1, has_overview: bool = False) -> list[View]:
    """Return the views of square tiles in reading order and perhaps one of the whole image, if `count` fits them."""
    tile_count = rows * columns + has_overview
    side = math.isqrt(count // tile_count)
    if tile_count * side**2 != count:
        return []
    tiles = torch.arange(count).view(tile_count, side, side)
    joined = tiles[: rows * columns].view(rows, columns, side, side).transpose(1, 2).reshape(rows * side, -1)
    return [View(joined), View(tiles[-1])] if has_overview else [View(joined)]
