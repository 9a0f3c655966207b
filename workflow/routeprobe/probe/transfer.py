"""Train a probe on one format and test it on each of the others, with whole groups held out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit

from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.core.task import Task
from routeprobe.probe.cross_grams import cross_factors
from routeprobe.probe.fitting import Controls, fitting
from routeprobe.probe.grams import KeptGrams
from routeprobe.stats.folds import outer_training_folds
from routeprobe.stats.logistic.features import Features, Matrix
from routeprobe.stats.logistic.held_out import exact_scores
from routeprobe.store.keyed import Numbers, Source, write_arrays


class Transfer(Task):
    """The job that tests each format's probes on every format.

    It writes held-out scores by pooling, (layers, trained on, tested on, claims), or none with too few groups.
    """

    sources: list[Source]
    grams: list[str]
    cross_grams: str
    layers: list[int]
    controls: Controls

    def run(self, target: Path) -> None:
        files, results = [source.open(self.output) for source in self.sources], {}
        kept = [KeptGrams(self.output / path, file) for path, file in zip(self.grams, files, strict=True)]
        cross_grams = Numbers(self.output / self.cross_grams)

        def scores(pooling: str, layer: int, folds: np.ndarray) -> np.ndarray:
            places = range(len(files) * (folds.max() + 1)) if cross_grams.names else []
            products = [cross_grams[f"{pooling}/{layer}/{place}"] for place in places]
            formats = [one.features(pooling, layer) for one in kept]
            return transfer_scores(formats, files[0].labels, folds, self.controls.C, products)

        if (folds := self.controls.split.assign(files[0])) is not None:
            with fitting(files[0]):
                results = {one: np.stack([scores(one, n, folds) for n in self.layers]) for one in PAPER_POOLINGS}
        write_arrays(target, results)


def transfer_scores(
    formats: Sequence[Matrix], labels: np.ndarray, folds: np.ndarray, C: float, products: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """Return one layer's held-out scores: (trained on, tested on, claims).

    Each format is standardised on its own training claims, which takes no labels and removes its offset.

    `products` are those of `cross_factors`, where they were kept.
    """
    features, training = list(map(Features.of, formats)), outer_training_folds(folds)
    factors = ((one,) for one in products) if products else cross_factors(features, folds)
    scores = np.zeros((len(formats), len(formats), len(labels)))
    for trained, *spans in zip(training, *(one.scaled(training) for one in features), strict=True):
        for source, span in enumerate(spans):
            own_factors = next(factors)
            if not (span.rows if span.gram is None else span.gram).any():
                continue
            fitted = exact_scores(span, labels[:, None], trained, C)[:, 0]
            # At the optimum the weights are C times the rows, each weighted by its residual.
            carried = C * (labels - expit(fitted))[trained]
            for factor in reversed(own_factors):
                carried = factor.reshape(-1, len(carried)) @ carried
            others = carried.reshape(-1, (~trained).sum()) + fitted[trained].mean()
            scores[source][:, ~trained] = np.insert(others, source, fitted[~trained], axis=0)
    return scores
