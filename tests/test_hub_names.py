"""A hub name or a folder as a model, with no entry in the registry."""

import shutil

import pytest
from helpers import planned, run_models, tiny_config, write_json
from huggingface_hub import constants

from routeprobe.commands.estimates import Workload, estimates
from routeprobe.config.model_size import gpus_for, parameter_count, weight_bytes
from routeprobe.config.models import ModelSettings
from routeprobe.config.parse import parse_settings, read_settings, with_variants
from routeprobe.config.settings import MAIN
from routeprobe.core.errors import InputError

# Qwen2.5-VL-32B's sizes
LARGE = {"hidden_size": 5120, "intermediate_size": 27648, "num_hidden_layers": 64, "vocab_size": 152064}
LARGE |= {"num_attention_heads": 40, "num_key_value_heads": 8, "vision_config": {"depth": 32, "hidden_size": 1280}}


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """Puts a config.json into an empty cache of a hub that can't be reached."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def put(name, config):
        folder = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        write_json(folder / "snapshots" / ("a" * 40) / "config.json", config)
        (folder / "refs").mkdir()
        (folder / "refs/main").write_text("a" * 40)

    return put


def study_of(tmp_path, *models, **changes):
    return tiny_config("unused", tmp_path / "out", models=list(map(str, models)), formats=["table"], **changes)


@pytest.mark.parametrize(
    ("models", "names"),
    [
        (["Qwen/Qwen3-VL-8B-Instruct", "smolvlm-256m"], ["Qwen3-VL-8B-Instruct", "smolvlm-256m"]),
        (["one/vl", "two/vl", "/x/two/vl/"], ["vl", "two--vl", "x--two--vl"]),
        (["me/smolvlm-256m", "./smolvlm-500m"], ["me--smolvlm-256m", "smolvlm-500m-2"]),
        (["runs/my {model} #1", "../模型", "~/.hidden"], ["my_model_1", "model", "hidden"]),
        (["/hub/models--Qwen--VL/snapshots/0123456789abcdef"], ["VL"]),
        ([f"a/{'x' * 200}", f"b/{'x' * 200}"], ["x" * 76, f"{'x' * 76}-2"]),
    ],
)
def test_each_gets_a_safe_name_of_its_own(models, names):
    settings = parse_settings({"models": models})
    assert settings.models == names
    assert len({settings.model_registry[name].checkpoint for name in names}) == len(names)
    assert parse_settings(settings.model_dump()) == settings


def test_one_model_under_two_spellings_is_refused():
    with pytest.raises(InputError, match="names an entry twice"):
        parse_settings({"models": ["runs/a", "./runs/a/"]})


def test_it_can_come_from_the_command_line_and_take_further_settings():
    for given in ("models=[Qwen/VL]", "models=Qwen/VL"):
        settings = read_settings([], [given, "model_registry={VL: {gpus: 2}}", "variants={b: {models: [other/VL]}}"])
        assert settings.model_registry["VL"] == ModelSettings(checkpoint="Qwen/VL", gpus=2)
        assert with_variants(settings)["b"].models == ["other--VL"]


def test_the_plan_is_that_of_a_registered_model(cached, tmp_path):
    cached("org/vl", {"text_config": {"num_hidden_layers": 40}})
    registered = study_of(tmp_path, "vl", model_registry={"vl": {"checkpoint": "org/vl", "layers": 40}})
    plans = [planned(config) for config in (study_of(tmp_path, "org/vl"), registered)]
    assert len(plans[0].steps) == len(plans[1].steps)
    assert [one.run.planned for one in plans[0].runs.distinct] == [one.run.planned for one in plans[1].runs.distinct]
    assert plans[0].studies[MAIN].settings.probed_layers("vl")[-1] == 40


def test_a_variant_with_another_checkpoint_has_its_own_layers(cached, tmp_path):
    cached("org/small", {"num_hidden_layers": 3})
    cached("org/large", {"num_hidden_layers": 9})
    variants = {"large": {"model_registry": {"small": {"checkpoint": "org/large"}}}}
    studies = planned(study_of(tmp_path, "org/small", variants=variants)).studies.values()
    assert [study.settings.model_registry["small"].layers for study in studies] == [3, 9]


def test_what_stands_in_the_way_is_named(cached, tmp_path):
    cached("org/vl", {"num_hidden_layers": 3})
    for config, message in (
        (study_of(tmp_path, "org/unknown"), "could not be downloaded(.|\n)*model_registry.unknown.layers"),
        (study_of(tmp_path, tmp_path / "absent"), "absent is neither a folder nor a hub name"),
        (study_of(tmp_path, "org/vl", probe={"layers": [4]}), "vl has layers 0 to 3, not 4"),
    ):
        with pytest.raises(InputError, match=message):
            planned(config)


def test_memory_follows_from_the_config(cached):
    cached("org/large", LARGE)
    size = weight_bytes(ModelSettings(checkpoint="org/large"))
    assert size == pytest.approx(2 * 33.4e9, rel=0.02)
    assert weight_bytes(ModelSettings(checkpoint="org/large", gpus=0)) == 2 * size
    assert [gpus_for(0), gpus_for(size // 4), gpus_for(size), gpus_for(size, 141 * 10**9)] == [1, 1, 2, 1]


def test_the_estimate_counts_the_gpus_that_a_job_asks_for(cached, tmp_path):
    cached("org/large", LARGE)

    def gpu_time(**stated):
        plan = planned(study_of(tmp_path, "large", model_registry={"large": {"checkpoint": "org/large", **stated}}))
        work = Workload(5120, 33 * 10**9, 66 * 10**9, [1000] * 500)
        return next(estimates(plan, {one.run.path: work for one in plan.runs.missing}))

    assert gpu_time(layers=64) == gpu_time(gpus=1) != gpu_time(gpus=2) == gpu_time()


@pytest.mark.parametrize("model_type", ["qwen2_5_vl", "qwen3_vl_moe", "gemma3", "gemma4", "llava"])
def test_the_count_of_weights_is_near_transformers_own(model_type):
    import torch
    from transformers import AutoConfig, AutoModelForImageTextToText

    config = AutoConfig.for_model(model_type, text_config={"num_hidden_layers": 12})
    with torch.device("meta"):
        actual = AutoModelForImageTextToText.from_config(config).num_parameters()
    assert parameter_count(config.to_dict()) == pytest.approx(actual, rel=0.15)


def test_a_finished_study_is_planned_without_its_folder(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(tiny("idefics3"), tmp_path / "tuned")
    config = study_of(tmp_path, "tuned", controls={"enabled": False}, diagnosis={"enabled": False})
    config["dataset"]["limit"] = 4
    run_models(config)
    steps = set(planned(config).steps)
    shutil.rmtree(folder)
    plan = planned(config)
    assert not plan.runs.missing
    assert {name for name in plan.steps if "probe" in name} == {name for name in steps if "probe" in name}
