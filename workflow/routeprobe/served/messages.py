"""A request as the chat messages that a server takes."""

import base64
import io
from pathlib import Path
from typing import Any

from routeprobe.asking.responder import Request
from routeprobe.data.images import decode_image, media_type, open_header
from routeprobe.data.prompts.building import Prompt


def chat_messages(request: Request, images: Path) -> list[Any]:
    """The system message, if there is one, and the user's turn with its images first, as a local model gets them."""
    prompt = request.prompt
    shown = [{"type": "image_url", "image_url": {"url": _data_url(images / n, request.scale)}} for n in prompt.images]
    content = [*shown, {"type": "text", "text": _user_text(prompt)}] if shown else _user_text(prompt)
    opening = [{"role": "system", "content": prompt.system}] if prompt.system else []
    return [*opening, {"role": "user", "content": content}]


def transcript(prompt: Prompt) -> str:
    """The messages as text for a reader. The chat template is the server's, and is not known."""
    opening = f"System: {prompt.system}\n" if prompt.system else ""
    return f"{opening}User: {'<image>' * len(prompt.images)}{_user_text(prompt)}\nAssistant:"


def _user_text(prompt: Prompt) -> str:
    return "".join(text for _, text in prompt.parts)


def _data_url(path: Path, scale: float) -> str:
    """The file itself, unless a server could see it otherwise than we do: on its side, or black where it is clear."""
    from PIL import Image

    content, kind = path.read_bytes(), media_type(path.name)
    seen, naive = decode_image(content, path.name), open_header(content, path.name).convert("RGB")
    if scale != 1 or (seen.size, seen.tobytes()) != (naive.size, naive.tobytes()):
        size, written = (round(scale * seen.width), round(scale * seen.height)), io.BytesIO()
        seen.resize(size, Image.Resampling.LANCZOS).save(written, "PNG", compress_level=3)
        content, kind = written.getvalue(), "image/png"
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
