"""Keep a batch of claims in the model: as responses end, waiting claims are read into their slots."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np
import torch

from routeprobe.config.settings import GenerationSettings
from routeprobe.data.prompts.building import Prompt
from routeprobe.extract.after_reasoning import AfterReasoning
from routeprobe.extract.claim_pass import forced_length, read_claims
from routeprobe.extract.openings import Openings, plan_passes
from routeprobe.model.batching import CACHED_PER_NEW_TOKEN, Room, prepared_ahead
from routeprobe.model.cache import Slots
from routeprobe.model.decoding import Decoder, Response
from routeprobe.model.fast_paths import FastPath
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import Encoded
from routeprobe.store import thinking
from routeprobe.store.activations import MeasuredRows, Measurements
from routeprobe.store.responses import NOT_GENERATED

_MUST_BE_FINITE = ("hidden/", "margin", thinking.MARGIN)
_MOST_ADMITTED = 16

_ByRow = dict[int, Measurements]
"""Each claim's own values, with no axis for the claims."""


def measure_prompts(
    reader: Reader,
    prompts: Sequence[Prompt],
    generation: GenerationSettings | None,
    placement: Placement,
    done: Collection[int] = (),
    responses: Mapping[int, list[int]] | None = None,
) -> MeasuredRows:
    """Yield rows with their measurements as they finish. Rows in `done` are left out.

    At most `placement.batch_size` claims have been started and not yet yielded. Running out of GPU memory halves that
    number, and starts those claims again.

    With `responses`, the token before the answer is measured too wherever a response thinks: in those that are
    generated, or without `generation` in these, which are token ids by row.
    """
    waiting = set(range(len(prompts))).difference(done)
    if not waiting:
        return
    # All is planned over all claims, so a resumed run reads a claim beside the same others, less the finished ones.
    lengths = reader.encoder.lengths(prompts)
    reply = generation.max_new_tokens if generation else max(map(len, (responses or {}).values()), default=0)
    capacity = max(lengths) + max(reply, forced_length(list(map(reader.encoder.forced, prompts))))
    size = max(1, min(placement.batch_size, len(prompts), CACHED_PER_NEW_TOKEN * placement.batch_tokens // capacity))
    room = Room(size if FastPath.SLOTS in reader.fast_paths else 1)
    while True:
        size = room.size
        # Claims are admitted a part of the batch at a time, so that they need not wait for its longest response.
        admitted = min((size + 1) // 2, _MOST_ADMITTED) if generation else size
        planned = plan_passes(reader.encoder, prompts, lengths, admitted, placement.batch_tokens)
        passes = [rest for rows in planned if (rest := [row for row in rows if row in waiting])]
        encoded = prepared_ahead(passes, lambda row: reader.encoder.encode(prompts[row]))
        room.size = min(size, len(waiting))
        try:
            for finished in _run(reader, reader.slots(room.size, capacity), encoded, generation, responses):
                # An image and a response that thinks each add datasets.
                datasets = {row: set(claim) for row, claim in finished.items()}
                for _, alike in groupby(sorted(finished), datasets.get):
                    rows = list(alike)
                    waiting.difference_update(rows)
                    room.note_progress()
                    yield rows, _stack([finished[row] for row in rows]) | {"batch_size": np.full(len(rows), size)}
            return
        except torch.OutOfMemoryError:
            pass
        finally:
            encoded.close()  # Stops its thread.
        room.shrink()


@torch.inference_mode()
def _run(
    reader: Reader,
    slots: Slots,
    passes: Iterable[tuple[list[int], Sequence[Encoded]]],
    generation: GenerationSettings | None,
    stored: Mapping[int, list[int]] | None,
) -> Iterator[_ByRow]:
    openings, after_reasoning = Openings(reader), AfterReasoning(reader, slots)
    unanswered: _ByRow = {}

    def at_end(slot: int, response: Response) -> None:
        if found := after_reasoning.measure(slot, response.row, response.tokens):
            _require_finite(_stack([found]), [response.claim_id])
            unanswered[response.row] |= found

    decoder = Decoder(reader, slots, generation, at_end) if generation else None

    def answered(responses: Iterable[Response]) -> _ByRow:
        return {response.row: unanswered.pop(response.row) | _describe(reader, response) for response in responses}

    for rows, batch in passes:
        while decoder and len(decoder.running) + len(rows) > slots.count:
            yield answered(decoder.advance())
        first = len(decoder.running) if decoder else 0
        claims, logits = read_claims(slots, first, openings, batch)
        for slot, (row, encoded, claim) in enumerate(zip(rows, batch, claims, strict=True), start=first):
            unanswered[row] = {name: values.numpy() for name, values in claim.items()}
            require_finite(_stack([unanswered[row]]), [encoded])
            if stored is not None and (decoder or row in stored):
                after_reasoning.expect(slot, row, encoded)
            if stored and row in stored and not decoder:
                at_end(slot, Response(row, encoded.prompt.claim_id, stored[row]))
        if decoder:
            yield answered(decoder.start(rows, batch, logits))
        else:
            yield answered(Response(row, "", stop_reason=NOT_GENERATED) for row in rows)
    while decoder and decoder.running:
        yield answered(decoder.advance())


def _describe(reader: Reader, response: Response) -> Measurements:
    return {
        "response": np.array(reader.encoder.decode(response.tokens)),
        "stop_reason": np.array(response.stop_reason),
        "tokens/generated": np.array(len(response.tokens)),
    }


def _stack(claims: Sequence[Measurements]) -> Measurements:
    return {name: np.stack([claim[name] for claim in claims]) for name in claims[0]}


def require_finite(measurements: Measurements, batch: Sequence[Encoded]) -> None:
    """Raise `FloatingPointError` for a state or margin that is not finite, and name its claim."""
    _require_finite(measurements, [encoded.prompt.claim_id for encoded in batch])


def _require_finite(measurements: Measurements, claim_ids: Sequence[str]) -> None:
    for name, values in measurements.items():
        if name.startswith(_MUST_BE_FINITE) and not np.isfinite(values).all():
            row, *place = np.argwhere(~np.isfinite(values))[0]
            layer = f" at layer {place[0]}" if place and name.startswith("hidden/") else ""
            raise FloatingPointError(f"a non-finite activation in {name}{layer} for claim {claim_ids[row]}")
