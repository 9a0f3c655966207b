"""Run a prompt with its twin's states at one layer, for the evidence, the claim or the last token."""

from collections.abc import Sequence

import torch
from torch import Tensor

from routeprobe.causal.floor import null_edits
from routeprobe.causal.routes import from_last_token
from routeprobe.causal.sweep import tokens_from
from routeprobe.causal.twins import Measured, Patch, Reading
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.model.sites import Site
from routeprobe.model.tokens import Encoded


class _Traced:
    """One of two twins, ready to be run from the end of its evidence or from its last token."""

    def __init__(self, reader: Reader, encoded: Encoded, layers: Sequence[int], placement: Placement) -> None:
        with reader.hooks.record((Site.LAYER_OUTPUT, layer) for layer in layers) as recorded:
            context, _ = reader.prefill(reader.collate([encoded]))
        self.encoded, self.states = encoded, [passes[0][0] for passes in recorded.values()]
        self.text, self.last = (
            Reading(reader, encoded, context.branch(start), placement)
            for start in (encoded.evidence.stop, encoded.length - 1)
        )


def trace_twins(
    reader: Reader, first: Encoded, second: Encoded, layers: Sequence[int], placement: Placement
) -> list[Measured]:
    """Return each twin's values by dataset name. A place that can't be exchanged between these two has none."""
    one, other = (_Traced(reader, encoded, layers, placement) for encoded in (first, second))
    return [_trace(one, other, layers), _trace(other, one, layers)]


def _trace(own: _Traced, twin: _Traced, layers: Sequence[int]) -> Measured:
    prompt, other = own.encoded, twin.encoded
    found = {"margin": own.text.margin, "margin_twin": twin.text.margin}
    places = {"last": (own.last, twin.last, from_last_token(prompt))}
    spans = {"last": (range(prompt.length - 1, prompt.length), range(other.length - 1, other.length))}
    if prompt.claim.start >= prompt.evidence.stop:
        places["claim"], spans["claim"] = (own.text, twin.text, prompt.claim), (prompt.claim, other.claim)
    for place, (reading, donor, tokens) in places.items():
        patches = [[Patch(Site.LAYER_OUTPUT, layer, tokens)] for layer in layers]
        swept = reading.patched(donor, [null_edits(reading.reader, reading.tokens.start), *patches])
        found |= {f"margin_null/{place}": swept[0], f"margin_patched/{place}": swept[1:]}
    opening = prompt.evidence.start
    if prompt.evidence == other.evidence and tokens_from(prompt, 0)[:opening] == tokens_from(other, 0)[:opening]:
        spans["evidence"] = prompt.evidence, other.evidence
        found["margin_patched/evidence"] = _with_evidence_of(own.text, twin.text, layers)
        # The same tokens run again as for the claim.
        null = found.get("margin_null/claim")
        nothing = [null_edits(own.text.reader, prompt.evidence.stop)]
        found["margin_null/evidence"] = own.text.patched(twin.text, nothing)[0] if null is None else null
    for place, (here, there) in spans.items():
        pairs = zip(own.states, twin.states, strict=True)
        distances = [_distance(a[here.start : here.stop], b[there.start : there.stop]) for a, b in pairs]
        found[f"difference/{place}"] = torch.tensor(distances)
    return found


def _with_evidence_of(own: Reading, twin: Reading, layers: Sequence[int]) -> Tensor:
    """From the patched layer on, the evidence's states stay the twin's, so the text reads the twin's memory there."""

    def run(chunk: Sequence[int]) -> Tensor:
        mixed = own.context.branch(rows=len(chunk))
        mixed.take_from(twin.context, torch.tensor(chunk))
        with own.resumed(min(chunk)):
            return own.margin_after(mixed)

    return own.in_chunks(layers, run)


def _distance(own: Tensor, twin: Tensor) -> float:
    """The mean over tokens of the distance between their states, as a share of the states' length."""
    own, twin = own.float(), twin.float()
    lengths = (own.norm(dim=-1) + twin.norm(dim=-1)) / 2
    return float(((own - twin).norm(dim=-1) / lengths.clamp(min=1e-12)).mean())
