"""The Gram matrices of one activation file. They do not depend on C, so they are made once and kept."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path

import numpy as np

from routeprobe.core.archives import write_members
from routeprobe.core.task import Task
from routeprobe.probe.fitting import Split, distinct_poolings, fitting
from routeprobe.probe.limits import is_worth_keeping
from routeprobe.stats.folds import inner_training_folds, outer_training_folds
from routeprobe.stats.logistic.features import Features, Span
from routeprobe.store.activations import ClaimsView
from routeprobe.store.keyed import Numbers, Source

_UNSCALED = "unscaled"


class KeepGrams(Task):
    """The job that stores one file's Gram matrices, as lower triangles.

    They are named `<pooling>/<layer>/unscaled` and `<pooling>/<layer>/<training rows>`, since each training fold of the
    controlled protocol has its own scaler.
    """

    source: Source
    layers: list[int]
    split: Split | None

    def run(self, target: Path) -> None:
        claims = self.source.open(self.output)
        with fitting(claims):
            write_members(target, self._triangles(claims))

    def _triangles(self, claims: ClaimsView) -> Iterator[tuple[str, bytes]]:
        folds = self.split.assign(claims) if self.split else None
        training = [] if folds is None else [*outer_training_folds(folds), *inner_training_folds(folds)]
        if not is_worth_keeping(len(claims.labels), 1 + len(training)):
            return
        names, lower = [_UNSCALED, *map(_name, training)], np.tri(len(claims.labels), dtype=bool)
        for pooling, layer in product(distinct_poolings(claims), self.layers):
            features = Features(partial(claims.states, pooling, layer))
            for name, span in zip(names, [features.unscaled(), *features.scaled(training)], strict=True):
                if span.gram is not None:
                    yield f"{pooling}/{layer}/{name}", span.gram[lower].tobytes()


class KeptGrams:
    """The Gram matrices that `KeepGrams` stored."""

    def __init__(self, path: Path, claims: ClaimsView) -> None:
        self._triangles, self._claims = Numbers(path), claims

    def features(self, pooling: str, layer: int) -> Features:
        """Return one layer's features, which go back to the states for whatever was not kept."""
        read = partial(self._claims.states, pooling, layer)
        return _KeptFeatures(read, lambda name: self._gram(f"{pooling}/{layer}/{name}"))

    def _gram(self, name: str) -> np.ndarray | None:
        if name not in self._triangles.names:
            return None
        return self._triangles[name].take(_places_in_triangle(len(self._claims.labels)))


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
        return from_states() if self._unscaled_gram is None else Span(self._unscaled_gram, lambda: from_states().rows)

    def scaled(self, training_folds: Sequence[np.ndarray]) -> Iterator[Span]:
        for place, trained in enumerate(training_folds):
            if (gram := self._kept(_name(trained))) is None:
                yield from super().scaled(training_folds[place:])
                return
            yield Span(gram, partial(self._scaled_rows, trained))

    def _scaled_rows(self, trained: np.ndarray) -> np.ndarray:
        return next(super().scaled([trained])).rows


def _name(trained: np.ndarray) -> str:
    return np.packbits(trained).tobytes().hex()


@cache
def _places_in_triangle(size: int) -> np.ndarray:
    places = np.zeros((size, size), np.intp)
    places[np.tri(size, dtype=bool)] = np.arange(size * (size + 1) // 2)
    return np.maximum(places, places.T)
