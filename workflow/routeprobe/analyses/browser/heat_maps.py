"""The last token's attention as translucent pictures that lie over a chart."""

import base64
import io
from collections.abc import Iterator

import numpy as np

from routeprobe.results.base import Row
from routeprobe.store.activations import ROWS_AT_ONCE, ClaimsView

_LEVELS = np.arange(256)
# From clear yellow to nearly opaque red, as RGBA.
_PALETTE = np.column_stack([np.full(256, 230), 170 - 170 * _LEVELS // 255, np.zeros(256), 200 * _LEVELS // 255])


def heat_maps(claims: ClaimsView, rows: range) -> Iterator[Row | None]:
    """Yield for each of these claims its heat map, or None where the places of its image tokens are unknown.

    `png` has the layers one below the other, each scaled to its own peak. By layer, `peak` is that peak over the
    picture's average, and `mass` is the share of all attention that is on the image. A recurrent layer has neither.
    """
    if not claims.has("attention/map"):
        yield from [None] * len(rows)
        return
    masses = claims.read("attention/image_mass").T
    for start in range(0, len(rows), ROWS_AT_ONCE):
        part = rows[start : start + ROWS_AT_ONCE]
        for maps, mass in zip(claims.attention_maps(part).swapaxes(0, 1), masses[part], strict=True):
            yield _heat_map(maps.astype(float), mass, claims.recurrent_layers)


def heat_key() -> str:
    """The colours from no attention to the peak, as a base64 PNG of one row."""
    return heat_png(_LEVELS[None])


def _heat_map(maps: np.ndarray, mass: np.ndarray, recurrent: list[int]) -> Row | None:
    is_recurrent = np.isin(np.arange(1, len(maps) + 1), recurrent)
    maps[is_recurrent] = 0
    if np.isnan(maps).any():
        return None
    peaks, least = maps.max(axis=(1, 2)), np.finfo(float).tiny

    def by_layer(values: np.ndarray) -> list[float | None]:
        return [None if is_none else value for value, is_none in zip(values.tolist(), is_recurrent, strict=True)]

    return {
        "png": heat_png(np.vstack(list(255 * (maps / np.maximum(peaks, least)[:, None, None])))),
        "peak": by_layer((peaks / np.maximum(maps.mean(axis=(1, 2)), least)).round(1)),
        "mass": by_layer(mass.astype(float).round(6)),
    }


def heat_png(levels: np.ndarray) -> str:
    """Levels from 0 to 255, (height, width), as a base64 PNG in the colours of `heat_key`."""
    from PIL import Image

    picture, content = Image.fromarray(levels.round().astype(np.uint8)), io.BytesIO()
    picture.putpalette(_PALETTE.astype(np.uint8).tobytes(), "RGBA")
    picture.save(content, "PNG", compress_level=3)
    return base64.b64encode(content.getvalue()).decode()
