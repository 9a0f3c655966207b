"""What any remedy hands in to be scored: its free responses on the held-out rows, and how it was chosen."""

from collections.abc import Mapping
from typing import NamedTuple

from routeprobe.asking.responder import Failure, Reply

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
