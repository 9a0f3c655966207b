"""The routes of attention that knockout blocks and a repair boosts, and the places that the trace patches."""

import sys
from typing import Protocol

ROUTES = {
    "last_to_evidence": "Last token to evidence",
    "claim_to_evidence": "Claim to evidence",
    "last_to_claim": "Last token to claim",
}
PLACES = {"evidence": "Image or table", "claim": "Claim", "last": "Last token"}


class Spans(Protocol):
    """A prompt's length, and the positions of its claim and its evidence."""

    @property
    def length(self) -> int: ...
    @property
    def claim(self) -> range: ...
    @property
    def evidence(self) -> range: ...


def from_last_token(prompt: Spans) -> range:
    """Return the positions of the last token and the forced answer, whose tokens would else look in its place."""
    return range(prompt.length - 1, sys.maxsize)


def strided_layers(count: int, stride: int) -> list[int]:
    """Return the layers that are patched, which always include layer 0 and the last."""
    return sorted({*range(0, count, stride), count})


def routes(prompt: Spans) -> dict[str, tuple[range, range]]:
    """Return for each route the positions that look, and those that they look at."""
    last = from_last_token(prompt)
    spans = (last, prompt.evidence), (prompt.claim, prompt.evidence), (last, prompt.claim)
    return dict(zip(ROUTES, spans, strict=True))
