"""The parts of a repair's search and report that need no model."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from routeprobe.analyses.repair.agreement import agreement
from routeprobe.repair.choice import all_candidates, best_by_method, held_out_claims
from routeprobe.repair.landmarks import Landmarks, Places
from routeprobe.repair.method import Training
from routeprobe.repair.methods import methods
from routeprobe.repair.methods.back_patching import BackPatching
from routeprobe.repair.methods.threshold import Threshold
from routeprobe.repair.probe import fit_probe
from routeprobe.stats.ridge import PENALTIES

LABELS, GROUPS = np.array([1, 0, 1, 1] * 8), np.repeat(np.arange(8), 4)


def states(seed, signal=1.0):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(32, 50)) + signal * LABELS[:, None]) * rng.uniform(0.5, 9, 50) + 3


def test_the_probe_equals_scikit_learn():
    given, targets = states(0), 2.0 * LABELS - 1
    fit, scaled = fit_probe(1, given, LABELS, GROUPS), given / given.std(axis=0) / 50**0.5
    left_out = {
        p: cross_val_predict(Ridge(p), scaled, targets, groups=GROUPS, cv=LeaveOneGroupOut()) for p in PENALTIES
    }
    penalty = min(PENALTIES, key=lambda p: np.square(left_out[p] - targets).sum())
    size = np.sqrt(np.square(left_out[penalty]).mean())
    np.testing.assert_allclose(fit.left_out, left_out[penalty] / size, atol=1e-6)
    np.testing.assert_allclose(
        fit.probe.score(given), Ridge(penalty).fit(scaled, targets).predict(scaled) / size, atol=1e-4
    )
    np.testing.assert_allclose(fit.probe.score(given + fit.pattern) - fit.probe.score(given), 1, atol=1e-4)


@pytest.mark.parametrize(
    ("given", "labels", "groups"),
    [(np.ones((32, 5)), LABELS, GROUPS), (states(0), 0 * LABELS, GROUPS), (states(0), LABELS, 0 * GROUPS)],
    ids=["constant", "one label", "one group"],
)
def test_a_probe_with_nothing_to_learn_from_steers_nothing(given, labels, groups):
    fit = fit_probe(0, given, labels, groups)
    assert not fit.probe.score(given).any()
    assert not fit.left_out.any()


@pytest.fixture(scope="module")
def training():
    return Training(LABELS, [fit_probe(layer, states(layer), LABELS, GROUPS) for layer in range(17)], np.ones(50), True)


def test_the_cut_off_is_the_best_and_stays_at_zero_where_it_can(training):
    margins = np.random.default_rng(0).normal(5 + LABELS).round(1)
    best = max(((margins > cut) == LABELS).sum() for cut in np.arange(0.005, 10, 0.01))
    assert ((margins > Threshold.choose(training, margins, None)[0].cut) == LABELS).sum() == best
    assert Threshold.choose(training, 10.0 * LABELS - 1, None)[0].cut == 0


def test_accuracy_decides_and_then_the_auroc(training):
    tried, patches = all_candidates(training), BackPatching.candidates(training)
    first, biased = [one.method for one in tried].index("back_patching"), np.full((len(tried), 32), 9.0)
    biased[first : first + 2] += [-LABELS, LABELS]
    assert best_by_method(training, np.ones(32), biased)[2] == patches[1]
    biased[first + 2] = LABELS - 0.5
    assert best_by_method(training, np.ones(32), biased)[0] == patches[2]


def test_half_of_the_groups_are_held_out_whole():
    held_out = held_out_claims(list("aabbbcdddde"), seed=0)
    groups = np.array(list("aabbbcdddde"))
    assert len(set(groups[held_out])) == 2
    assert set(groups[held_out]).isdisjoint(groups[~held_out])
    with pytest.raises(ValueError, match="two or more groups"):
        held_out_claims(["a", "a"], seed=0)


def test_controls_have_the_same_strength_elsewhere(training):
    for repair in all_candidates(training):
        controls = repair.controls(training, np.random.default_rng(0))
        assert controls
        for control in controls:
            if repair.method == "steering":
                lengths = [one.strength * np.linalg.norm(one.direction) for one in (control, repair)]
                assert lengths[0] == pytest.approx(lengths[1])
                assert abs(np.corrcoef(control.direction, repair.direction + np.arange(50) * 1e-6)[0, 1]) < 0.6
            elif repair.method == "back_patching":
                assert control.source - repair.source == control.target - repair.target != 0
            else:
                assert (control.route, control.strength) == (repair.route, repair.strength)
                assert control.first_layer - repair.first_layer == control.last_layer - repair.last_layer != 0


def test_landmarks_that_misplace_a_span_are_not_trusted():
    """The table holds the very tokens that follow it."""
    after = tuple(range(10, 18))
    ids = (1, 2, *after, 3, *after, 4, 5, 6)
    landmarks = Landmarks.learn([(ids, Places(len(ids), [], range(19, 20), range(1, 11)))], 99, has_text=True)
    assert not landmarks.finds_spans
    assert landmarks.locate((*ids, 7)) == Places(len(ids), [], range(0), range(0))


@pytest.mark.parametrize(
    ("diagnosis", "working", "changes", "expected"),
    [
        ("not seen", ["readout"], {}, "The repairs agree"),
        ("not seen", ["threshold"], {}, "do not agree"),
        ("not seen", [], {"groups": 7}, "can't be judged"),
        ("computed but not routed", ["attention_boost", "steering"], {}, "The repairs agree"),
        ("computed but not routed", ["steering"], {}, "do not agree"),
        ("computed but not routed", [], {}, "do not confirm"),
        ("routed but not preferred", ["steering"], {}, "by writing the probe's own answer"),
        ("routed but not preferred", ["steering"], {"settings": "amplify x2"}, "by amplifying"),
        ("preferred but not said", [], {"accuracy_before": 0.95}, "forcing the answer is enough"),
        ("not seen", [], {"p_mismatched": np.nan}, "can't be judged. The claims all have the same"),
        ("seen but not computed", [], {"p": np.nan}, "can't test the diagnosis"),
        (None, [], {}, "These charts have no diagnosis"),
        ("inconclusive", ["threshold"], {}, "no diagnosis to test the repairs against; threshold lifts"),
    ],
)
def test_the_sentence(diagnosis, working, changes, expected):
    shared = {"groups": 20, "accuracy_before": 0.5, "accuracy_after": 0.9, "settings": "write x2"}
    shared |= {"p": 0.5, "p_mismatched": 0.5} | changes
    assert expected in agreement(diagnosis, [shared | {"method": name, "works": name in working} for name in methods()])
