"""What is claimed from margins that are made up: gaps, floors, agreement with the probes and shared heads."""

from types import SimpleNamespace

import numpy as np
import pytest

from routeprobe.analyses.causal.heads.shared import verdict
from routeprobe.analyses.causal.on_sets import Gap
from routeprobe.analyses.causal.trace_wording import beside_probes
from routeprobe.config.settings import Settings
from routeprobe.stats.alignment import alignment


def gap_of(size, noise=0.1, floor=0.0, sets=16):
    labels, rng = np.tile([1, 0, 0, 1], sets), np.random.default_rng(0)
    own = size / 2 * (2 * labels - 1) + noise * rng.normal(size=len(labels))
    read = {"margin": own, "margin_twin": own[np.arange(len(own)) ^ 1]}.get
    claims = SimpleNamespace(labels=labels, signs=2 * labels - 1, groups=np.arange(len(own)) // 4, read=read)
    return Gap(SimpleNamespace(settings=Settings()), claims, floor)


@pytest.mark.parametrize(
    ("gap", "why"),
    [
        (gap_of(0), "not shown to be above zero"),
        (gap_of(-3), "not shown to be above zero"),
        (gap_of(0, noise=0), "not shown to be above zero"),
        (gap_of(0.1, noise=0.01, floor=0.2), "beneath the floor"),
        (gap_of(3, sets=7), "needs 8 sets"),
    ],
)
def test_without_a_gap_there_is_no_effect(gap, why):
    row = gap.effect(-gap.own)
    assert np.isnan([row["effect"], row["effect_low"], row["effect_high"]]).all()
    assert why in row["not_made"]


def test_a_change_beneath_the_floor_is_marked():
    gap = gap_of(2, floor=0.2)
    large, small = gap.effect(-gap.own), gap.effect(-gap.own / 10)
    assert (large["effect"], small["effect"]) == pytest.approx((0.5, 0.05))
    assert (large["above_floor"], small["above_floor"]) == (True, False)


@pytest.mark.parametrize(
    ("name", "lows", "gap", "said"),
    [
        ("used", (0.9, 0.9, 0.9), gap_of(3), "agrees"),
        ("used", (np.nan, 0.9, 0.9), gap_of(3), "agrees"),
        ("used", (0.4, 0.9, 0.9), gap_of(3), "disagree. The probes don't find the values in the image tokens,"),
        ("used", (0.9, 0.9, 0.9), gap_of(0), "disagree. The diagnosis is 'used', yet the trace shows no gap"),
        ("computed but not routed", (0.9, 0.9, 0.4), gap_of(0), "agrees"),
        (
            "computed but not routed",
            (0.9, 0.9, 0.4),
            gap_of(3),
            "disagree. The probes don't find the label at the last",
        ),
        ("computed but not routed", (0.9, 0.9, 0.6), gap_of(0.06), "neither confirms nor contradicts"),
        ("routed but not preferred", (0.9, 0.9, 0.9), gap_of(3), "disagree. The diagnosis is 'routed but not"),
        ("inconclusive", (0.9, 0.9, 0.9), gap_of(0), "disagree. The probes find the label at the last token"),
    ],
)
def test_the_report_says_where_probes_and_trace_disagree(name, lows, gap, said):
    diagnosed = {"diagnosis": name} | dict(zip(("seen_low", "computed_low", "routed_low"), lows, strict=True))
    assert said in beside_probes(diagnosed, gap)


@pytest.mark.parametrize(
    ("cosine", "expected"),
    [(1, "mostly the same heads"), (0.5, "at least partly different heads"), (0, "different heads")],
)
def test_the_similarity_of_heads_is_covered_despite_noise_that_the_formats_share(cosine, expected):
    rng, first, second = np.random.default_rng(1), np.zeros(200), np.zeros(200)
    first[0], second[:2] = 1, (cosine, np.sqrt(1 - cosine**2))
    found = []
    for _ in range(200):
        shared, own = 0.1 * rng.normal(size=(2, 16, 200))
        found.append(alignment(first + shared, second + shared + own))
    values, low, high = np.array(found).T
    assert values.mean() == pytest.approx(cosine, abs=0.02)
    assert np.mean((low <= cosine) & (cosine <= high)) > 0.9
    assert np.mean([verdict(*pair) == expected for pair in zip(low, high, strict=True)]) > 0.9


def test_a_pattern_without_length_has_no_similarity():
    assert np.isnan(alignment(np.zeros((8, 4)), np.ones((8, 4)))).all()
