"""Which claims run together, and preparing the next batch in the background."""

import gc
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

import torch

from routeprobe.core.errors import InputError

CACHED_PER_NEW_TOKEN = 16
"""So many cached tokens take the memory of one that is being read."""
NO_ROOM = "the GPU ran out of memory on a single claim. Use smaller images or more GPUs."

Prepared = TypeVar("Prepared")
Result = TypeVar("Result")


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


class Room:
    """The size of batch that fits in the GPU's memory, as far as is known."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._has_failed_alone = False

    def shrink(self) -> None:
        """Halve the size after running out of memory. A single claim gets one more try, with the memory cleared.

        Call it past the handler: only there has the traceback let go of the failed batch's tensors.
        """
        gc.collect()
        torch.cuda.empty_cache()
        if self._has_failed_alone:
            raise InputError(NO_ROOM)
        self._has_failed_alone, self.size = self.size == 1, (self.size + 1) // 2
        print(f"out of GPU memory; going on with batches of at most {self.size}", flush=True)

    def note_progress(self) -> None:
        """Note that work was finished, so that the next claim to fail alone gets its second try too."""
        self._has_failed_alone = False


def with_room(size: int, work: Callable[[int], Result]) -> Result:
    """Return `work(size)`, or what it gives with the first smaller batch size that fits in the GPU's memory."""
    room = Room(size)
    while True:
        with suppress(torch.OutOfMemoryError):
            return work(room.size)
        room.shrink()


def alone(work: Callable[[], Result]) -> Result:
    """Return the result of one claim's work, which is tried once more if the GPU runs out of memory."""
    return with_room(1, lambda _: work())
