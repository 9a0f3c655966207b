import json

import pytest
import yaml
from helpers import ROOT, inline_claims, jobs_in, planned, snakemake, tiny_config, write_json

from routeprobe.config.settings import ModelSettings, Settings, parse_settings


def test_config_yaml_is_the_defaults_and_shows_every_setting():
    written = yaml.safe_load((ROOT / "config.yaml").read_text())
    assert parse_settings(written) == Settings()
    defaults = Settings().model_dump()
    del written["model_registry"], defaults["model_registry"]
    assert written == defaults


def test_the_schema_is_current():
    assert json.loads((ROOT / "resources/config.schema.json").read_text()) == Settings.model_json_schema(), (
        "make schema"
    )


def test_strings_from_the_command_line_become_values():
    settings = parse_settings({"probe": {"C": "1e-4", "standardize": "false", "layers": ["2"], "folds": "null"}})
    assert (settings.probe.C, settings.probe.standardize, settings.probe.layers) == (1e-4, False, [2])
    assert settings.probe.folds is None
    image = ModelSettings(checkpoint="x", layers=1, image={"crop": "False", "size": {"longest_edge": "512"}}).image
    assert image == {"crop": False, "size": {"longest_edge": 512}}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"probe": {"c": 1}}, r"probe.c: unknown setting \(did you mean C\?\)"),
        ({"modles": []}, "modles: unknown setting"),
        ({"models": ["gpt"]}, "unknown model 'gpt'"),
        ({"formats": ["pie"]}, "formats.0: .*'pie'"),
        ({"formats": ["table", "table"]}, "formats: names an entry twice"),
        ({"probe": {"C": -1}}, "probe.C: .*greater than 0"),
        ({"probe": {"C": True}}, "probe.C: should be a number"),
        ({"probe": {"C": "nan"}}, "probe.C: .*finite"),
        ({"probe": {"layers": "some"}}, "probe.layers: should be 'all' or a list"),
        ({"probe": {"layers": [40]}}, "qwen2.5-vl-7b has layers 0 to 28"),
        ({"dataset": {"source": "custom"}}, "needs a path"),
        ({"model_registry": {"a;b": {"checkpoint": "x", "layers": 1}}}, "model_registry.a;b"),
        ({"formats": ["table"], "interventions": {"patching": True}}, "needs a chart format"),
    ],
)
def test_a_bad_setting_is_named(config, message):
    with pytest.raises(ValueError, match=message):
        parse_settings(config)


def test_bad_settings_stop_snakemake_with_one_message(tmp_path):
    printed = snakemake(tmp_path, "--config", "probe={c: 1, solver: sgd}", check=False)
    assert printed.count("routeprobe: ") == 1
    assert "probe.c: unknown" in printed
    assert "probe.solver" in printed
    assert "Traceback" not in printed


def test_the_papers_study_is_planned_offline_within_200_jobs(tmp_path):
    everything = "interventions={knockout: true, patching: true}"
    jobs = jobs_in(snakemake(tmp_path, "--dry-run", "--config", everything))
    assert len(jobs.pop("intervene")) == 3 * 9, "these go beyond the paper"
    assert [len(jobs[rule]) for rule in ("extract", "probe", "inner_folds")] == [3 * 12, (2 + 5 + 2) * 12, 3 * 6]
    assert sum(len(found) for rule, found in jobs.items() if rule not in ("all", "download", "fetch_model")) <= 200
    assert not (tmp_path / "results").exists()


def test_a_job_per_layer_can_be_had():
    assert len(planned({"probe": {"layers_per_job": 1}}).layer_blocks("qwen2.5-vl-32b")) == 65


def test_faults_that_need_no_model_stop_the_plan(tiny, tmp_path):
    config = tiny_config(tiny("llava"), tmp_path)

    def custom(claims):
        return {"dataset": {"source": "custom", "path": str(write_json(tmp_path / "claims.json", claims))}}

    (tmp_path / "prompt.txt").write_text("No placeholder.")
    for changes, message in [
        (lambda: {"model_registry": {"tiny": {"checkpoint": str(tiny("llava")), "layers": 5}}}, "layers is 5.* says 4"),
        (lambda: {"model_registry": {"tiny": {"checkpoint": "/no/such/folder", "layers": 4}}}, "neither a folder nor"),
        (lambda: custom(inline_claims(4, label="true")), "4 are Supported and 0 are Refuted"),
        (lambda: custom(inline_claims(4, basic_chart="lost.png")), "row 1, column basic_chart: .*lost.png"),
        (lambda: {"prompts": {"chart": str(tmp_path / "prompt.txt")}}, "prompt.txt should hold {claim} once"),
        (lambda: {"dataset": {"source": "synthetic", "limit": 3004}}, "limited to 3,000 claims.* probe.folds"),
    ]:
        with pytest.raises(ValueError, match=message):
            planned(config | changes())
