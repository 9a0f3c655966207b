"""The two answers that a model is made to give, as tokens. Their log-probabilities give the margin."""

from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple

import torch
from torch import Tensor


class ForcedAnswer(NamedTuple):
    """The tokens of the two answers that a model is made to give: that for label 1 or the stated one, and its foil."""

    shared: list[int]
    endings: tuple[list[int], ...]
    """Each one's tokens from the first that differs."""

    @classmethod
    def of(cls, first: list[int], second: list[int]) -> "ForcedAnswer":
        """Return the two parted where they differ. An ending is empty where that answer starts the other."""
        shared = [one for one, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))]
        return cls(shared, (first[len(shared) :], second[len(shared) :]))

    @property
    def length(self) -> int:
        """The number of tokens in the longer answer."""
        return len(self.shared) + max(map(len, self.endings))

    def margin(self, logits: Tensor, peek: Callable[[list[int]], Tensor]) -> Tensor:
        """Return the first ending's log-probability less the second's, each summed over its tokens: (batch,).

        `logits` follow the shared tokens, (batch, vocabulary). `peek` gives those after each of some further tokens.
        """
        totals = []
        for ending in self.endings:
            steps = torch.cat([logits[:, None], peek(ending[:-1])], dim=1) if ending[1:] else logits[:, None]
            totals.append(steps.log_softmax(-1)[:, range(len(ending)), ending].sum(-1))
        return totals[0] - totals[1]
