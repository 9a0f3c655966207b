import math
import re

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from routeprobe.core.errors import InputError
from routeprobe.diagnosis import STAGES, Origin, SetMeasurements, diagnosis_row, measure_stages, measurements
from routeprobe.diagnosis.probe import Targets, best_fit
from routeprobe.diagnosis.resampling import Resampler
from routeprobe.diagnosis.row import undiagnosed
from routeprobe.diagnosis.rule import diagnose
from routeprobe.diagnosis.stages import Stage, Stages
from routeprobe.diagnosis.wording import plain_statement
from routeprobe.stats.ridge import PENALTIES

GENERATED = Origin(generated=24)


def planted(reaches=5, sets=24, seed=0, width=12):
    """A model whose first `reaches` stages work. Wording and chart always leave a trace."""
    rng = np.random.default_rng(seed)
    labels, charts = np.tile([1, 0, 0, 1], sets), np.arange(4 * sets) // 2
    wordings = np.arange(4 * sets) // 4 * 2 + np.arange(4 * sets) % 2
    tables = rng.permuted(np.tile([20.0, 45, 70, 95], (sets, 1)), axis=1).repeat(2, axis=0)
    for twin in tables[1::2]:
        pair = rng.choice(4, 2, replace=False)
        twin[pair] = twin[pair[::-1]]

    def states(signal):
        traces = rng.normal(size=(2, 3, 2 * sets, width))
        layers = traces[0][:, charts] + traces[1][:, wordings]
        layers[0] = 1.5
        layers[2, :, : signal.shape[1]] += signal
        return layers.astype(np.float32)

    label = 12.0 * labels[:, None]
    return SetMeasurements(
        labels=labels,
        groups=charts // 2,
        evidence=charts,
        values=tables[charts],
        image_mean=states(tables[charts] * (reaches > 0)),
        text_mean=states(label * (reaches > 1)),
        last=states(label * (reaches > 2)),
        margin=30 + rng.normal(size=4 * sets) + label[:, 0] * (reaches > 3),
        answers=labels if reaches > 4 else np.ones(4 * sets, int),
    )


def row_of(sets):
    return diagnosis_row(sets, GENERATED, folds=5, resamples=500, seed=0)


def scikit_learn_accuracy(layers, own, other, groups, folds):
    """Nested cross-validation, one fit at a time."""
    scaled = [StandardScaler().fit_transform(layer) / math.sqrt(layer.shape[1]) for layer in layers]
    right = np.empty(len(own))
    for fold in set(folds):
        trained = folds[groups] != fold

        def error(choice, trained=trained):
            X, model = scaled[choice[0]], Ridge(alpha=choice[1])
            masks = [(trained & (groups != group), groups == group) for group in set(groups[trained])]
            return sum(np.square(model.fit(X[a], own[a]).predict(X[b]) - own[b]).sum() for a, b in masks)

        layer, penalty = min(((layer, penalty) for layer in range(len(layers)) for penalty in PENALTIES), key=error)
        predicted = Ridge(alpha=penalty).fit(scaled[layer][trained], own[trained]).predict(scaled[layer])
        is_nearer = np.square(predicted - own).sum(axis=1) < np.square(predicted - other).sum(axis=1)
        right[~trained] = is_nearer[~trained]
    return np.bincount(groups, right) / np.bincount(groups)


@pytest.mark.parametrize(("sides", "width"), [([1.0, -1], 5), ([1.0, -1, 1, -1], 50)])
def test_the_probe_equals_scikit_learn_refitted_for_each_exchange(sides, width):
    rng, sides, folds = np.random.default_rng(1), np.array(sides), np.arange(9) % 3
    groups = np.arange(9).repeat(len(sides))
    targets = Targets(sides, rng.normal(size=(9, 2)), rng.normal(size=(9, 2)))
    centres, offsets = targets.centres[groups], np.tile(sides, 9)[:, None] * targets.gaps[groups]
    layers = rng.normal(size=(2, len(groups), width)) + 0.3 * (centres + offsets) @ rng.normal(size=(2, 2, width))
    signs = np.vstack([np.ones(9), rng.choice([-1.0, 1], 9)])
    for sign, accuracy in zip(signs, best_fit(layers, targets, folds, signs).accuracy, strict=True):
        moved = sign[groups, None] * offsets
        expected = scikit_learn_accuracy(layers, centres + moved, centres - moved, groups, folds)
        assert 0 < expected.mean() < 1
        np.testing.assert_array_equal(accuracy, expected)


@pytest.mark.parametrize(
    ("reaches", "expected"),
    list(
        enumerate(
            [
                "not seen",
                "seen but not computed",
                "computed but not routed",
                "routed but not preferred",
                "preferred but not said",
                "used",
            ]
        )
    ),
)
def test_each_planted_fault_is_named(reaches, expected):
    row = row_of(planted(reaches))
    assert row["diagnosis"] == expected
    assert list(row) == list(undiagnosed("why", "advice"))
    for place, stage in enumerate(STAGES):
        assert 0 <= row[f"{stage}_low"] <= row[stage] <= row[f"{stage}_high"] <= 1
        assert (row[stage] > 0.9 and row[f"{stage}_p"] == 0.001) if place < reaches else row[stage] < 0.7
    assert ("linear probe" in row["reason"]) == (reaches < 3)
    for text in (row["reason"], row["next"], plain_statement(row, GENERATED)):
        sentences = re.split(r"(?<=\.) ", text)
        assert all("generated" in one for one in sentences if one is sentences[0] or "%" in one)
    assert row["not_made"] == ""
    assert f"{row['answered']:.0%}" in plain_statement(row, GENERATED)


def test_a_model_that_answers_rightly_uses_the_chart_though_no_probe_finds_it():
    blank = planted(0)
    assert row_of(blank._replace(answers=blank.labels))["diagnosis"] == "used"


@pytest.mark.parametrize(
    ("missing", "why"),
    [({"values": None}, "tables"), ({"image_mean": None}, "is text"), ({"values": np.ones((96, 4))}, "heights")],
)
def test_an_empty_seen_is_neither_blamed_nor_cleared(missing, why):
    row = row_of(planted(1)._replace(**missing))
    assert math.isnan(row["seen"])
    assert why in row["not_made"]
    assert row["diagnosis"] == "inconclusive"
    assert "before it" in row["reason"]
    assert row_of(planted(2)._replace(**missing))["diagnosis"] == "computed but not routed"


@pytest.mark.parametrize(("reaches", "expected"), [(2, "computed but not routed"), (3, "inconclusive"), (5, "used")])
def test_a_missing_margin_is_neither_blamed_nor_cleared(reaches, expected):
    sets = planted(reaches)
    sets.margin[7] = np.nan
    row = row_of(sets)
    assert np.isnan([row["preferred"], row["preferred_p"]]).all()
    assert "finite margin" in row["not_made"]
    assert row["diagnosis"] == expected
    assert ("'preferred' was not tested" in row["reason"]) == (expected == "inconclusive")


def test_unparsed_answers_count_a_half():
    sets = planted()
    row = row_of(sets._replace(answers=np.where(sets.groups < 18, -1, sets.labels)))
    assert (row["unparsed"], row["answered"], row["diagnosis"]) == (0.75, 0.625, "preferred but not said")
    assert "answer words" in row["next"]
    assert "75%" in plain_statement(row, GENERATED)


def test_the_answers_p_value_is_the_sign_test_where_whole_sets_are_right_or_wrong():
    sets = planted()
    sets = sets._replace(answers=np.where(sets.groups < 16, sets.labels, 1 - sets.labels))
    p = measure_stages(sets, seed=0, exchanges=9999).measured["answered"].p
    assert p == pytest.approx(binomtest(16, 24, alternative="greater").pvalue, abs=0.01)


def test_the_margins_cut_off_comes_from_other_sets_and_keeps_its_direction():
    sets = planted()
    shifted = sets._replace(margin=sets.labels + 10.0 * (sets.groups == 3))
    by_set = measure_stages(shifted, seed=0).measured["preferred"].by_set
    assert by_set.tolist() == [1] * 3 + [0.5] + [1] * 20
    backwards = row_of(sets._replace(margin=-1.0 * sets.labels, answers=1 - sets.labels))
    assert (backwards["preferred"], backwards["diagnosis"]) == (0.5, "routed but not preferred")


@pytest.mark.parametrize(("reaches", "without"), [(1, "seen but not computed"), (2, "computed but not routed")])
def test_a_label_that_appears_after_the_reasoning_is_routed(reaches, without):
    sets, after = planted(reaches), planted(3).last
    assert row_of(sets)["diagnosis"] == without
    row = row_of(sets._replace(before_answer=after))
    assert (row["diagnosis"], row["routed_at"]) == ("routed but not preferred", "before_answer")
    assert row["routed_at_prompt"] == row_of(sets)["routed"]
    assert "after the model's own reasoning" in row["reason"]


def test_scale_offsets_and_the_order_of_claims_change_nothing():
    sets = planted(2)
    order = np.random.default_rng(0).permutation(96)
    moved = [part[:, order] * np.float32(2.0**100) if part.ndim == 3 else part[order] for part in sets[:9]]
    assert row_of(SetMeasurements(*moved)) == row_of(sets)


def test_a_trace_too_faint_for_the_model_to_use_is_not_routed_or_preferred():
    sets = planted(4)
    row = row_of(sets._replace(last=1 + 1e-4 * sets.last, margin=1e-4 * sets.margin))
    assert (row["routed"], row["preferred"], row["diagnosis"]) == (0.5, 0.5, "computed but not routed")


def test_a_massive_feature_hides_no_other():
    sets = planted(3)
    sets.last[..., -1] = 1e5 + 1e3 * sets.last[..., -1]
    assert row_of(sets)["routed"] > 0.9


def test_constant_states_are_at_chance():
    flat = np.full((2, 96, 4), 3e4, np.float32)
    row = row_of(planted(0)._replace(last=flat, text_mean=flat, image_mean=flat, margin=np.zeros(96)))
    assert [(row[stage], row[f"{stage}_p"]) for stage in STAGES] == [(0.5, 1)] * 5


def test_too_few_sets_give_no_diagnosis():
    row = row_of(planted(sets=3))
    assert (row["diagnosis"], row["sets"]) == ("inconclusive", 3)
    assert "there are 3" in row["not_made"]
    assert "not made" in plain_statement(row, GENERATED)


def test_sets_that_share_a_chart_or_pass_the_limit_are_left_out(monkeypatch):
    sets = planted()
    row = row_of(sets._replace(evidence=sets.evidence % 24))
    assert row["sets"] == 12
    assert "Of 24 sets, 12 were used" in row["reason"]
    monkeypatch.setattr(measurements, "MAX_SETS", 20)
    assert row_of(sets)["sets"] == 20


@pytest.mark.parametrize(
    "change",
    [
        {"labels": np.tile([1, 1, 0, 0], 24)},
        {"groups": np.arange(96) // 2},
        {"last": np.full((1, 96, 2), np.inf)},
    ],
)
def test_bad_measurements_are_refused(change):
    with pytest.raises(InputError, match="a diagnosis needs"):
        row_of(planted()._replace(**change))


def ladder(accuracies, sets):
    rng, measured = np.random.default_rng(0), {}
    for name, accuracy in zip(STAGES, accuracies, strict=True):
        right = rng.permutation(4 * sets) < round(accuracy * 4 * sets)
        p = binomtest(right.sum(), 4 * sets, alternative="greater").pvalue
        measured[name] = Stage(right.reshape(sets, 4).mean(axis=1), p)
    return Stages(measured, sets, 0.0)


@pytest.mark.parametrize(
    ("accuracies", "sets", "expected"),
    [
        ((1, 1, 0.78, 0.5, 0.5), 40, "computed but not routed"),
        ((1, 1, 0.89, 0.5, 0.5), 200, "routed but not preferred"),
        ((0.74, 0.5, 0.5, 0.5, 0.5), 40, "seen but not computed"),
        ((0.62, 0.5, 0.5, 0.5, 0.5), 200, "not seen"),
        ((0.5, 0.6, 1, 1, 0.5), 40, "preferred but not said"),
        ((0.5, 0.5, 0.5, 0.75, 0.75), 200, "inconclusive"),
        ((0.95, 0.9, 0.85, 0.8, 0.75), 400, "inconclusive"),
        ((1, 1, 1, 1, 0.78), 400, "preferred but not said"),
    ],
)
def test_the_rule(accuracies, sets, expected):
    assert diagnose(ladder(accuracies, sets)).diagnosis == expected


def test_a_drop_that_few_sets_do_not_show_is_named_with_the_number_asked_for():
    accuracies = (0.95, 0.95, 0.95, 0.78, 0.78)
    finding = diagnose(ladder(accuracies, 8))
    assert finding.diagnosis == "inconclusive"
    assert diagnose(ladder(accuracies, finding.sets_needed)).diagnosis == "routed but not preferred"


def test_the_interval_is_clopper_and_pearsons_where_all_sets_are_at_chance_or_right():
    low = Resampler(20, 40_000, seed=0).interval(np.ones(20))[0]
    assert low == pytest.approx(0.5 + 0.5 * binomtest(20, 20).proportion_ci().low, abs=0.003)
