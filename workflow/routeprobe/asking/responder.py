"""What is asked of a model that only has to write text, whether it runs here or on a server."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from routeprobe.core.errors import InputError
from routeprobe.data.prompts.building import Prompt


class Request(NamedTuple):
    """A prompt to answer greedily."""

    prompt: Prompt
    max_new_tokens: int
    scale: float = 1
    """How many times as wide and as high as usual the model is to see the images."""
    repair: str = ""
    """A hash of the repair under which the model is to answer, if any."""


class Reply(NamedTuple):
    """A finished response."""

    text: str
    stop_reason: str
    """`end`, or `length` at the token limit."""
    prompt_tokens: int | None = None
    """None where a server does not say."""
    response_tokens: int | None = None


class Failure(NamedTuple):
    """A request that got no response. It is never a wrong answer."""

    reason: str
    """A clause for the user, such as `the prompt passes the model's context`. It is stored, so it holds no secret."""
    is_lasting: bool = False
    """Whether asking again would fail again, as for a prompt that is too long, unlike a timeout."""


class Unavailable(InputError):
    """A model can answer nothing at present, as when its server is down or refuses the key."""


class Responder(Protocol):
    """A model that answers requests."""

    def respond(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply | Failure]]:
        """Yield each request's place in `requests` with what came of it, in any order and as soon as that is known."""
