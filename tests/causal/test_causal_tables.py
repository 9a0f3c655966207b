"""A causal test that can't be made says so, and does not read as a test that found no effect."""

from helpers import custom, inline_claims, planned, run_models, table_of, tiny_config

from routeprobe.analyses.causal import knockout, patching
from routeprobe.config.settings import MAIN
from routeprobe.results.results import Results


def test_a_route_that_does_not_exist_and_a_chart_without_a_twin(tiny, tmp_path):
    prompts = {"system": "Check.", "chart": "Is '{claim}' true?", "table": "Is '{claim}' true of {table}?"}
    for name, text in prompts.items():
        (tmp_path / name).write_text(text)
    config = tiny_config(
        tiny("llava"),
        tmp_path / "out",
        dataset=custom(tmp_path / "claims.json", inline_claims(4)),
        prompts={name: str(tmp_path / name) for name in prompts},
        chain_of_thought=False,
        controls={"enabled": False},
        diagnosis={"enabled": False},
        interventions={"knockout": True, "patching": True, "window": 2},
    )
    results = Results(run_models(config), planned(config).studies[MAIN])
    dips = knockout.deepest_dips(table_of(results, "knockout")).set_index(["format", "route"])
    assert len(dips) == 6
    assert list(dips.index[dips["margin_change"].isna()]) == [("table", "claim_to_evidence")]
    assert (dips["not_made"].str.contains("stands before the evidence") == dips["margin_change"].isna()).all()
    assert set(table_of(results, "patching")["not_made"]) == {"The shares need 8 groups of claims, and there are 2."}
    assert "twin chart was not made" in next(patching.notices(results))
