"""Train a probe on one format and test it on each of the others, with whole groups held out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit

from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.core.task import Task
from routeprobe.probe.fitting import Controls, fitting
from routeprobe.probe.grams import KeptGrams
from routeprobe.stats.folds import outer_training_folds
from routeprobe.stats.logistic.features import LARGEST_PACKED_SCORE, Features, Matrix, centred, scalers
from routeprobe.stats.logistic.held_out import exact_scores
from routeprobe.store.keyed import Source, write_arrays


class Transfer(Task):
    """The job that tests each format's probes on every format.

    It writes held-out scores by pooling, (layers, trained on, tested on, claims), or none with too few groups.
    """

    sources: list[Source]
    grams: list[str]
    layers: list[int]
    controls: Controls

    def run(self, target: Path) -> None:
        files, results = [source.open(self.output) for source in self.sources], {}
        paths = [self.output / path for path in self.grams]
        kept = [KeptGrams(path, file, self.controls.C) for path, file in zip(paths, files, strict=True)]

        def scores(pooling: str, layer: int, folds: np.ndarray) -> np.ndarray:
            formats = [one.features(pooling, layer) for one in kept]
            found = transfer_scores(formats, files[0].labels, folds, self.controls.C)
            if np.abs(found).max() <= LARGEST_PACKED_SCORE or all(one.is_empty for one in kept):
                return found
            return transfer_scores([one.states for one in formats], files[0].labels, folds, self.controls.C)

        if (folds := self.controls.split.assign(files[0])) is not None:
            with fitting(files[0]):
                results = {one: np.stack([scores(one, n, folds) for n in self.layers]) for one in PAPER_POOLINGS}
        write_arrays(target, results)


def transfer_scores(formats: Sequence[Matrix], labels: np.ndarray, folds: np.ndarray, C: float) -> np.ndarray:
    """Return one layer's held-out scores: (trained on, tested on, claims).

    Each format is standardised on its own training claims, which takes no labels and removes its offset.
    """
    features, training = list(map(Features.of, formats)), outer_training_folds(folds)
    states = [centred(one.states) for one in features]
    scaling = [scalers(X, training) for X in states]
    fitted = np.array([_fitted(one, labels, training, C) for one in features])
    # At the optimum the weights are C times the rows, each weighted by its residual.
    residuals = C * (labels - expit(fitted)) * training
    weights = np.array(
        [
            (own @ X - own.sum(axis=1, keepdims=True) * means) * inverses
            for own, X, (means, inverses) in zip(residuals, states, scaling, strict=True)
        ]
    )
    scores = np.empty((len(formats), len(formats), len(labels)))
    for fold, trained in enumerate(training):
        intercepts = fitted[:, fold, trained].mean(axis=1, keepdims=True)
        for target, (X, (means, inverses)) in enumerate(zip(states, scaling, strict=True)):
            carried = (weights[:, fold] * inverses[fold]) @ (X[~trained] - means[fold]).T + intercepts
            carried[target] = fitted[target, fold, ~trained]
            scores[:, target, ~trained] = carried
    return scores


def _fitted(states: Features, labels: np.ndarray, training: list[np.ndarray], C: float) -> np.ndarray:
    """Every claim's score under each fold's probe, (folds, claims), which is zero where no feature varies."""
    scores = np.zeros((len(training), len(labels)))
    for own, trained, span in zip(scores, training, states.scaled(training), strict=True):
        if (span.rows if span.gram is None else span.gram).any():
            own[:] = exact_scores(span, labels[:, None], trained, C)[:, 0]
    return scores
