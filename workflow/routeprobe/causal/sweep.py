"""Run many variants of one prompt as the rows of a batch, from the prompt's own cache."""

from collections.abc import Callable, Collection, Sequence

import torch
from torch import Tensor

from routeprobe.data.prompts.building import Prompt
from routeprobe.extract.measure import require_finite
from routeprobe.model.batching import plan_batches, run_batches
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import Encoded
from routeprobe.store.activations import MeasuredRows, Measurements

_CACHED_PER_NEW_TOKEN = 16  # A cached token takes far less memory than one that is being read.


def in_chunks(
    variants: Tensor, run: Callable[[Tensor], Tensor], encoded: Encoded, start: int, placement: Placement
) -> Tensor:
    """`run` on as many variants at a time as memory allows, each reading the prompt from token `start` on."""
    cost = encoded.length - start + encoded.length // _CACHED_PER_NEW_TOKEN + 1
    size = max(1, min(placement.batch_tokens // cost, len(variants), 32))
    if placement.gpus:
        size = max(1, min(size, placement.batch_tokens // encoded.length))
    while True:
        try:
            return torch.cat([run(chunk) for chunk in variants.split(size)])
        except torch.OutOfMemoryError:
            if size == 1:
                raise
            size //= 2


def tokens_from(encoded: Encoded, start: int) -> list[int]:
    return list(encoded.inputs["input_ids"][0, start:].tolist())


def measure_each(
    reader: Reader, prompts: Sequence[Prompt], measure: Callable[[Encoded], dict[str, Tensor]], done: Collection[int]
) -> MeasuredRows:
    @torch.inference_mode()
    def run(batch: list[Encoded]) -> Measurements:
        measurements = {name: value.cpu().numpy()[None] for name, value in measure(batch[0]).items()}
        require_finite(measurements, batch)
        return measurements

    planned = plan_batches(reader.encoder.lengths(prompts), [prompt.image for prompt in prompts], 1, 1)
    remaining = [rows for rows in planned if rows[0] not in done]
    return run_batches(remaining, lambda row: reader.encoder.encode(prompts[row]), run)
