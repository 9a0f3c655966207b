"""Run many variants of one prompt as the rows of a batch, from the prompt's own cache."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from routeprobe.data.prompts.building import Prompt
from routeprobe.extract.measure import require_finite
from routeprobe.model.batching import CACHED_PER_NEW_TOKEN, alone, plan_batches, prepared_ahead, with_room
from routeprobe.model.cache import Context
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.model.sites import SiteEdit
from routeprobe.model.tokens import Encoded
from routeprobe.store.activations import MeasuredRows

Variant = TypeVar("Variant")


def in_chunks(
    variants: Sequence[Variant],
    run: Callable[[Sequence[Variant]], Tensor],
    length: int,
    start: int,
    placement: Placement,
) -> Tensor:
    """Return `run`'s results joined, with as many variants at a time as memory allows.

    Each variant reads a prompt of `length` tokens from `start` on.
    """
    cost = length - start + length // CACHED_PER_NEW_TOKEN + 1
    size = max(1, min(placement.batch_tokens // cost, len(variants), 32))
    if placement.gpus:
        size = max(1, min(size, placement.batch_tokens // length))
    return with_room(
        size, lambda size: torch.cat([run(variants[first : first + size]) for first in range(0, len(variants), size)])
    )


def edited_margins(
    reader: Reader, context: Context, start: int, rows: Sequence[Sequence[SiteEdit]], placement: Placement
) -> Tensor:
    """Return one prompt's margin under each row's edits, (rows,). None may touch a token before `start`."""
    rest = context.tokens[0, start:].tolist()

    def run(chunk: Sequence[Sequence[SiteEdit]]) -> Tensor:
        with reader.hooks.edit(chunk):
            return reader.margin(context.branch(start, len(chunk)), rest)

    return in_chunks(rows, run, context.length, start, placement)


def tokens_from(encoded: Encoded, start: int) -> list[int]:
    """Return the prompt's token ids from position `start` on."""
    return list(encoded.inputs["input_ids"][0, start:].tolist())


def measure_each(
    reader: Reader, prompts: Sequence[Prompt], measure: Callable[[Encoded], dict[str, Tensor]], done: Collection[int]
) -> MeasuredRows:
    """Yield each row that is not `done` with what `measure` gives for it, an image's claims one after another."""
    planned = plan_batches(reader.encoder.lengths(prompts), [prompt.image for prompt in prompts], 1, 1)
    remaining = [rows for rows in planned if rows[0] not in done]
    for rows, batch in prepared_ahead(remaining, lambda row: reader.encoder.encode(prompts[row])):
        with torch.inference_mode():
            found = alone(partial(measure, batch[0]))
        measurements = {name: value.cpu().numpy()[None] for name, value in found.items()}
        require_finite(measurements, batch)
        yield rows, measurements
