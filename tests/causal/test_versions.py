"""Stored work is reused while a method's version stays, so its values must stay too."""

import json
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import ROOT, planned, read_all, tiny_config, write_json
from method_values import STORED, VERSIONS, values_of
from reference import PlainModel
from tiny_models import FAMILIES

from routeprobe import repaired
from routeprobe.extract.job import ModelJob
from routeprobe.store.activations import ClaimsView
from routeprobe.store.runs import matches, recorded_fingerprint

# By file, the folder in tests/stored that holds the values of its method's current version.
REFERENCES = {
    "activations/tiny/basic_chart.h5": "second-release",
    "activations/tiny/table.h5": "second-release",
    "interventions/knockout/tiny/basic_chart.h5": "second-release",
    "interventions/patching/tiny/basic_chart.h5": "second-release",
    "interventions/repair/tiny/basic_chart.h5": "second-release",
}
CHANGED = (
    "The values changed. If that is meant, raise the method's version: METHOD_VERSION in store/runs.py for "
    "extraction, and otherwise `version` in its class."
)
RAISED = (
    "The stored file is out of date. If you raised its method's version, run its settings.yaml in a new folder of "
    "tests/stored, and name that in REFERENCES."
)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_methods_values_on_a_short_prompt_change_only_with_its_version(family, tmp_path):
    stored = json.loads(STORED.read_text())
    for method, values in values_of(family, tmp_path).items():
        assert stored.get(method, {}).get("versions") == VERSIONS[method], "Run `python tests/method_values.py`."
        expected = stored[method][family]
        np.testing.assert_allclose(values, expected, rtol=1e-4, atol=5e-4, err_msg=f"{method}: {CHANGED}")


@pytest.fixture(scope="module")
def copy_of(tmp_path_factory):
    return cache(lambda name: shutil.copytree(ROOT / "tests/stored" / name, tmp_path_factory.mktemp("stored") / name))


def choices(path):
    """What a search tried and chose, without its vectors."""
    chosen = json.loads(ClaimsView(path).attributes.get("chosen", "{}"))
    return chosen.get("tried"), list(chosen.get("repairs", []))


@pytest.mark.parametrize(("path", "folder"), REFERENCES.items())
def test_a_whole_runs_values_change_only_with_its_version(path, folder, copy_of, monkeypatch):
    monkeypatch.chdir(copy_of(folder))
    plan = planned(yaml.safe_load(Path("settings.yaml").read_text()))
    run = next(one.run for one in plan.runs.distinct if one.run.path == path)
    stored = ROOT / "tests/stored" / folder / "output" / path
    assert matches(recorded_fingerprint(stored), run.planned), RAISED
    with monkeypatch.context() as patch:
        # Elsewhere, so that no stored claim is reused.
        patch.setattr(run, "path", f"afresh/{run.key}/file.h5")
        ModelJob().measure(run, "again")
        fresh = run.saved_folder / f"{run.key}.h5"
    found = read_all(fresh)
    for name, values in read_all(stored).items():
        if values.dtype.kind == "f":
            # CPUs round differently. A probe's standardising enlarges that, and the maps are kept in float16.
            rtol, atol = (5e-3, 5e-3) if "readout" in name else (2e-3 if values.dtype == np.float16 else 1e-5, 1e-4)
            np.testing.assert_allclose(found[name], values, rtol, atol, err_msg=f"{name}: {CHANGED}")
        elif name.startswith(("response", "stop_reason", "tokens/", "held_out", "has_twin")):
            np.testing.assert_array_equal(found[name], values, f"{name}: {CHANGED}")
    assert choices(fresh) == choices(stored), CHANGED


def test_a_repair_that_a_release_saved_gives_the_margins_that_it_stored(copy_of, monkeypatch):
    monkeypatch.chdir(copy_of("second-release"))
    plan, path = planned(yaml.safe_load(Path("settings.yaml").read_text())), "interventions/repair/tiny/basic_chart.h5"
    run, stored = next(one.run for one in plan.runs.distinct if one.run.path == path), read_all(Path("output", path))
    plain, row = PlainModel("model", run.images, do_image_splitting=False), stored["held_out"].argmax()
    for method in ("attention_boost", "back_patching", "steering"):
        with repaired(plain.model, "output/repairs/tiny/basic_chart.safetensors", method):
            margin = plain.margin(run.prompts(plan.dataset)[0][row])
        assert margin == pytest.approx(stored[f"margin_repaired/{method}"][row], abs=1e-4)


@pytest.mark.parametrize(
    ("family", "layers", "is_stale"), [("qwen3_vl", 4, True), ("qwen3_vl", 24, False), ("qwen2_5_vl", 4, False)]
)
def test_only_repairs_that_patch_into_qwen3s_first_layers_are_out_of_date(family, layers, is_stale, tiny, tmp_path):
    config = json.loads((tiny(family) / "config.json").read_text())
    config["text_config"]["num_hidden_layers"] = layers
    write_json(tmp_path / "config.json", config)
    settings = tiny_config(tmp_path, tmp_path / "out", interventions={"repair": True, "knockout": True})
    settings["model_registry"]["tiny"]["layers"] = layers
    stale = {one.run.path for one in planned(settings).runs.distinct if "back_patching" in one.run.planned}
    assert bool(stale) == is_stale
    assert all(path.startswith("interventions/repair/tiny/basic_chart") for path in stale)
