"""The model is shown only what it has not seen."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml
from helpers import (
    SHORT_PROMPTS,
    activations,
    custom,
    inline_claims,
    planned,
    read_all,
    results_of,
    run_models,
    tiny_config,
)
from measuring import ModelWork
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForImageTextToText

from routeprobe import open_activations
from routeprobe.analyses import provenance
from routeprobe.extract import description
from routeprobe.store.made_with import row_records
from routeprobe.store.merged_adapters import UNMERGED
from routeprobe.store.saved_work import Batches

CLAIMS = 8


class Study(ModelWork):
    """Claims and settings to edit, with a count of what each run gives the model to do."""

    def __init__(self, model, folder, monkeypatch):
        super().__init__(monkeypatch)
        self.claims, self.folder = inline_claims(CLAIMS), folder
        self.config = tiny_config(
            model, folder / "out", prompts=SHORT_PROMPTS, chain_of_thought=False, diagnosis={"enabled": False}
        )

    def run(self, output="out"):
        self.forget()
        self.config["dataset"] = custom(self.folder / "claims.json", self.claims)
        folder = run_models(self.config | {"output": str(self.folder / output)})
        return {path.stem: read_all(path) for path in folder.glob("activations/tiny/*.h5")}


@pytest.fixture
def study(tiny, tmp_path, monkeypatch):
    return Study(tiny("llava"), tmp_path, monkeypatch)


def test_the_model_is_loaded_once_or_once_for_each_job(study):
    study.run()
    assert (study.loads, len(study.read)) == (1, 5 * CLAIMS)
    study.config["extraction"] = {"jobs_per_model": 2}
    study.run("spread")
    assert study.loads == 2


def test_only_an_edited_claim_and_those_that_borrow_its_evidence_reach_the_model(study):
    study.run()
    study.claims[3]["claim"] = "Other words."
    before = study.run()["table_mismatched"]
    assert study.read == ["c3"] * 5
    for claim in study.claims[:2]:
        claim["table_content_values"] = [["A", "77"], ["B", "3"]]
    after = study.run()["table_mismatched"]
    # In two formats: the table's claims, and under mismatched evidence the twins that get another table.
    moved = after["claim_id"][after["table"] != before["table"]].astype(str).tolist()
    assert 2 <= len(moved) <= 6
    assert sorted(study.read) == sorted(2 * ["c0", "c1", *moved])


def test_order_labels_ids_groups_and_written_out_defaults_load_no_weights(study):
    study.run()
    for number, claim in enumerate(study.claims):
        claim |= {"id": f"new{number}", "group": f"renamed{number // 2}"}
    study.claims[0]["label"] = "Supported"
    study.claims[:] = [study.claims[row] for row in (1, 6, 3, 0, 5, 7, 2, 4)]
    study.config["model_registry"]["tiny"] |= {"dtype": "float32", "image": {"do_resize": True}}
    found = study.run()
    assert study.loads == 0
    assert (found["table"]["claim_id"][0], found["table"]["label"].sum()) == (b"new1", 5)


def test_a_new_limit_generates_only_the_responses_that_it_can_change(study, tmp_path):
    study.config |= {"formats": ["table"], "controls": {"enabled": False}, "generation": {"max_new_tokens": 6}}
    before = study.run()
    with h5py.File(activations(study.config, "table"), "r+") as file:
        file["stop_reason"][:3], file["tokens/generated"][:3] = ["end"] * 3, 2
    study.config["generation"] = {"max_new_tokens": 8}
    after = study.run()
    assert len(study.read) == 2 * CLAIMS - 3
    assert after["table"]["tokens/generated"].tolist() == [2] * 3 + [8] * 5
    np.testing.assert_array_equal(after["table"]["hidden/mean"], before["table"]["hidden/mean"])


def upgrade_transformers(monkeypatch):
    monkeypatch.setattr(description, "version", lambda name: "99.0" if name == "transformers" else version(name))


def transformers_versions(path, part="states"):
    """Those of each row, and the file's own."""
    with open_activations(path) as file:
        rows = [json.loads(record)["transformers"] for record in row_records(file, part)]
        return rows, json.loads(file.attrs["versions"])["transformers"]


def test_a_reused_row_keeps_the_versions_that_made_it_and_the_report_shows_the_mix(study, monkeypatch):
    study.config |= {"formats": ["table"], "controls": {"enabled": False}}
    old, path = version("transformers"), activations(study.config, "table")
    study.run()
    assert not list(provenance.notices(results_of(study.config)))
    upgrade_transformers(monkeypatch)
    study.claims[0]["id"] = "renamed"
    study.run()
    assert (study.read, transformers_versions(path)) == ([], ([old] * CLAIMS, old))

    study.claims[3]["claim"] = "Other words."
    study.run()
    assert study.read == ["c3"] * 2
    assert transformers_versions(path) == ([old] * 3 + ["99.0"] + [old] * 4, f"{old} and 99.0")
    [notice] = provenance.notices(results_of(study.config))
    assert f"a mix of transformers {old} (14 rows) and 99.0 (2 rows)." in notice

    study.config["generation"] = {"max_new_tokens": 4}
    study.run()
    assert transformers_versions(path)[0].count(old) == CLAIMS - 1
    assert transformers_versions(path, "response")[0] == ["99.0"] * CLAIMS


def test_a_run_that_is_resumed_after_an_upgrade_keeps_its_rows_and_their_versions(study, monkeypatch):
    study.config |= {"formats": ["table"], "controls": {"enabled": False}, "extraction": {"batch_size": 1}}
    save = Batches.save

    def save_and_stop(batches, rows, measurements):
        save(batches, rows, measurements)
        if len(batches.rows()) == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Batches, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            study.run()
    upgrade_transformers(monkeypatch)
    study.run()
    assert len(study.read) == 2 * CLAIMS - 3
    rows = [
        one for name in ("table", "claim_only") for one in transformers_versions(activations(study.config, name))[0]
    ]
    assert (rows.count(version("transformers")), rows.count("99.0")) == (3, 2 * CLAIMS - 3)


def test_rows_of_an_earlier_release_keep_their_files_versions(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored/second-release", tmp_path / "study"))
    config = yaml.safe_load(Path("settings.yaml").read_text()) | {"interventions": {}, "controls": {"enabled": False}}
    path = activations(config, "table")
    old = transformers_versions(path)[1]
    upgrade_transformers(monkeypatch)
    run_models(config | {"formats": ["table"], "answers": {"follow_up": True}})
    assert transformers_versions(path) == ([old] * 16, f"{old} and 99.0")
    run_models(config | {"formats": ["table"], "generation": {"max_new_tokens": 3}})
    assert transformers_versions(path) == ([old] * 16, f"{old} and 99.0")


def test_a_merged_adapters_file_is_made_again_only_where_the_merge_lost_precision(study, tiny, tmp_path):
    model = AutoModelForImageTextToText.from_pretrained(tiny("llava"))
    get_peft_model(model, LoraConfig(r=2, target_modules=["q_proj"])).save_pretrained(tmp_path / "adapter")
    study.config |= {"formats": ["table"], "controls": {"enabled": False}}
    study.config["model_registry"]["tiny"]["adapter"] = str(tmp_path / "adapter")
    study.run()
    for edit, missing in (
        (lambda attributes: attributes.pop(UNMERGED), 0),
        (lambda attributes: attributes.update(dtype="bfloat16"), 2),
    ):
        assert not planned(study.config).runs.missing
        for name in ("table", "claim_only"):
            with h5py.File(activations(study.config, name), "r+") as file:
                edit(file.attrs)
        assert len(planned(study.config).runs.missing) == missing
    study.config["model_registry"]["tiny"]["dtype"] = "bfloat16"
    study.run()
    assert len(study.read) == 2 * CLAIMS
