"""The ways in which one layer's token states become one vector per claim."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Pooling(NamedTuple):
    """A choice of tokens whose states are averaged."""

    name: str
    label: str
    members: Callable[[Any, Any, Any], Any]
    """The tokens to average, from three boolean masks: the prompt's tokens, the image's, and the last one."""
    is_papers: bool = False
    needs_image: bool = False


POOLINGS = (
    Pooling("last", "Last token", lambda token, image, last: last, is_papers=True),
    Pooling("mean", "Mean pool", lambda token, image, last: token, is_papers=True),
    Pooling("image_mean", "Image tokens", lambda token, image, last: image, needs_image=True),
    Pooling("text_mean", "Text tokens", lambda token, image, last: token & ~image),
)
BEFORE_ANSWER = Pooling("before_answer", "Before the answer", lambda token, image, last: last)
"""The last token of the prompt and the model's own reasoning. Only a file with a response that thinks has it."""
PROBED_POOLINGS = (*POOLINGS, BEFORE_ANSWER)
PAPER_POOLINGS = tuple(pooling.name for pooling in POOLINGS if pooling.is_papers)
