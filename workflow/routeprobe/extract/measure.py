"""Keep a batch of claims in the model: as responses end, waiting claims are read into their slots."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
import torch

from routeprobe.config.settings import GenerationSettings
from routeprobe.data.prompts.building import Prompt
from routeprobe.extract.claim_pass import forced_length, read_claims
from routeprobe.extract.openings import Openings, plan_passes
from routeprobe.model.batching import CACHED_PER_NEW_TOKEN, Room, prepared_ahead
from routeprobe.model.cache import Slots
from routeprobe.model.decoding import Decoder, Response
from routeprobe.model.fast_paths import FastPath
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import Encoded
from routeprobe.store.activations import MeasuredRows, Measurements

_MUST_BE_FINITE = ("hidden/", "margin")
_MOST_ADMITTED = 16

_ByRow = dict[int, Measurements]
"""Each claim's own values, with no axis for the claims."""


def measure_prompts(
    reader: Reader,
    prompts: Sequence[Prompt],
    generation: GenerationSettings | None,
    placement: Placement,
    done: Collection[int] = (),
) -> MeasuredRows:
    """Yield rows with their measurements as they finish. Rows in `done` are left out.

    At most `placement.batch_size` claims have been started and not yet yielded. Running out of GPU memory halves that
    number, and starts those claims again.
    """
    waiting = set(range(len(prompts))).difference(done)
    if not waiting:
        return
    # All is planned over all claims, so a resumed run reads a claim beside the same others, less the finished ones.
    lengths = reader.encoder.lengths(prompts)
    reply = generation.max_new_tokens if generation else 0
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
            for finished in _run(reader, reader.slots(room.size, capacity), encoded, generation):
                # Claims with and without an image have different datasets.
                for _, alike in groupby(sorted(finished), lambda row: prompts[row].image is None):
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
) -> Iterator[_ByRow]:
    openings, decoder = Openings(reader), Decoder(reader, slots, generation) if generation else None
    unanswered: _ByRow = {}

    def answered(responses: Iterable[Response]) -> _ByRow:
        return {response.row: unanswered.pop(response.row) | _describe(reader, response) for response in responses}

    for rows, batch in passes:
        while decoder and len(decoder.running) + len(rows) > slots.count:
            yield answered(decoder.advance())
        claims, logits = read_claims(slots, len(decoder.running) if decoder else 0, openings, batch)
        for row, encoded, claim in zip(rows, batch, claims, strict=True):
            unanswered[row] = {name: values.numpy() for name, values in claim.items()}
            require_finite(_stack([unanswered[row]]), [encoded])
        if decoder:
            yield answered(decoder.start(rows, batch, logits))
        else:
            yield answered(Response(row, "", stop_reason="not generated") for row in rows)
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
    for name, values in measurements.items():
        if name.startswith(_MUST_BE_FINITE) and not np.isfinite(values).all():
            row, *place = np.argwhere(~np.isfinite(values))[0]
            layer = f" at layer {place[0]}" if place and name.startswith("hidden/") else ""
            raise FloatingPointError(f"a non-finite activation in {name}{layer} for claim {batch[row].prompt.claim_id}")
