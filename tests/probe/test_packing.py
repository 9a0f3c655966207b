"""A packed Gram matrix gives the probe that the states give."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from routeprobe.probe.grams import _FOR_SCORES
from routeprobe.probe.limits import kept_bytes
from routeprobe.stats.logistic.features import Span, centred
from routeprobe.stats.logistic.held_out import exact_scores
from routeprobe.stats.logistic.packing import first_copies, pack, unpack

ROWS = 60
LABELS, TRAINED = np.arange(ROWS) % 2, np.arange(ROWS) // 2 % 5 > 0


def states(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 200))
    if kind == "near twins":
        X = X[::2].repeat(2, axis=0) + 1e-3 * X
    if kind == "copies":
        X = X[::3].repeat(3, axis=0)
    if kind == "low rank":
        X = X[:, :7] @ rng.normal(size=(7, 200))
    if kind == "a huge column":
        X[:, 0] *= 300
    if kind == "a huge held-out row":
        X[0] *= 100
    return centred(X)


def packed(X):
    return pack(X @ X.T, TRAINED, first_copies(X), _FOR_SCORES)


@pytest.mark.parametrize("C", [1e-3, 1, 100])
@pytest.mark.parametrize("kind", ["plain", "near twins", "copies", "low rank", "a huge column", "a huge held-out row"])
def test_scores_equal_scikit_learns(kind, C):
    X = states(kind)
    model = LogisticRegression(C=C, solver="newton-cholesky", tol=1e-14, max_iter=500).fit(X[TRAINED], LABELS[TRAINED])
    found = exact_scores(Span(unpack(packed(X)), lambda: X), LABELS[:, None], TRAINED, C)[:, 0]
    np.testing.assert_allclose(found, model.decision_function(X), rtol=1e-7, atol=1e-6)


def test_copies_stay_equal_and_take_no_room():
    X = states("copies")
    gram = unpack(packed(X))
    np.testing.assert_array_equal(gram, gram[::3].repeat(3, axis=0))
    assert len(packed(X)) < len(packed(states("plain"))) / 5


def test_a_matrix_takes_under_half_of_its_triangle():
    assert len(packed(states("plain"))) < 8 * ROWS * (ROWS + 1) / 2 / 2


def test_constant_states_stay_zero():
    np.testing.assert_array_equal(unpack(packed(np.zeros((ROWS, 200)))), np.zeros((ROWS, ROWS)))


def test_matrices_are_kept_at_the_papers_size_but_not_for_narrow_states_or_many_claims():
    assert kept_bytes(162, 3584, 16)
    assert not kept_bytes(128, 576, 16)
    assert not kept_bytes(1000, 3584, 16)
