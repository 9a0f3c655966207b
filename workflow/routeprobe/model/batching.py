"""Which claims run together, and preparing the next batch in the background."""

import gc
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from routeprobe.core.errors import InputError

CACHED_PER_NEW_TOKEN = 16
"""So many cached tokens take the memory of one that is being read."""
NO_ROOM = "the GPU ran out of memory on a single claim. Use smaller images or more GPUs."

Prepared = TypeVar("Prepared")


def plan_batches(
    lengths: Sequence[int],
    evidence: Sequence[str | None],
    size: int,
    tokens: int,
    openings: Sequence[str] = (),
    costs: Sequence[int] = (),
) -> list[list[int]]:
    """Return batches of at most `size` rows and `tokens` tokens, counting each row's length or else its cost.

    The rows of one piece of evidence stay side by side, and among them those of one opening. The longest come first,
    so that a lack of memory shows at the start.
    """
    longest: dict[str | int, int] = {}
    for row, length in enumerate(lengths):
        longest[evidence[row] or row] = max(length, longest.get(evidence[row] or row, 0))
    openings, costs = openings or [""] * len(lengths), costs or lengths

    def order(row: int) -> tuple[int, str, str, int]:
        return -longest[evidence[row] or row], evidence[row] or "", openings[row], -lengths[row]

    batches: list[list[int]] = []
    for row in sorted(range(len(lengths)), key=order):
        grown = [*batches[-1], row] if batches else []
        if grown and len(grown) <= size and len(grown) * max(costs[member] for member in grown) <= tokens:
            batches[-1] = grown
        else:
            batches.append([row])
    return batches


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
        raise InputError(NO_ROOM)
    smaller = (size + 1) // 2
    print(f"out of GPU memory; going on with batches of at most {smaller}", flush=True)
    return smaller
