"""The diagnosis in a whole study: where its sets come from, and what its outputs say of them and of planted states."""

import shutil

import h5py
import numpy as np
import pytest
from benchmarks.harness import claim_record
from helpers import (
    SHORT_PROMPTS,
    activations,
    custom,
    inline_claims,
    planned,
    results_of,
    run_models,
    table_of,
    tiny_config,
)

from routeprobe.analyses.diagnosis import claims as diagnosis
from routeprobe.config.parse import parse_settings
from routeprobe.data.dataset import load_source
from routeprobe.data.sets.cutting import cut_sets
from routeprobe.diagnosis.forecast import forecast

LEAN = {"prompts": SHORT_PROMPTS, "chain_of_thought": False, "controls": {"enabled": False}, "probe": {"layers": [1]}}
BREAKS = {
    "reworded": lambda claims: claims[5].update(claim="Put another way."),
    "deleted": lambda claims: claims.pop(5),
    "relabelled": lambda claims: claims[5].update(label=claims[4]["label"]),
    "repeated": lambda claims: claims.append(claims[5] | {"id": "again"}),
}


def conditions(config):
    return {one.run.condition.name for one in planned(config).runs.missing}


def own_sets(count):
    return [claim_record(claim) for claim in cut_sets([], count, (3, 1), seed=5).claims]


def said_beforehand(config):
    settings = parse_settings(config)
    return "\n".join(forecast(settings, load_source(settings)[0]))


def without_dataset(config, tmp_path):
    """As on a laptop to which only the activations were copied."""
    (tmp_path / "claims.json").unlink()
    shutil.rmtree(tmp_path / "out/data")
    return results_of(config)


def test_counterbalanced_claims_are_their_own_sets_and_each_further_shape_is_run(tiny, tmp_path):
    config = tiny_config(tiny("llava"), tmp_path, formats=["table"], **LEAN)
    assert conditions(config) == {"table", "claim_only"}
    shapes = {"diagnosis": {"shape": [[2, 1], [3, 2]]}}
    assert conditions(config | shapes) == {"table", "claim_only", "sets_2x1_table", "sets_3x2_table"}
    skills = {"diagnosis": {"skills": ["compare", "count"]}}
    assert conditions(config | skills) == {"table", "claim_only", "sets_4x1_table", "sets_count_4x1_table"}


def test_each_skill_has_a_row_and_adding_one_runs_only_its_sets(tiny, tmp_path):
    dataset = custom(tmp_path / "claims.json", inline_claims(4))
    config = tiny_config(
        tiny("llava"), tmp_path / "out", dataset=dataset, formats=["table"], diagnosis={"sets": 8}, **LEAN
    )
    run_models(config)
    config["diagnosis"]["skills"] = ["trend", "compare"]
    assert conditions(config) == {"sets_trend_4x1_table"}
    run_models(config)
    table = table_of(without_dataset(config, tmp_path), "diagnosis")
    assert table[["skill", "sets", "origin"]].values.tolist() == [
        ["trend", 8, "generated"],
        ["compare", 8, "generated"],
    ]


@pytest.mark.parametrize("fault", BREAKS)
def test_a_broken_set_is_left_out_and_nothing_is_drawn(tiny, tmp_path, fault):
    BREAKS[fault](claims := own_sets(10))
    config = tiny_config(tiny("llava"), tmp_path, dataset=custom(tmp_path / "claims.json", claims), **LEAN)
    assert conditions(config) == {"table", "basic_chart", "claim_only"}
    said = said_beforehand(config)
    assert "table, basic_chart will use the study's own counterbalanced sets (9 whole, 1 left out)" in said
    assert "'set1'" in said


def test_the_whole_sets_are_diagnosed_with_or_without_the_dataset(tiny, tmp_path):
    BREAKS["deleted"](claims := own_sets(9))
    dataset = custom(tmp_path / "claims.json", claims)
    config = tiny_config(tiny("llava"), tmp_path / "out", dataset=dataset, formats=["table"], **LEAN)
    run_models(config)
    with h5py.File(activations(config, "table"), "r+") as file:
        is_right = file["group"].asstr()[:] != "set1"
        file["response"][:] = np.where(file["label"][:] == is_right, "Supported", "Refuted").tolist()
    for results in (results_of(config), without_dataset(config, tmp_path)):
        (row,) = table_of(results, "diagnosis").to_dict("records")
        assert [row[name] for name in ("origin", "shape", "sets", "sets_left_out")] == ["own", "3x1", 8, 1]
        assert (row["answered"], row["own_accuracy"]) == (1, pytest.approx(32 / 35))
        assert "(8 whole, 1 left out)" in next(diagnosis.findings(results)).statement


def test_a_fault_planted_in_drawn_sets_is_named_as_theirs(tiny, images, tmp_path):
    dataset = custom(tmp_path / "claims.json", inline_claims(4, basic_chart=str(images / "wide.png")))
    sets = {"sets": 16, "shape": [2, 1]}
    config = tiny_config(tiny("llava"), tmp_path / "out", dataset=dataset, diagnosis=sets, **LEAN)
    # The two tables share a row, so only one of them is cut.
    mix = "16 sets of charts that routeprobe drew (1 from cuts of the study's tables, 15 generated)"
    phrase = f"{mix} in place of the study's own images"
    assert f"basic_chart will use {phrase}" in said_beforehand(config)
    run_models(config)
    rng = np.random.default_rng(0)
    for format in ("table", "basic_chart"):
        with h5py.File(activations(config, f"sets_2x1_{format}"), "r+") as file:
            y = file["label"][:]
            for pooling in ("text_mean", "last"):
                states = rng.normal(size=file[f"hidden/{pooling}"].shape)
                states[2, :, :8] += 6 * y[:, None] * (format == "table" or pooling == "text_mean")
                file[f"hidden/{pooling}"][:] = states
            file["margin"][:] = 4 * y - 2 if format == "table" else rng.normal(size=len(y))
            file["response"][:] = np.where(file["margin"][:] > 0, "Supported", "Refuted").tolist()
    results = without_dataset(config, tmp_path)
    table = table_of(results, "diagnosis").set_index("format")
    assert table["diagnosis"].to_dict() == {"table": "used", "basic_chart": "computed but not routed"}
    assert table[["sets", "shape", "computed", "computed_p"]].values.tolist() == [[16, "2x1", 1, 0.001]] * 2
    assert table["seen"].isna().tolist() == (table["not_made"] != "").tolist() == [True, False]
    assert table["charts"]["basic_chart"] == phrase

    (finding,) = diagnosis.findings(results)
    assert finding.statement.startswith(f"On {phrase}, the model works out the answer")
    assert "does not explain the model's errors on the study's own claims" in finding.statement
    assert all("15 generated" in detail for detail in finding.details)
    assert "generated" in diagnosis.TABLE.heading(results)
    assert "15 generated" in " ".join(diagnosis.FIGURE.draw(results).axes[0].get_title().split())
    for text in diagnosis.TABLE.make(results).files.values():
        assert "15 generated" in text.decode()


@pytest.mark.parametrize(
    ("claims", "settings", "expected"),
    [
        (
            inline_claims(4, table_content_values=[["A", "5"]]),
            {},
            "will use 40 sets of charts that routeprobe generated.",
        ),
        (own_sets(60)[::3], {}, "will use 40 sets of charts that routeprobe drew from cuts of the study's tables."),
        (inline_claims(4), {"diagnosis": {"sets": 7}}, "basic_chart can't run. A diagnosis needs 8 sets"),
        (own_sets(7), {}, "basic_chart can't run on the study's own 7 counterbalanced sets"),
        (own_sets(8), {"diagnosis": {"shape": [[3, 1], [5, 1]]}}, "diagnosis.shape or diagnosis.skills asks for"),
        (own_sets(20)[:24] + own_sets(20)[24::2], {}, "only 6 of the study's 20 groups; 8 are needed"),
        (
            inline_claims(4, words="A is 3."),
            {"formats": ["prose"], "format_registry": {"prose": {"text": "words"}}},
            "prose can't run. The study's own claims are not counterbalanced sets. routeprobe can't draw",
        ),
    ],
)
def test_what_is_said_beforehand(tmp_path, claims, settings, expected):
    config = {"dataset": custom(tmp_path / "claims.json", claims), "formats": ["basic_chart"]}
    assert expected in said_beforehand({"diagnosis": {"shape": [3, 1]}} | config | settings)
