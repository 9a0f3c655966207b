"""Inner products between formats, which carry a probe from one to the others. They do not depend on C."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.core.archives import write_members
from routeprobe.core.task import Task
from routeprobe.probe.fitting import Split, fitting
from routeprobe.probe.limits import is_worth_keeping
from routeprobe.stats.folds import outer_training_folds
from routeprobe.stats.logistic.features import Features, centred, standardized
from routeprobe.store.activations import ClaimsView
from routeprobe.store.keyed import Source


class KeepCrossGrams(Task):
    """The job that stores the product of each pair of `cross_factors`, as `<pooling>/<layer>/<place>`."""

    sources: list[Source]
    layers: list[int]
    split: Split

    def run(self, target: Path) -> None:
        files = [source.open(self.output) for source in self.sources]
        with fitting(files[0]):
            write_members(target, self._products(files))

    def _products(self, files: list[ClaimsView]) -> Iterator[tuple[str, bytes]]:
        folds = self.split.assign(files[0])
        # Each format has a square matrix for each of the others, which is two triangles.
        if folds is None or not is_worth_keeping(len(folds), 2 * (len(files) - 1)):
            return
        for pooling, layer in product(PAPER_POOLINGS, self.layers):
            formats = [Features(partial(file.states, pooling, layer)) for file in files]
            for place, (held_out, trained) in enumerate(cross_factors(formats, folds)):
                yield f"{pooling}/{layer}/{place}", (held_out @ trained).tobytes()


def cross_factors(formats: Sequence[Features], folds: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield by fold and format the other formats' held-out rows, (rows, width), and its own, (width, trained)."""
    training = outer_training_folds(folds)
    versions = [standardized(centred(one.states), training) for one in formats]
    for trained, *scaled in zip(training, *versions, strict=True):
        held_out = np.stack([X[~trained] - trained @ X / trained.sum() for X in scaled])
        for source, X in enumerate(scaled):
            yield np.delete(held_out, source, axis=0).reshape(-1, X.shape[1]), X[trained].T
