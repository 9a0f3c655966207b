"""Read an image as a person would see it."""

import io
import warnings
from typing import TYPE_CHECKING

from routeprobe.core.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")
MAX_PIXELS = 50_000_000
MAX_IMAGE_BYTES = 100_000_000


def media_type(name: str) -> str:
    """The media type of a file in the study's image folder, for a page that embeds it."""
    return f"image/{name.rpartition('.')[2].replace('jpg', 'jpeg')}"


def require_small(size: int, name: str) -> None:
    """Refuse an image of too many bytes."""
    if size > MAX_IMAGE_BYTES:
        raise InputError(f"{name} is larger than the limit of {MAX_IMAGE_BYTES // 10**6} MB")


def open_header(content: bytes, name: str) -> "Image":
    """The image, opened but not decoded, once its kind and size are checked."""
    from PIL import Image

    too_large = InputError(f"{name} has more than the limit of {MAX_PIXELS:,} pixels")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(content), formats=["PNG", "JPEG", "WEBP"])
    except Image.DecompressionBombError:
        raise too_large from None
    except OSError:
        raise InputError(f"{name} is not a PNG, JPEG or WebP image") from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    return image


def decode_image(content: bytes, name: str) -> "Image":
    """The image upright, in RGB, and with white behind what is transparent."""
    from PIL import Image, ImageOps

    try:
        image = ImageOps.exif_transpose(open_header(content, name))
        if image.mode.startswith("I"):
            # Pillow would clip 16-bit grey to white.
            image = image.convert("I").point(lambda level: level / 257).convert("L")
        image = image.convert("RGBA")
    except (OSError, SyntaxError) as error:
        raise InputError(f"{name} is damaged: {error}") from None
    if image.getchannel("A").getextrema() != (255, 255):
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image.convert("RGB")
