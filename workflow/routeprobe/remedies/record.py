"""What any remedy hands in to be scored: its free responses on the held-out rows, and how it was chosen."""

from collections.abc import Mapping
from typing import NamedTuple

from routeprobe.answers.thinking import after_thinking
from routeprobe.asking.responder import Failure, Reply
from routeprobe.store.activations import ClaimsView

Responses = Mapping[str, Mapping[str, Reply | Failure]]
"""By format and then by id. A reply's token counts are those of all the requests that it took."""


class Remedied(NamedTuple):
    """One remedy for one model in one format."""

    model: str
    format: str
    remedy: str
    """Its name in `tables/remedies`."""
    label: str
    responses: Responses = {}
    """On the held-out rows of `format`, and of the other formats that it would change, which show its harm."""
    before: Responses | None = None
    """The responses without it, where the study's own were not decoded as these were."""
    workings: Mapping[str, str] = {}
    """By id, what the model wrote on the way to its response in `format`."""
    fell_back: frozenset[str] = frozenset()
    """The ids for which it gave nothing of use, so that their responses are the usual ones."""
    chosen: str = ""
    """The setting that was chosen, if there was a choice."""
    chosen_on: str = ""
    """The charts on which it was chosen, as in "your training charts"."""
    deploy: str = ""
    """How to use it outside routeprobe, in full sentences."""
    snippets: tuple[str, ...] = ()
    """The exact prompts or code that `deploy` speaks of."""
    is_ceiling: bool = False
    """Whether it only shows what could be gained, and so is never recommended."""
    not_made: str = ""
    """Why it could not be tried, as a clause. It then needs no responses."""


def replies_in(file: ClaimsView) -> dict[str, Reply]:
    """Return the study's own responses in a model's file, by id. A count of 0 is one that a server did not give."""
    names = ("claim_id", "prompt", "response", "stop_reason", "tokens/total", "tokens/generated")
    rows = zip(*(file.read(name).tolist() for name in names), strict=True)
    return {
        # A reply is read without its chat template, which may have opened a think block.
        id: Reply("<think>" * (after_thinking(prompt, "") is None) + text, stop, read or None, wrote or None)
        for id, prompt, text, stop, read, wrote in rows
    }


def with_cost_of(reply: Reply, earlier: Reply) -> Reply:
    """Return the reply with the tokens of an earlier one added to its own. A count that either lacks is unknown."""

    def both(one: int | None, other: int | None) -> int | None:
        return None if one is None or other is None else one + other

    return reply._replace(
        prompt_tokens=both(reply.prompt_tokens, earlier.prompt_tokens),
        response_tokens=both(reply.response_tokens, earlier.response_tokens),
    )
