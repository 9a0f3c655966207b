"""A causal test that can't be made says so, and does not read as a test that found no effect."""

import shutil
from pathlib import Path

import yaml
from helpers import ROOT, custom, inline_claims, planned, run_models, table_of, tiny_config

from routeprobe.analyses.causal import knockout, patching
from routeprobe.config.settings import MAIN
from routeprobe.results.results import Results


def test_a_missing_route_a_layer_without_attention_and_a_chart_without_a_twin(tiny, tmp_path):
    prompts = {"system": "Check.", "chart": "Is '{claim}' true?", "table": "Is '{claim}' true of {table}?"}
    for name, text in prompts.items():
        (tmp_path / name).write_text(text)
    config = tiny_config(
        tiny("qwen3_5"),
        tmp_path / "out",
        dataset=custom(tmp_path / "claims.json", inline_claims(4)),
        prompts={name: str(tmp_path / name) for name in prompts},
        chain_of_thought=False,
        controls={"enabled": False},
        diagnosis={"enabled": False},
        interventions={"knockout": True, "patching": True, "window": 1, "stride": 1},
    )
    results = Results(run_models(config), planned(config).studies[MAIN])
    dips = knockout.deepest_dips(table_of(results, "knockout")).set_index(["format", "route"])
    assert len(dips) == 6
    assert list(dips.index[dips["margin_change"].isna()]) == [("table", "claim_to_evidence")]
    assert (dips["not_made"].str.contains("stands before the evidence") == dips["margin_change"].isna()).all()
    assert set(table_of(results, "patching")["not_made"]) == {"The shares need 8 groups of claims, and there are 2."}
    assert "twin chart was not made" in next(patching.notices(results))

    blocked = table_of(results, "knockout").query("route == 'last_to_claim'").set_index("first_layer")
    assert set(blocked.index[blocked["margin_change"].isna()]) == {1, 3}
    assert blocked.loc[[1, 3], "not_made"].str.contains("recurrent").all()
    assert "still carry the evidence" in next(knockout.notices(results))
    for name in ("knockout", "patching"):
        assert table_of(results, name)["floor"].between(0, 1e-4, inclusive="neither").all()


def test_files_of_a_release_without_the_floor_stay_current_and_say_so(tmp_path, monkeypatch):
    stored = ROOT / "tests/stored/second-release"
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "copy"))
    plan = planned(yaml.safe_load(Path("settings.yaml").read_text()))
    assert not plan.runs.missing
    results = Results(plan.output, plan.studies[MAIN])
    for module in (knockout, patching):
        table = module.DECLARED[-1]
        assert results.table(table.rows)[["floor", "above_floor"]].isna().all(axis=None)
        assert b"not measured" in table.make(results).files[f"tables/{table.name}.md"]
        assert any("was not measured" in notice for notice in module.notices(results))
