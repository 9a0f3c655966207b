from itertools import product

import numpy as np
import pytest
from benchmarks.planted import counterbalanced_sets

from routeprobe.core.errors import InputError
from routeprobe.stats.evidence.swap import swap_test


def sets(count, seed=0, signal=0.0, layers=2, width=12, noise=1.0):
    """Wording plus table plus noise, with any signal in the last layer."""
    claims, rng = counterbalanced_sets(count), np.random.default_rng(seed)
    words, tables = 3 * rng.normal(size=(2, layers, 2 * count, width))
    states = words[:, claims.wordings] + tables[:, claims.tables] + noise * rng.normal(size=(layers, 4 * count, width))
    states[-1] += signal * claims.labels[:, None] / np.sqrt(width)
    return states, claims.labels, claims.groups


def statistic(states, y):
    """From the definition, with whitening done among the features."""
    values = []
    for X in states:
        by_set, signs = X.reshape(-1, 4, X.shape[1]), y.reshape(-1, 4, 1) - 0.5
        contrasts = (signs * by_set).sum(axis=1)
        size, rest = (contrasts**2).mean(axis=0), (by_set - signs * contrasts[:, None]).reshape(X.shape).var(axis=0)
        for U in (contrasts / np.sqrt(size), contrasts / np.sqrt(rest + size / 100)):
            K = U @ np.linalg.solve(U.T @ U + (U**2).sum() / len(U) * np.eye(U.shape[1]), U.T)
            np.fill_diagonal(K, 0)
            values.append(K.sum() / np.linalg.norm(K))
    return max(values)


@pytest.mark.parametrize(("signal", "width"), [(0, 5), (1, 5), (1.5, 30), (6, 30)])
def test_it_equals_swapping_the_tables_in_every_way(signal, width):
    states, y, groups = sets(7, seed=width, signal=signal, width=width)
    found = []
    for swaps in product([[0, 1, 2, 3], [2, 3, 0, 1]], repeat=7):
        found.append(statistic(states[:, np.concatenate(swaps) + 4 * groups], y))
    assert swap_test(states, y, groups) == np.mean(np.array(found) >= found[0] - 1e-9)


def test_drawn_swaps_agree_with_an_enumeration(monkeypatch):
    data = sets(16, signal=0.7)
    drawn = [swap_test(*data, seed=seed) for seed in (0, 0, 1)]
    assert drawn[0] == drawn[1] != drawn[2]
    every = np.array(list(product([1, -1], repeat=16)), np.float32)
    monkeypatch.setattr("routeprobe.stats.evidence.swap.sign_vectors", lambda *_: every)
    assert drawn == pytest.approx([swap_test(*data)] * 3, abs=0.015)


def test_wording_and_tables_alone_give_uniform_p_values():
    p = np.array([swap_test(*sets(10, seed, layers=4)) for seed in range(300)])
    assert np.mean(p <= 0.05) < 0.085
    assert np.mean(p <= 0.5) == pytest.approx(0.5, abs=0.09)


def test_it_finds_a_signal_in_one_feature_and_one_under_loud_directions():
    states, y, groups = sets(24, width=100)
    sparse = states.copy()
    sparse[0, :, 0] += 12 * y
    assert swap_test(sparse, y, groups) < 0.001
    rng = np.random.default_rng(1)
    loud = rng.normal(size=(96, 2)) @ rng.normal(size=(2, 100))
    assert swap_test(sets(24, signal=4, width=100)[0] + loud, y, groups) < 0.001


def test_the_form_of_the_input_does_not_matter():
    states, y, groups = sets(10, signal=0.5, layers=1)
    expected, rng = swap_test(states, y, groups), np.random.default_rng(0)
    assert 0.01 < expected < 0.99
    order = rng.permutation(len(y))
    for same in [
        (states[0].tolist(), y.astype(bool), [f"set {group}" for group in groups]),
        (states, np.where(y, "Supported", "Refuted").astype(object), groups),
        (states[:, order], 1.0 - y[order], groups[order]),
        (states * rng.lognormal(0, 2, 12) + 5, y, groups),
        (np.concatenate([states, np.ones_like(states)]), y, groups),
        (np.dstack([states, np.full_like(states, 0.1)]), y, groups),
        (np.hstack([states, states[:, :2]]), [*y, 1, 1], [*groups, 99, 99]),
    ]:
        assert swap_test(*same) == expected


def test_rounding_is_no_signal_even_where_it_follows_the_label():
    additive, y, groups = sets(20, width=64, noise=0)
    constant = np.tile(np.random.default_rng(0).normal(size=64), (80, 1)).astype(np.float32)
    nudged = np.where(y[:, None], np.nextafter(constant, np.float32(9)), constant)
    for states in (np.zeros((80, 3)), constant, nudged, constant + 1e-7 * y[:, None], additive.astype(np.float32)):
        assert swap_test(states, y, groups) == 1
    assert swap_test((constant + 1e-3 * y[:, None]).astype(np.float32), y, groups) < 0.001


STATES, Y, GROUPS = sets(3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"states": STATES[0, 0]}, "claims, width"),
        ({"states": STATES[:, :, :0]}, "claims, width"),
        ({"states": [[1, 2], [3]]}, "differ in length"),
        ({"states": STATES.astype(str)}, "real numbers"),
        ({"states": STATES * np.nan}, "non-finite"),
        ({"y": Y[1:]}, "each of the 12 claims"),
        ({"y": Y + 1}, "got 1, 2"),
        ({"y": Y * 0}, "both of 0 and 1"),
        ({"y": np.where(Y, "yes", "no")}, "got 'no', 'yes'"),
        ({"groups": None}, "groups should have one value"),
        ({"groups": [None, *GROUPS[1:]]}, "missing value"),
        ({"groups": np.arange(12)}, "no group holds both labels"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        swap_test(**{"states": STATES, "y": Y, "groups": GROUPS} | change)
