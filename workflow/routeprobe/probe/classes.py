"""The controlled protocol for two classes or more, on one pooling of one file."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from routeprobe.probe.fitting import Controls
from routeprobe.probe.protocols import choose_layers, cross_validated, inner_aurocs
from routeprobe.stats.classes import one_against_rest
from routeprobe.stats.folds import can_nest, group_folds
from routeprobe.stats.logistic.features import Features
from routeprobe.stats.logistic.held_out import Probe


class LayerFit(NamedTuple):
    """One layer's probe."""

    scores: np.ndarray
    """Held out: (labellings, rows)."""
    is_constant: bool
    unconverged: int


class ClassProbe(NamedTuple):
    """A probe at each layer, and at the layers that the training folds chose."""

    by_layer: dict[int, LayerFit]
    scores: np.ndarray
    """Held out, each from the layer that its fold chose: (labellings, rows)."""
    chosen: list[int]
    """The layer that each fold chose."""

    @property
    def is_constant(self) -> bool:
        """Whether all rows have the same state in every layer probed."""
        return all(fit.is_constant for fit in self.by_layer.values())


def class_folds(classes: np.ndarray, groups: np.ndarray, controls: Controls) -> np.ndarray | None:
    """Return each row's fold, (rows,), or None unless every class remains when any two folds are left out."""
    folds = group_folds(classes, groups, controls.folds, controls.seed)
    return folds if all(can_nest(labels, folds) for labels in one_against_rest(classes).T) else None


def fit_classes(
    read: Callable[[int], np.ndarray],
    layers: Sequence[int],
    classes: np.ndarray,
    folds: np.ndarray,
    C: float,
    solver: str,
) -> ClassProbe:
    """Return the probe of the states that `read` gives for a layer, (rows, width). One layer is held at a time.

    All classes share each fold's layer, so that their scores can be compared.
    """
    labels, by_layer, inner = one_against_rest(classes), {}, []
    for layer in layers:
        features, probe = Features.of(read(layer)), Probe(C, True, solver)
        scores = cross_validated(probe, features, labels, folds)
        by_layer[layer] = LayerFit(scores, features.is_constant, probe.unconverged)
        inner.append(inner_aurocs(Probe(C, True), features, labels, folds).mean(axis=0))
    by_labelling = np.stack([fit.scores for fit in by_layer.values()], axis=1)
    picked = [choose_layers(outer, np.stack(inner), folds) for outer in by_labelling]
    return ClassProbe(by_layer, np.stack([own for own, _ in picked]), [layers[place] for place in picked[0][1]])
