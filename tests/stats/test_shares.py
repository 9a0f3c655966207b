"""A share's interval, against SciPy's exact one and by its coverage."""

import numpy as np
import pytest
from scipy.stats import binomtest

from routeprobe.stats.bootstrap import Bootstrap
from routeprobe.stats.shares import Shares


def interval(groups, is_true):
    columns = Shares(np.asarray(groups), 300, 0).columns("x", np.asarray(is_true, bool))
    return columns["x_low"], columns["x_high"]


@pytest.mark.parametrize(("hits", "count"), [(0, 1), (1, 1), (2, 5), (0, 40), (1, 40), (13, 40), (40, 40)])
@pytest.mark.parametrize("copies", [1, 5])
def test_it_is_the_exact_interval_of_the_groups_where_each_groups_answers_agree(hits, count, copies):
    groups = np.repeat(np.arange(count), copies)
    exact = binomtest(hits, count).proportion_ci()
    assert interval(groups, groups < hits) == pytest.approx(tuple(exact), abs=0.015)


@pytest.mark.parametrize("hits", [0, 12])
def test_claims_that_are_all_right_or_all_wrong_get_the_exact_interval_of_their_groups(hits):
    labels = np.tile([0, 1], 24)
    bootstrap = Bootstrap(labels, np.repeat(np.arange(12), 4), 200, 0)
    said = labels if hits else 1 - labels
    for estimate in (bootstrap.accuracy(said), bootstrap.macro_f1(said), bootstrap.auroc(said)):
        columns = estimate.columns("x")
        assert (columns["x_low"], columns["x_high"]) == pytest.approx(tuple(binomtest(hits, 12).proportion_ci()))


def test_it_narrows_where_a_groups_answers_are_independent():
    is_true = np.random.default_rng(0).random(400) < 0.3
    exact = binomtest(int(is_true.sum()), 400).proportion_ci()
    assert interval(np.arange(400) // 10, is_true) == pytest.approx(tuple(exact), abs=0.015)


@pytest.mark.parametrize("share", [0.03, 0.4])
def test_it_covers_the_true_share_with_uneven_groups_that_differ(share):
    rng, covered = np.random.default_rng(1), []
    for _ in range(300):
        groups = np.repeat(np.arange(25), rng.integers(1, 7, 25))
        low, high = interval(groups, rng.random(len(groups)) < rng.beta(2 * share, 2 * (1 - share), 25)[groups])
        covered.append(low <= share <= high)
    assert np.mean(covered) >= 0.93


def test_no_answers_have_no_share():
    assert np.isnan(interval([], [])).all()
