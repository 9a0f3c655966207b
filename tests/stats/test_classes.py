"""Probes of several classes against scikit-learn, and means over some of the rows against a plain bootstrap."""

import numpy as np
import pytest
from scipy.stats import ttest_ind
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from routeprobe.probe.classes import class_folds, fit_classes
from routeprobe.probe.fitting import Controls
from routeprobe.stats.bootstrap import Bootstrap
from routeprobe.stats.classes import ClassBootstrap, macro_f1, predicted_classes
from routeprobe.stats.subsets import difference_of_means, mean_among


def reference_scores(X, classes, folds):
    scores = np.empty((len(X), classes.max() + 1))
    for fold in set(folds):
        probe = OneVsRestClassifier(LogisticRegression(C=0.3, solver="newton-cholesky", tol=1e-10))
        fitted = make_pipeline(StandardScaler(), probe).fit(X[folds != fold], classes[folds != fold])
        own = fitted.decision_function(X[folds == fold])
        scores[folds == fold] = own if own.ndim == 2 else np.column_stack([-own, own])
    return scores


def reference_auroc(classes, scores):
    return roc_auc_score(np.eye(scores.shape[1])[classes], scores)


@pytest.mark.parametrize(("count", "width"), [(2, 6), (3, 70)])
def test_the_nested_probe_is_scikit_learns(count, width):
    rng = np.random.default_rng(count)
    classes, groups = rng.integers(count, size=60), np.arange(60) // 2
    states = rng.normal(size=(2, 60, width)) + 0.5 * rng.normal(size=(2, count, width))[:, classes]
    states *= rng.uniform(0.1, 30, width)
    folds = class_folds(classes, groups, Controls(0.3, 3, 0))
    assert (folds[::2] == folds[1::2]).all()

    probe = fit_classes({4: states[0], 7: states[1]}.get, [4, 7], classes, folds, 0.3, "exact")

    outer, expected = [reference_scores(X, classes, folds) for X in states], np.empty((60, count))
    for fold in range(3):
        kept = folds != fold
        inner = [reference_auroc(classes[kept], reference_scores(X[kept], classes[kept], folds[kept])) for X in states]
        assert probe.chosen[fold] == [4, 7][np.argmax(inner)]
        expected[~kept] = outer[np.argmax(inner)][~kept]
    np.testing.assert_allclose(probe.scores.T, expected[:, -len(probe.scores) :], atol=1e-5)
    bootstrap, predicted = ClassBootstrap(classes, groups, 100, 0), expected.argmax(axis=1)
    assert bootstrap.auroc(probe.scores).value == pytest.approx(reference_auroc(classes, expected))
    assert bootstrap.accuracy(probe.scores).value == pytest.approx(np.mean(predicted == classes))
    f1 = f1_score(classes, predicted, average="macro")
    assert macro_f1(classes, predicted_classes(probe.scores)) == pytest.approx(f1)


def test_states_that_only_tell_the_group_give_chance_though_a_group_shares_its_class():
    found = []
    for seed in range(12):
        rng, groups = np.random.default_rng(seed), np.arange(96) // 2
        classes = rng.permutation(np.arange(48) % 4)[groups]
        states = rng.normal(size=(3, 48, 100))[:, groups] + 0.1 * rng.normal(size=(3, 96, 100))
        folds = class_folds(classes, groups, Controls(1.0, 3, seed))
        probe = fit_classes(states.__getitem__, range(3), classes, folds, 1.0, "exact")
        found.append(ClassBootstrap(classes, groups, 200, 0).auroc(probe.scores).of_probe())
    assert np.mean([one.value for one in found]) == pytest.approx(0.5, abs=0.05)
    assert sum(one.interval[0] < 0.5 < one.interval[1] for one in found) >= 11


def test_folds_share_out_every_class_and_need_each_in_three():
    classes = np.repeat(np.arange(4), 10)
    folds = class_folds(classes, np.arange(40), Controls(1.0, 5, 0))
    assert (np.bincount(4 * folds + classes) == 2).all()
    assert class_folds(classes[:32], np.arange(32), Controls(1.0, 5, 0)) is None


def test_a_difference_of_two_subsets_means_has_welchs_interval_where_rows_are_independent():
    rng, groups = np.random.default_rng(0), np.arange(300)
    members = groups < 80
    values = rng.normal(members, 1 + members)
    bootstrap = Bootstrap(np.ones(300, int), groups, 2000, 0)
    first, second = (mean_among(bootstrap, values, own, groups, "rows") for own in (members, ~members))
    assert first.value == pytest.approx(values[:80].mean())
    welch = ttest_ind(values[:80], values[80:], equal_var=False).confidence_interval()
    assert difference_of_means(first, second).interval == pytest.approx(tuple(welch), abs=0.03)
    few = mean_among(bootstrap, values, groups < 3, groups, "rows")
    assert np.isnan(difference_of_means(second, few).interval).all()
