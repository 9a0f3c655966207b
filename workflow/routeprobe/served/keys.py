"""A server's key: where it is read from, and how it is kept out of all that is written."""

import os
import re

from routeprobe.asking.responder import Unavailable
from routeprobe.config.models import ModelSettings

_HIDDEN = "[key]"
_TELLING_LENGTH = 8
"""A shorter key, such as EMPTY, is a placeholder, and may be an ordinary word of an answer."""


def read_key(name: str, entry: ModelSettings) -> str:
    """The key as the environment has it now, or nothing where the entry names no variable."""
    if entry.api_key_variable is None:
        return ""
    key = os.environ.get(entry.api_key_variable, "").strip()
    if not re.fullmatch(r"[!-~]+", key):
        fault = "holds characters that no key has" if key else "is not set"
        raise Unavailable(
            f"{name}: the environment variable {entry.api_key_variable} {fault}. Export the server's key under that "
            f"name, or remove model_registry.{name}.api_key_variable if it needs none."
        )
    return key


def without_key(response: str, key: str) -> str:
    """A model's response, with the key hidden if it stands there."""
    return response.replace(key, _HIDDEN) if len(key) >= _TELLING_LENGTH else response


def without_traces(message: str, key: str) -> str:
    """A server's message without the words that hold the key or a part of it, as in `sk-ab***yz`."""
    if not key:
        return message
    pieces = {key[start : start + 6] for start in range(max(1, len(key) - 5))} | {key[:4], key[-4:]}
    return " ".join(_HIDDEN if any(piece in word for piece in pieces) else word for word in message.split())
