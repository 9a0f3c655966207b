"""The diagnosis in a whole study: where its sets come from, and what the table says of planted states."""

import h5py
import numpy as np
from helpers import activations, custom, inline_claims, planned, results_of, run_models, table_of, tiny_config

LEAN = {"chain_of_thought": False, "controls": {"enabled": False}, "probe": {"layers": [1]}}


def conditions(config):
    return {one.run.condition.name for one in planned(config).runs.missing}


def test_counterbalanced_claims_are_their_own_sets_and_each_further_shape_is_run(tiny, tmp_path):
    config = tiny_config(tiny("llava"), tmp_path, formats=["table"], **LEAN)
    assert conditions(config) == {"table", "claim_only"}
    shapes = {"diagnosis": {"shape": [[2, 1], [3, 2]]}}
    assert conditions(config | shapes) == {"table", "claim_only", "sets_2x1_table", "sets_3x2_table"}


def test_a_fault_planted_in_the_sets_states_is_named(tiny, tmp_path):
    dataset = custom(tmp_path / "claims.json", inline_claims(4))
    config = tiny_config(tiny("llava"), tmp_path, dataset=dataset, diagnosis={"sets": 16, "shape": [2, 1]}, **LEAN)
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
    table = table_of(results_of(config), "diagnosis").set_index("format")
    assert table["diagnosis"].to_dict() == {"table": "used", "basic_chart": "computed but not routed"}
    assert table[["sets", "shape", "computed", "computed_p"]].values.tolist() == [[16, "2x1", 1, 0.001]] * 2
    assert table["seen"].isna().tolist() == [True, False]
