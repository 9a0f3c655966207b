import json

import pytest
import yaml
from helpers import ROOT, custom, inline_claims, jobs_in, planned, snakemake, tiny_config

from routeprobe.config.models import ModelSettings
from routeprobe.config.parse import parse_settings
from routeprobe.config.settings import Settings


def test_config_yaml_is_the_defaults_and_shows_every_setting():
    written = yaml.safe_load((ROOT / "config.yaml").read_text())
    assert parse_settings(written) == Settings()
    defaults = Settings().model_dump()
    for settings in (written, defaults):
        del settings["model_registry"], settings["diagnosis"]["shape"]  # These are written in a shorter form.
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
        ({"reference": "line_chart", "formats": ["table"]}, "reference: line_chart is not among"),
        ({"format_registry": {"table": {"text": "csv"}}}, "routeprobe uses that name itself"),
        ({"format_registry": {"mine": {"label": "Mine"}}}, "format_registry.mine: needs an `image`"),
        ({"format_registry": {"mine": {"image": "scan"}}, "formats": ["mine"]}, "only source 'custom' has a column"),
        ({"slices": ["kind"]}, "slices: only source 'custom'"),
        ({"variants": {"strong": {"probe": {"c": 1}}}}, "(?s)variants.strong.*probe.c: unknown setting"),
        ({"variants": {"few": {"dataset": {"limit": 8}}}}, "variants.few.dataset: this is the same in all"),
        ({"variants": {"../up": {}}}, "variants.../up"),
        ({"answers": {"supported": "yes", "refuted": True}}, "should be different words"),
        ({"diagnosis": {"shape": [1, 1]}}, "from 2 to 130 values"),
    ],
)
def test_a_bad_setting_is_named(config, message):
    with pytest.raises(ValueError, match=message):
        parse_settings(config)


def test_yamls_bare_yes_and_no_are_answer_words():
    answers = parse_settings(yaml.safe_load("answers: {supported: Yes, refuted: No, prefix: ''}")).answers
    assert (answers.supported, answers.refuted) == ("Yes", "No")


def test_bad_settings_stop_snakemake_with_one_message(tmp_path):
    printed = snakemake(tmp_path, "--config", "probe={c: 1, solver: sgd}", check=False)
    assert printed.count("routeprobe: ") == 1
    assert "probe.c: unknown" in printed
    assert "probe.solver" in printed
    assert "Traceback" not in printed


def test_the_papers_study_is_planned_offline_with_one_gpu_job_per_model(tmp_path):
    printed = snakemake(tmp_path, "--dry-run", "--profile", ROOT / "profiles/slurm-a100")
    jobs = jobs_in(printed)
    assert len(jobs["link_activations"]) == 3 * (12 + 5), "the paper's conditions, and the sets in each format"
    assert len(jobs["extract"]) == 3
    assert sum(map(len, jobs.values())) <= 260
    assert not (tmp_path / "results").exists()


def test_a_job_per_layer_can_be_had():
    study = planned({"models": ["qwen2.5-vl-32b"], "formats": ["table"], "probe": {"layers_per_job": 1}}).studies[
        "main"
    ]
    assert len(study.probes["qwen2.5-vl-32b"]["table"]) == 65


def test_faults_that_need_no_model_stop_the_plan(tiny, tmp_path):
    config = tiny_config(tiny("llava"), tmp_path)

    def with_claims(claims):
        return {"dataset": custom(tmp_path / "claims.json", claims)}

    (tmp_path / "prompt.txt").write_text("No placeholder.")
    for changes, message in [
        (lambda: {"model_registry": {"tiny": {"checkpoint": str(tiny("llava")), "layers": 5}}}, "layers is 5.* says 4"),
        (lambda: {"model_registry": {"tiny": {"checkpoint": "/no/such/folder", "layers": 4}}}, "neither a folder nor"),
        (lambda: with_claims(inline_claims(4, label="true")), "4 are Supported and 0 are Refuted"),
        (lambda: with_claims(inline_claims(4, basic_chart="lost.png")), "row 1, column basic_chart: .*lost.png"),
        (lambda: {"prompts": {"chart": str(tmp_path / "prompt.txt")}}, "prompt.txt should hold {claim} once"),
        (lambda: {"dataset": {"source": "synthetic", "limit": 3004}}, "limited to 3,000 claims.* probe.folds"),
    ]:
        with pytest.raises(ValueError, match=message):
            planned(config | changes())


def test_logs_or_chartqa_make_a_study_of_questions_with_its_own_defaults():
    shipped = yaml.safe_load((ROOT / "config.yaml").read_text())
    logs = parse_settings(shipped | {"models": [], "responses": {"qwen": "log.json"}})
    assert (logs.dataset.source, logs.answers.rule, logs.answers.prefix) == ("logs", "relaxed", None)
    chartqa = parse_settings(shipped | {"dataset": {"source": "chartqa", "path": "test"}})
    assert [one.name for one in chartqa.conditions[:3]] == ["table", "basic_chart", "claim_only"]
    assert len(chartqa.set_conditions) == 2 * 6, "each model's errors choose among all the skills"
    assert Settings.model_validate_json(chartqa.model_dump_json()) == chartqa


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"models": []}, "name at least one, or give `responses`"),
        ({"responses": {"log": "log.json"}}, "a log holds no charts for a model"),
        ({"responses": {"log": "log.json"}, "dataset": {"source": "synthetic"}}, "holds claims, so it takes no"),
        ({"dataset": {"source": "chartqa", "path": "test"}, "interventions": {"knockout": True}}, "need claims"),
        ({"dataset": {"source": "chartqa", "path": "test"}, "answers": {"rule": "close"}}, "'relaxed', 'exact' or"),
    ],
)
def test_settings_that_do_not_fit_questions_are_refused(config, message):
    with pytest.raises(ValueError, match=message):
        parse_settings(config)


def test_a_studys_own_entry_inherits_nothing_from_one_that_was_registered_later():
    own = {"checkpoint": "HuggingFaceTB/SmolVLM-500M-Instruct", "layers": 32}
    shipped = yaml.safe_load((ROOT / "config.yaml").read_text())
    assert "smolvlm-500m" not in shipped["model_registry"], "Snakemake would merge it into the study's own"
    for entry, image in ((own, {}), ({"gpus": 0}, {"do_image_splitting": False})):
        settings = parse_settings({"models": ["smolvlm-500m"], "model_registry": {"smolvlm-500m": entry}})
        assert settings.model_registry["smolvlm-500m"].image == image
