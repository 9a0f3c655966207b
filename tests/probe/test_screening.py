"""Estimating the shuffles' fits first gives the results of fitting them all."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from routeprobe.probe.permutations import best_corrected
from routeprobe.probe.protocols import choose_layers, chosen_scores, cross_validated, inner_aurocs
from routeprobe.stats.auroc import auroc, auroc_range
from routeprobe.stats.folds import shuffled_within_groups
from routeprobe.stats.logistic.features import Features
from routeprobe.stats.logistic.held_out import Probe

ROWS = 48
GROUPS = np.arange(ROWS) // 4
SHUFFLES = shuffled_within_groups(np.arange(ROWS) % 2, GROUPS, 24, seed=0)


def close_layers():
    """A constant layer, then layers that differ little, one of them not at all, and a narrow one."""
    rng = np.random.default_rng(0)
    first = rng.normal(size=(ROWS // 4, 90))[GROUPS] + 0.3 * rng.normal(size=(ROWS, 90))
    layers = (first + np.cumsum(0.02 * rng.normal(size=(4, ROWS, 90)), axis=0)) * np.geomspace(10, 0.3, 90)
    return [Features.of(X) for X in (np.ones((ROWS, 90)), *layers, layers[1], layers[0][:, :5])]


def test_the_range_is_that_of_the_worst_and_the_best_scores():
    rng, y = np.random.default_rng(0), SHUFFLES[:, 0]
    scores, errors = rng.normal(size=(2, ROWS)), rng.uniform(0, 0.3, (2, ROWS))
    expected = [[roc_auc_score(y, row) for row in scores + side * (2 * y - 1) * errors] for side in (-1, 1)]
    np.testing.assert_allclose(auroc_range(y, scores, errors), expected)
    np.testing.assert_array_equal(auroc_range(y, scores, 0 * errors), [auroc(y, scores)] * 2)


@pytest.mark.parametrize("score", [0, 1e9, np.nan])
def test_tied_or_unknown_scores_allow_any_auroc(score):
    assert list(auroc_range(SHUFFLES[:, 0], np.full(ROWS, score), np.zeros(ROWS))) == [0, 1]


@pytest.mark.parametrize("C", [1e-4, 1, 1e3])
def test_the_layers_that_the_folds_choose(C):
    layers, probe, folds = close_layers(), Probe(C, standardize=True), GROUPS % 4
    outer, inner = (
        np.stack([fit(probe, X, SHUFFLES, folds) for X in layers], 1) for fit in (cross_validated, inner_aurocs)
    )
    expected = [choose_layers(*one, folds)[0] for one in zip(outer, inner, strict=True)]
    found = chosen_scores(probe, range(len(layers)), layers.__getitem__, SHUFFLES, folds)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("C", [1e-4, 1, 1e3])
def test_the_papers_best_layer(C):
    layers, few, folds = close_layers(), SHUFFLES[:, :6], np.arange(ROWS)
    signed = np.array([auroc(few.T, cross_validated(Probe(C), X, few, folds)) for X in layers])
    found = best_corrected(Probe(C), range(len(layers)), layers.__getitem__, few, folds, 0)
    np.testing.assert_array_equal(found, np.maximum(signed, 1 - signed).max(axis=0))
