import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import svd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from routeprobe import held_out_scores
from routeprobe.probe.protocols import choose_layers, chosen_scores, cross_validated, inner_aurocs
from routeprobe.stats.auroc import auroc
from routeprobe.stats.logistic import quick_solver
from routeprobe.stats.logistic.held_out import Probe


def converged(C):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-14, max_iter=500)


def reference(model, X, y, groups=None):
    with warnings.catch_warnings(action="ignore"):
        splits = LeaveOneOut() if groups is None else LeaveOneGroupOut()
        return cross_val_predict(model, X, y, groups=groups, cv=splits, method="decision_function")


def problem(seed, rows, columns):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(rows) % 2)
    return rng, rng.normal(size=(rows, columns)) + np.outer(y, rng.normal(size=columns)) * 0.3, y


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(12, 40), (20, 19), (20, 20), (40, 3), (24, 1)]),
    C=st.sampled_from([1e-4, 1e-2, 1, 1e2, 1e4]),
    quirks=st.sets(st.sampled_from(["duplicate rows", "constant columns", "huge column", "huge offset", "groups"])),
)
def test_exact_agrees_with_converged_scikit_learn(seed, shape, C, quirks):
    rng, X, y = problem(seed, *shape)
    if "duplicate rows" in quirks:
        X[1:8:2] = X[0:8:2]
    if "constant columns" in quirks:
        X = np.column_stack([X, np.zeros(len(X)), np.full(len(X), 7.0)])
    if "huge column" in quirks:
        X[:, 0] *= 1e3
    groups = np.arange(len(y)) // 2 if "groups" in quirks else None
    # The intercept is free, so an offset changes nothing. scikit-learn is spared it, as it would not converge.
    expected = reference(converged(C), X - X.mean(0), y, groups)
    offset = 1.5e4 * rng.normal(size=X.shape[1]) * ("huge offset" in quirks)
    np.testing.assert_allclose(held_out_scores(X + offset, y, groups, C), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-6, 1e3, 1e6])
def test_huge_norms_equal_a_weaker_penalty(scale):
    _, X, y = problem(0, 24, 60)
    np.testing.assert_allclose(
        held_out_scores(X * scale, y, C=1e2 / scale**2), reference(converged(1e2), X, y), atol=1e-5
    )


@pytest.mark.parametrize("duplicates", [False, True])
def test_huge_norms_with_a_weak_penalty_reach_the_optimum(duplicates):
    """Past where scikit-learn converges, the reference is Newton's method in 50 digits."""
    import mpmath

    _, X, y = problem(1, 8, 12)
    X *= 1e3
    if duplicates:
        X[np.flatnonzero(y == 0)[0]] = X[np.flatnonzero(y == 1)[0]]
    found = held_out_scores(X, y, C=1e4)
    with mpmath.workdps(50):
        rows = mpmath.matrix(np.column_stack([X, np.ones(8)]).tolist())
        for left_out in (0, 7):
            weights, penalty = mpmath.zeros(13, 1), mpmath.diag([mpmath.mpf("1e-4")] * 12 + [0])
            for _ in range(45):
                gradient, hessian = penalty * weights, penalty.copy()
                for row in set(range(8)) - {left_out}:
                    chance = 1 / (1 + mpmath.exp(-(rows[row, :] * weights)[0]))
                    gradient += rows[row, :].T * (chance - int(y[row]))
                    hessian += rows[row, :].T * rows[row, :] * chance * (1 - chance)
                weights -= mpmath.lu_solve(hessian, gradient)
            assert found[left_out] == pytest.approx(float((rows[left_out, :] * weights)[0]), abs=1e-5)


def test_a_steep_spectrum_like_real_activations():
    _, X, y = problem(2, 60, 90)
    left, _, right = svd(X, full_matrices=False)
    X = left * np.geomspace(3e3, 1e-2, 60) @ right
    np.testing.assert_allclose(held_out_scores(X, y), reference(converged(1), X, y), atol=1e-5)


def test_the_scaler_is_fitted_on_each_training_fold():
    rng, X, y = problem(3, 20, 30)
    X *= rng.lognormal(0, 3, 30)
    X[:, 0], X[1:, 1] = 0.1, 0.3
    found = Probe(0.5, standardize=True).held_out(X, y[:, None], np.arange(20))[:, 0]
    np.testing.assert_allclose(found, reference(make_pipeline(StandardScaler(), converged(0.5)), X, y), atol=1e-5)


def test_many_labellings_at_once_equal_each_alone():
    rng, X, y = problem(4, 40, 25)
    labellings, trained = np.column_stack([rng.permutation(y) for _ in range(12)]), np.arange(40) < 30
    expected = [converged(10).fit(X[trained], one[trained]).decision_function(X) for one in labellings.T]
    np.testing.assert_allclose(next(Probe(10).scores(X, labellings, [trained])).T, expected, atol=1e-5)


def test_lbfgs_is_scikit_learn_and_counts_what_did_not_converge(monkeypatch):
    _, X, y = problem(5, 12, 20)
    probe = Probe(1, solver="lbfgs")
    found = probe.held_out(X, y[:, None], np.arange(12))[:, 0]
    np.testing.assert_allclose(found, reference(LogisticRegression(max_iter=1000), X, y), atol=1e-12)
    assert probe.unconverged == 0
    monkeypatch.setattr("routeprobe.stats.logistic.held_out.LBFGS_ITERATIONS", 1)
    probe.held_out(X, y[:, None], np.arange(12))
    assert probe.unconverged == 12


def test_with_no_varying_feature_the_score_is_the_training_odds():
    np.testing.assert_allclose(held_out_scores(np.ones((5, 9)), [1, 1, 1, 0, 0]), np.log([1, 1, 1, 3, 3]), atol=1e-8)


def test_labels_may_be_words():
    _, X, y = problem(6, 10, 4)
    np.testing.assert_array_equal(held_out_scores(X, np.where(y, "Supported", "Refuted")), held_out_scores(X, y))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [1] * 4}, "two classes"),
        ({"y": [1, 0, 0, 0]}, "only one class"),
        ({"groups": "a b a b".split()}, "only one class"),
        ({"y": [1, 0]}, "one y and one group per row"),
        ({"X": np.full((4, 2), np.nan)}, "non-finite"),
        ({"C": 0}, "positive"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        held_out_scores(**{"X": np.eye(4), "y": [1, 0, 1, 0]} | arguments)


@given(st.integers(0, 10**6))
def test_auroc_equals_scikit_learns_with_ties(seed):
    rng, _, y = problem(seed, 15, 1)
    scores = rng.integers(0, 5, (3, 15)) / 7
    np.testing.assert_allclose(auroc(y, scores), [roc_auc_score(y, row) for row in scores])


def twins(seed, pairs=30, width=90, apart=0.05):
    """Like SciTab's states: a steep spectrum, in which a pair's two claims lie close together with opposite labels."""
    rng = np.random.default_rng(seed)
    tables, wording = rng.normal(size=(pairs, width)), rng.normal(size=(2 * pairs, width))
    X = (tables.repeat(2, axis=0) + apart * wording) * np.geomspace(30, 0.3, width)
    return rng, X - X.mean(axis=0), np.arange(2 * pairs) % 2


@pytest.mark.parametrize("C", [1e-3, 1, 30])
@pytest.mark.parametrize("apart", [0, 0.05, 1])
def test_the_quick_solver_leaves_one_out_without_help(C, apart):
    _, X, y = twins(0, apart=apart)
    found = quick_solver.leave_one_out(C * X @ X.T, y[:, None])[:, 0]
    np.testing.assert_allclose(found, reference(converged(C), X, y), rtol=0, atol=1e-6)


@pytest.mark.parametrize("C", [1e-3, 1, 30, 1e3])
@pytest.mark.parametrize("count", [1, 24])
def test_the_quick_solver_fits_labellings_or_says_that_it_did_not(C, count):
    rng, X, y = twins(1)
    labellings, trained = np.column_stack([rng.permutation(y) for _ in range(count)]), np.arange(len(y)) % 5 > 0
    with warnings.catch_warnings(action="ignore"):
        expected = [converged(C).fit(X[trained], one[trained]).decision_function(X) for one in labellings.T]
    found = quick_solver.fit(C * X @ X.T, labellings, trained).T
    is_settled = ~np.isnan(found).any(axis=1)
    assert is_settled.all() if C <= 1 else is_settled.any()
    np.testing.assert_allclose(found[is_settled], np.array(expected)[is_settled], rtol=0, atol=1e-6)


def test_fits_that_the_quick_solver_gives_up_on_are_still_solved(monkeypatch):
    _, X, y = twins(2, pairs=10)
    monkeypatch.setattr(quick_solver, "_NEWTON_STEPS", 1)
    assert np.isnan(quick_solver.leave_one_out(X @ X.T, y[:, None])).all()
    for groups in (None, np.arange(20) // 4):
        expected = reference(converged(1), X, y, groups)
        np.testing.assert_allclose(held_out_scores(X, y, groups), expected, rtol=0, atol=1e-5)


def test_leave_one_out_in_chunks_and_in_any_order_of_folds(monkeypatch):
    rng, X, y = twins(3, pairs=12)
    monkeypatch.setattr(quick_solver, "_CHUNK", 7)
    found = held_out_scores(X, y, rng.permutation(24))
    np.testing.assert_allclose(found, reference(converged(1), X, y), rtol=0, atol=1e-6)


@pytest.mark.parametrize("C", [1, 100])
def test_copies_of_a_row_tie(C):
    _, X, y = twins(4, pairs=40, width=4000, apart=0)
    scores = Probe(C, standardize=True).held_out(X, y[:, None], np.arange(80) // 16)[:, 0]
    assert np.abs(scores).max() < 1e-10
    assert auroc(y, scores) == 0.5


def test_fitting_only_the_chosen_layers_equals_fitting_them_all():
    rng, X, y = twins(5, pairs=15, apart=1)
    layers = [np.ones_like(X), X, twins(6, pairs=15, apart=0)[1], twins(7, pairs=15, apart=1)[1]]
    labellings, folds = np.column_stack([y, *(rng.permutation(y) for _ in range(11))]), np.arange(30) // 6
    probe = Probe(1, standardize=True)
    outer, inner = (
        np.stack([fit(probe, X, labellings, folds) for X in layers], 1) for fit in (cross_validated, inner_aurocs)
    )
    expected, chosen = zip(*(choose_layers(*one, folds) for one in zip(outer, inner, strict=True)), strict=True)
    assert set(np.ravel(chosen)) == {1, 2, 3}
    found = chosen_scores(probe, range(4), layers.__getitem__, labellings, folds)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)
