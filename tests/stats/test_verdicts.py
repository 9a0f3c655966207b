import io
from itertools import product

import numpy as np
import pytest
from benchmarks.calibration import DESIGNS, coverage, verdict_counts
from benchmarks.planted import Plant, claims_on_tables, counterbalanced_sets
from sklearn.linear_model import Ridge

from routeprobe.stats.bootstrap import Estimate
from routeprobe.stats.evidence.contrasts import Contrasts
from routeprobe.stats.evidence.equivalence import effect
from routeprobe.stats.evidence.pooled_probe import held_out_readings, pooled_statistics
from routeprobe.stats.evidence.tests import evidence_test
from routeprobe.stats.evidence.verdicts import COLUMNS, INCONCLUSIVE, NO_SIGNAL, NOT_ROUTED, ROUTED, Evidence, decide
from routeprobe.stats.sign_flips import sign_vectors

SETS, TWINS = counterbalanced_sets(12), claims_on_tables([2] * 24)


@pytest.fixture(autouse=True)
def _no_forced_collection(monkeypatch):
    # statsmodels collects garbage in every Holm correction, which is slow once torch is loaded.
    monkeypatch.setattr("gc.collect", lambda: 0)


def gain(value, groups=50):
    return Estimate(value, np.random.default_rng(int(100 * abs(value))).normal(value, 0.04, 4000), groups, 1, (-1, 1))


def cell(mean_p, last_p, equivalence_p, last_gain=0.0, **more):
    test = {"mean_p": mean_p, "last_p": last_p, "equivalence_p": equivalence_p, "groups": 50, "smallest_p": 1e-4}
    test |= {"is_swap": True, "is_counterbalanced": True, "mean_could_be_wording": False}
    test |= {"last_could_be_wording": False} | more
    return Evidence(gain(0.3), gain(last_gain), {name: np.array(value) for name, value in test.items()})


def planted(claims, seed, mean=0.0, last=0.0, wording=0.0, amplified=1.0, wrong_noise=1.0):
    """Three layers, of which the first is constant and the last holds the signal."""
    rng, y = np.random.default_rng(seed), claims.labels[:, None]
    true, mismatched = {}, {}
    for pooling, signal in (("mean", mean), ("last", last)):
        own, other = rng.normal(size=(2, 3, len(y), 32))
        other *= wrong_noise
        own[2, :, :4] += signal / 2 * y
        own[:, :, -4:] += amplified * wording / 2 * y
        other[:, :, -4:] += wording / 2 * y
        own[0] = other[0] = 0.1
        true[pooling], mismatched[pooling] = own, other
    return true, mismatched


def row_of(claims, true, mismatched):
    test, stored = evidence_test(true, mismatched, *claims[:2], claims.is_counterbalanced, 0), io.BytesIO()
    np.savez(stored, allow_pickle=False, **test)
    stored.seek(0)
    groups = len(set(claims.groups))
    return decide([Evidence(gain(0.3, groups), gain(0, groups), dict(np.load(stored)))])[0]


@pytest.mark.parametrize(
    ("evidence", "verdict", "words"),
    [
        (cell(0.03, 0.5, 0.001), NO_SIGNAL, "could have been missed"),
        (cell(0.001, 0.001, 0.5), ROUTED, "counterbalanced, so"),
        (cell(0.5, 0.001, 0.9), ROUTED, "last token carries"),
        (cell(0.001, 0.001, 0.001), ROUTED, "in part"),
        (cell(0.001, 0.5, 0.01), NOT_ROUTED, "equivalence test"),
        (cell(0.001, 0.99, 0.06), INCONCLUSIVE, "neither found nor shown"),
        (cell(0.001, 0.5, 0.01, last_gain=0.2), INCONCLUSIVE, "probes gain there"),
        (cell(0.001, 0.5, 0.01)._replace(last_gain=Estimate.missing("Why.")), INCONCLUSIVE, "has no interval"),
        (cell(np.nan, 0.5, 0.01), INCONCLUSIVE, "no p-value"),
        (cell(0.001, 0.001, 0.5, left_out=2), ROUTED, "left out of the test: 2"),
        (cell(0.001, 0.5, 0.01, mean_could_be_wording=True), INCONCLUSIVE, "mean pool gains, but"),
        (cell(0.001, 0.001, 0.01, last_could_be_wording=True), INCONCLUSIVE, "last token gains, but"),
        (cell(0.001, 0.001, 0.5, is_swap=False, is_counterbalanced=False), ROUTED, "wording more sharply"),
    ],
)
def test_the_rule(evidence, verdict, words):
    row = decide([evidence])[0]
    assert (row["verdict"], list(row)) == (verdict, COLUMNS)
    assert words in row["reason"]


def test_the_gains_are_the_estimates_given():
    evidence = cell(0.001, 0.5, 0.01)
    row = decide([evidence])[0]
    assert (row["mean_gain"], row["last_gain"], row["gap"]) == (0.3, 0, 0.3)
    assert (row["mean_gain_low"], row["mean_gain_high"]) == evidence.mean_gain.interval
    # With a standard error of 0.04: (t at 0.975 + t at 0.8) standard errors.
    assert row["detectable_gain"] == pytest.approx(0.04 * (2.01 + 0.85), rel=0.05)


def test_holm_runs_over_the_cells_that_were_tested():
    first, untested, second = decide([cell(0.001, 0.4, 0.03), "No states.", cell(0.01, 0.02, 0.5)])
    adjusted = [row[f"{name}_p_holm"] for row in (first, second) for name in ("mean_gain", "last_gain", "gap")]
    assert adjusted == pytest.approx([0.004, 0.4, 0.06, 0.03, 0.04, 0.5])
    assert [first["verdict"], second["verdict"]] == [INCONCLUSIVE, ROUTED]
    assert (untested["verdict"], untested["reason"]) == (INCONCLUSIVE, "No states.")
    assert decide([]) == []


def test_a_test_that_could_not_have_passed_does_not_say_no_signal():
    eight_sets = cell(1 / 128, 1 / 128, 0.5, smallest_p=1 / 128)
    assert decide([eight_sets] * 3)[0]["verdict"] == ROUTED
    row = decide([eight_sets] * 4)[0]
    assert (row["verdict"], row["not_made"]) == (INCONCLUSIVE, row["reason"])
    assert np.isnan(row["last_gain_p_holm"])


@pytest.mark.parametrize(
    ("claims", "plant", "verdict"),
    [
        (SETS, {}, NO_SIGNAL),
        (SETS, {"mean": 6, "last": 3}, ROUTED),
        (SETS, {"mean": 6}, NOT_ROUTED),
        (TWINS, {"wording": 3}, NO_SIGNAL),
        (TWINS, {"wrong_noise": 2}, NO_SIGNAL),
        (TWINS, {"wording": 4, "amplified": 0.5}, NO_SIGNAL),
        (TWINS, {"wording": 4, "amplified": 2}, INCONCLUSIVE),
        (TWINS, {"mean": 8, "last": 4, "wording": 3}, ROUTED),
        (TWINS, {"mean": 8, "wording": 3}, NOT_ROUTED),
    ],
)
def test_planted_states_reach_their_verdicts(claims, plant, verdict):
    found = [row_of(claims, *planted(claims, seed, **plant))["verdict"] for seed in range(6)]
    assert found.count(verdict) >= 5, found


def test_half_the_signal_is_seldom_shown_to_be_under_half():
    for claims in (SETS, TWINS):
        tests = [
            evidence_test(*planted(claims, seed, mean=5, last=2.5), *claims[:2], claims.is_counterbalanced, 0)
            for seed in range(80)
        ]
        assert np.mean([test["equivalence_p"] < 0.05 for test in tests]) <= 0.1


def test_sets_whose_labels_show_under_wrong_evidence_are_tested_against_it():
    row = row_of(SETS, *planted(SETS, 0, wording=5))
    assert row["verdict"] == NO_SIGNAL
    assert "gives their labels away" in row["reason"]


def test_a_model_that_ignores_its_evidence_gains_nothing_from_rounding():
    _, mismatched = planted(TWINS, 0, wording=5)
    row = row_of(TWINS, {name: states * (1 + 1e-7) for name, states in mismatched.items()}, mismatched)
    assert (row["mean_gain_p"], row["last_gain_p"]) == (1, 1)


@pytest.mark.parametrize("claims", [SETS, TWINS])
def test_states_with_no_noise(claims):
    constant = np.ones((2, len(claims.labels), 4))
    blank = {"mean": constant, "last": constant}
    assert row_of(claims, blank, blank)["verdict"] == NO_SIGNAL
    assert row_of(claims, blank | {"mean": constant + claims.labels[:, None]}, blank)["verdict"] == NOT_ROUTED


@pytest.mark.parametrize(
    ("claims", "words"),
    [(counterbalanced_sets(7), "Too few groups for a test: 7"), (claims_on_tables([1] * 40), "both labels: 0")],
)
def test_too_few_groups(claims, words):
    row = row_of(claims, *planted(claims, 0, mean=8, last=8))
    assert (row["verdict"], row["mean_gain"]) == (INCONCLUSIVE, 0.3)
    assert words in row["reason"]


def layer(values):
    return Contrasts(values, np.ones(values.shape[1]), np.zeros(values.shape[1]))


def test_the_pooled_probe_equals_refitting_without_each_group():
    trained, read = np.random.default_rng(0).normal(0.3, size=(2, 9, 20))
    probe = Ridge((trained**2).sum() / 9, fit_intercept=False)
    expected = [probe.fit(np.delete(trained, n, 0), np.ones(8)).predict(read[[n]])[0] for n in range(9)]
    np.testing.assert_allclose(held_out_readings(trained, read), expected)


def test_flipping_a_sign_equals_exchanging_that_groups_evidence_and_refitting():
    true, wrong = np.random.default_rng(0).normal(0.3, size=(2, 5, 8))
    signs = sign_vectors(5, 0)
    assert set(map(tuple, signs)) == set(product([1, -1], repeat=5))
    flipped = np.transpose(list(pooled_statistics(layer(true), layer(wrong), signs)))
    for kept, expected in zip(signs[:, :, None] > 0, flipped, strict=True):
        exchanged = layer(np.where(kept, true, wrong)), layer(np.where(kept, wrong, true))
        np.testing.assert_allclose(np.ravel(list(pooled_statistics(*exchanged, signs[:1]))), expected, atol=1e-5)


@pytest.mark.parametrize("shift", [0, 0.5])
def test_an_effect_and_its_variance_match_repeated_sampling(shift):
    layers = map(layer, np.random.default_rng(0).normal(shift, size=(600, 20, 30)))
    squared, variance = np.transpose([effect(one, one) for one in layers])
    assert squared.mean() == pytest.approx(shift**2, abs=0.006)
    assert 0.85 < variance.mean() / squared.var() < 1.6, "it may err only on the safe side"


@pytest.mark.parametrize(("generator", "times"), [("skewed", 1.25), ("network", 3)])
def test_amplified_wording_is_not_called_encoded(generator, times):
    """The first hides under a few loud directions, and the second bends as it grows."""
    counts = verdict_counts(generator, DESIGNS["48 tables"], Plant(amplification=times), range(12))
    assert counts[ROUTED] + counts[NOT_ROUTED] <= 1


def test_a_quick_calibration():
    sets = DESIGNS["12 sets"]
    assert verdict_counts("network", sets, Plant(amplification=1.5), range(12))[NO_SIGNAL] >= 10
    assert verdict_counts("skewed", sets, Plant(8, 8), range(4))[ROUTED] == 4
    found = coverage("network", sets, range(6))
    assert min(found[name] for name in ("gain, none", "gain, signal", "fixed layer, none")) >= 4 / 6
