"""The paired change against SciPy and statsmodels."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.regression.linear_model import OLS

from routeprobe.stats.paired_change import PairedChange


def drawn(seed, groups, answers):
    rng = np.random.default_rng(seed)
    names = np.concatenate([np.arange(groups), rng.integers(groups, size=answers - groups)])
    return rng.random(answers) < 0.5, rng.random(answers) < 0.65, names


@pytest.mark.parametrize("seed", range(4))
def test_p_is_that_of_every_choice_of_signs(seed):
    before, after, groups = drawn(seed, 11, 50)
    sums = np.bincount(groups, 1 * after - before)
    exact = stats.permutation_test([sums], np.sum, permutation_type="samples", alternative="greater")
    assert PairedChange(before, after, groups).p == pytest.approx(exact.pvalue)


def test_with_single_answers_p_is_mcnemars():
    before, after, groups = drawn(0, 3000, 3000)
    exact = stats.binomtest(int((after > before).sum()), int((after != before).sum()), alternative="greater")
    assert PairedChange(before, after, groups).p == pytest.approx(exact.pvalue, rel=1e-6, abs=0)


def test_the_interval_is_a_little_wider_than_the_cluster_robust_one():
    before, after, groups = drawn(1, 200, 900)
    fit = OLS(1.0 * after - before, np.ones(900)).fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    (low, high), (own_low, own_high) = fit.conf_int()[0], PairedChange(before, after, groups).interval
    assert own_low + own_high == pytest.approx(low + high)
    assert 1 < (own_high - own_low) / (high - low) < 1.01


def test_no_change_is_no_certainty_and_few_groups_make_no_test():
    same = np.ones(20, bool)
    change = PairedChange(same, same, np.arange(20))
    assert change.p == 1
    assert change.interval[1] > 0.1
    assert np.isnan([PairedChange(~same, same, np.arange(20) % 7).p]).all()


@pytest.mark.parametrize(("fixed", "broken"), [(0.15, 0.05), (0.05, 0.0)])
def test_the_groups_needed_give_the_promised_power_and_not_much_more(fixed, broken):
    moves = np.repeat([1, -1, 0], np.round(100 * np.array([fixed, broken, 1 - fixed - broken])).astype(int))
    needed = PairedChange(moves < 0, moves > 0, np.arange(100)).groups_needed(fixed - broken, 0.0125)
    gains, losses, _ = np.random.default_rng(0).multinomial(needed, [fixed, broken, 1 - fixed - broken], 4000).T
    assert 0.8 <= np.mean(stats.binom.sf(gains - 1, gains + losses, 0.5) <= 0.0125) < 0.95
