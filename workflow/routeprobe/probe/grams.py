"""The Gram matrices of one activation file. They do not depend on C, so they are made once and kept."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import product
from pathlib import Path

import numpy as np

from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.core.archives import write_members
from routeprobe.core.task import Task
from routeprobe.probe.fitting import Split, distinct_poolings, fitting
from routeprobe.probe.limits import kept_bytes
from routeprobe.stats.folds import inner_training_folds, outer_training_folds
from routeprobe.stats.logistic.features import Features, Span
from routeprobe.stats.logistic.packing import first_copies, pack, unpack
from routeprobe.store.activations import ClaimsView
from routeprobe.store.keyed import Members, Source

_UNSCALED = "unscaled"
# How finely a matrix is kept, as `pack` takes it. The inner folds' scores are only ranked, to choose a layer.
_FOR_SCORES, _FOR_RANKS = 1e-8, 5e-7
# A claim that can't be fitted weighs as much as C, and so does the rounding of its row.
_LARGEST_C = 10


class KeepGrams(Task):
    """The job that stores one file's Gram matrices, packed.

    They are named `<pooling>/<layer>/unscaled` and `<pooling>/<layer>/<training rows>`, since each training fold of the
    controlled protocol has its own scaler.
    """

    source: Source
    layers: list[int]
    split: Split | None

    def run(self, target: Path) -> None:
        claims = self.source.open(self.output)
        with fitting(claims):
            write_members(target, self._members(claims))

    def _members(self, claims: ClaimsView) -> Iterator[tuple[str, bytes]]:
        folds, poolings = self.split.assign(claims) if self.split else None, distinct_poolings(claims)
        outer, inner = ([], []) if folds is None else (outer_training_folds(folds), inner_training_folds(folds))
        width = claims.states(poolings[0], self.layers[0]).shape[1]
        if not kept_bytes(len(claims.labels), width, 1 + len(outer) + len(inner)):
            return
        for pooling, layer in product(poolings, self.layers):
            features = Features(partial(claims.states, pooling, layer))
            copies, every_row = first_copies(features.states), np.ones(len(claims.labels), bool)
            wanted = [(_UNSCALED, every_row, _FOR_SCORES), *((_name(one), one, _FOR_SCORES) for one in outer)]
            # The inner folds are most of the bytes. They are kept where shuffles read them too, or copies shrink them.
            if pooling in PAPER_POOLINGS or len(set(copies)) <= len(copies) / 2:
                wanted += [(_name(one), one, _FOR_RANKS) for one in inner]
            spans = [features.unscaled(), *features.scaled([trained for _, trained, _ in wanted[1:]])]
            for (name, trained, share), span in zip(wanted, spans, strict=True):
                if span.gram is not None:
                    yield f"{pooling}/{layer}/{name}", pack(span.gram, trained, copies, share)


class KeptGrams:
    """The Gram matrices that `KeepGrams` stored, for probes with this C."""

    def __init__(self, path: Path, claims: ClaimsView, C: float) -> None:
        self._members, self._claims = Members(path), claims
        self.is_empty = not self._members.names or C > _LARGEST_C

    def features(self, pooling: str, layer: int) -> Features:
        """Return one layer's features, which go back to the states for whatever was not kept."""
        read = partial(self._claims.states, pooling, layer)
        return _KeptFeatures(read, lambda name: self._gram(f"{pooling}/{layer}/{name}"))

    def _gram(self, name: str) -> np.ndarray | None:
        return unpack(self._members[name]) if name in self._members.names and not self.is_empty else None


class _KeptFeatures(Features):
    def __init__(self, read: Callable[[], np.ndarray], kept: Callable[[str], np.ndarray | None]) -> None:
        super().__init__(read)
        self._kept = kept

    @cached_property
    def _unscaled_gram(self) -> np.ndarray | None:
        return self._kept(_UNSCALED)

    @property
    def is_constant(self) -> bool:
        return super().is_constant if self._unscaled_gram is None else not self._unscaled_gram.trace()

    def unscaled(self) -> Span:
        from_states = super().unscaled
        if self._unscaled_gram is None:
            return from_states()
        return Span(self._unscaled_gram, lambda: from_states().rows, is_packed=True)

    def scaled(self, training_folds: Sequence[np.ndarray]) -> Iterator[Span]:
        for place, trained in enumerate(training_folds):
            if (gram := self._kept(_name(trained))) is None:
                yield from super().scaled(training_folds[place:])
                return
            yield Span(gram, partial(self._scaled_rows, trained), is_packed=True)

    def _scaled_rows(self, trained: np.ndarray) -> np.ndarray:
        return next(super().scaled([trained])).rows


def _name(trained: np.ndarray) -> str:
    return np.packbits(trained).tobytes().hex()
