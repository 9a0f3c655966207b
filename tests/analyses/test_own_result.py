"""Whether a probe is called better than the model, on planted states and margins."""

import h5py
import numpy as np
import pytest
from helpers import SHORT_PROMPTS, custom, inline_claims, results_of, run_models, table_of, tiny_config

from routeprobe.analyses.result import findings


@pytest.fixture(scope="module")
def config(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("planted")
    config = tiny_config(
        tiny("idefics3"),
        folder / "out",
        dataset=custom(folder / "claims.json", inline_claims(80)),
        formats=["table"],
        prompts=SHORT_PROMPTS,
        generation={"max_new_tokens": 1},
        probe={"layers": [4]},
        controls={"permutations": 0, "bootstrap": 200},
        diagnosis={"enabled": False},
    )
    run_models(config)
    return config


@pytest.mark.parametrize(
    ("in_states", "in_margin", "outcome", "words"),
    [
        (3, 0, "better", "does better than the model"),
        (3, 30, "no better", "does no better than the model"),
        (0, -30, "not shown better", "is not shown to do better"),
    ],
    ids=["only the states know", "the margin knows too", "guessing beats a reversed margin"],
)
def test_a_probe_is_better_only_where_it_beats_both_the_model_and_guessing(
    config, in_states, in_margin, outcome, words
):
    random = np.random.default_rng(0)
    with h5py.File(f"{config['output']}/activations/tiny/table.h5", "r+") as file:
        signs = 2.0 * file["label"][:] - 1
        file["margin"][:] = in_margin * signs + random.normal(size=80)
        file["hidden/mean"][:] = random.normal(size=file["hidden/mean"].shape)
        file["hidden/last"][:] = in_states * signs[:, None] + random.normal(size=file["hidden/last"].shape)
    results = results_of(config)
    row = table_of(results, "result").iloc[0]
    assert (row["probe"], row["not_made"]) == (outcome, "")
    assert row["pooling"] == "last" or not in_states
    statement = list(findings(results))[1].statement
    assert words in statement
    assert ("wording alone" in statement) == (outcome == "better")


def test_with_few_groups_the_probe_is_not_tested_and_the_accuracy_has_no_interval(config, tmp_path):
    few = config | {"output": str(tmp_path), "dataset": config["dataset"] | {"limit": 12}}
    run_models(few)
    results = results_of(few)
    accuracy, probe = findings(results)
    assert "too few groups for an interval" in accuracy.statement
    assert probe.statement.endswith("was not tested against the model. An interval or test needs 8 groups or more.")
    assert np.isnan(table_of(results, "result")["p_holm"]).all()
