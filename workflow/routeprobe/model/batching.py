"""Which claims run together, and running them with the next batch prepared in the background."""

import gc
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from routeprobe.core.errors import InputError

CACHED_PER_NEW_TOKEN = 16
"""So many cached tokens take the memory of one that is being read."""

Prepared = TypeVar("Prepared")
Result = TypeVar("Result")


def plan_batches(lengths: Sequence[int], images: Sequence[str | None], size: int, tokens: int) -> list[list[int]]:
    """Return batches of rows by length under a token budget, with an image's claims side by side.

    The longest come first, so that a lack of memory shows at the start.
    """
    longest: dict[str | int, int] = {}
    for row, length in enumerate(lengths):
        longest[images[row] or row] = max(length, longest.get(images[row] or row, 0))
    order = sorted(
        range(len(lengths)), key=lambda row: (-longest[images[row] or row], images[row] or "", -lengths[row])
    )
    batches: list[list[int]] = []
    for row in order:
        grown = [*batches[-1], row] if batches else []
        if grown and len(grown) <= size and len(grown) * max(lengths[member] for member in grown) <= tokens:
            batches[-1] = grown
        else:
            batches.append([row])
    return batches


def run_batches(
    batches: Sequence[list[int]], prepare: Callable[[int], Prepared], run: Callable[[list[Prepared]], Result]
) -> Iterator[tuple[list[int], Result]]:
    """Yield each batch's rows and result. Running out of GPU memory halves this batch and all later ones."""
    largest = max(map(len, batches), default=0)
    for rows, prepared in prepared_ahead(batches, prepare):
        while rows:
            count = min(len(rows), largest)
            result = _unless_out_of_memory(run, prepared[:count])
            if result is None:
                largest = halved(count)
            else:
                yield rows[:count], result
                rows, prepared = rows[count:], prepared[count:]


def prepared_ahead(
    batches: Sequence[list[int]], prepare: Callable[[int], Prepared]
) -> Generator[tuple[list[int], list[Prepared]], None, None]:
    """Yield each batch's rows with what `prepare` made of them, while the next batch is prepared."""
    with ThreadPoolExecutor(1) as background:
        ahead = deque(background.submit(list, map(prepare, rows)) for rows in batches[:1])
        for place, rows in enumerate(batches):
            prepared: list[Prepared] = ahead.popleft().result()
            ahead.extend(background.submit(list, map(prepare, later)) for later in batches[place + 1 : place + 2])
            yield rows, prepared


def halved(size: int) -> int:
    """Return the batch size to try after running out of memory.

    Call it past the handler: only there has the traceback let go of the failed batch's tensors.
    """
    gc.collect()
    torch.cuda.empty_cache()
    if size == 1:
        raise InputError("the GPU ran out of memory on a single claim. Use smaller images or more GPUs.")
    smaller = (size + 1) // 2
    print(f"out of GPU memory; going on with batches of at most {smaller}", flush=True)
    return smaller


def _unless_out_of_memory(run: Callable[[list[Prepared]], Result], batch: list[Prepared]) -> Result | None:
    try:
        return run(batch)
    except torch.OutOfMemoryError:
        return None
