"""A researcher's own formats, variants, slices and adapters, and the probes' transfer between formats."""

import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
import tiny_models
import torch
import transformers as tf
from helpers import (
    SHORT_PROMPTS,
    activations,
    blank_figures,
    custom,
    inline_claims,
    planned,
    read_all,
    results_of,
    run_models,
    run_study,
    table_of,
    tiny_config,
)
from peft import LoraConfig, get_peft_model
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from routeprobe.core.spreadsheet import read_csv
from routeprobe.stats.folds import group_folds

CLAIMS = 32
Y = np.arange(CLAIMS) % 2
KINDS = np.where(np.arange(CLAIMS) < 20, "007", "=sum")
# What the model is made to say: right on the first 24 claims.
SAID = np.where(np.arange(CLAIMS) < 24, Y, 1 - Y)


@pytest.fixture(scope="module")
def config(tmp_path_factory, tiny):
    """Claims in a workbook, with images and text but no tables."""
    folder, rng = tmp_path_factory.mktemp("own"), np.random.default_rng(0)
    for number in range(CLAIMS // 2):
        Image.fromarray(rng.integers(0, 256, (4, 4, 3), dtype=np.uint8)).resize((64, 40)).save(folder / f"{number}.png")
    claims = {
        "claim": [f"Bar {number} is {rng.integers(99)}." for number in range(CLAIMS)],
        "label": np.where(Y, "Supported", "Refuted"),
        "scan": [f"{number // 2}.png" for number in range(CLAIMS)],
        "notes": [f"Note {number // 2}" for number in range(CLAIMS)],
        "kind": KINDS,
    }
    with pd.ExcelWriter(folder / "claims.xlsx") as workbook:
        pd.DataFrame(claims).to_excel(workbook, index=False)
        for row in workbook.sheets["Sheet1"].iter_rows():
            row[-1].data_type = "s"
    (folder / "short.txt").write_text("Is it true that {claim}")
    config = tiny_config(
        tiny("idefics3"),
        folder / "out",
        dataset={"source": "custom", "path": str(folder / "claims.xlsx")},
        formats=["notes", "scan"],
        reference="notes",
        prompts=SHORT_PROMPTS,
        format_registry={"scan": {"image": "scan", "label": "Scanned page"}, "notes": {"text": "notes"}},
        controls={"permutations": 0, "bootstrap": 200},
        interventions={"knockout": True, "patching": True, "claims": 4},
        slices=["kind"],
        variants={"strong": {"probe": {"C": 1e-3}, "format_registry": {"scan": {"prompt": str(folder / "short.txt")}}}},
    )
    run_models(config)
    for condition, said in (("scan", SAID), ("scan@strong", Y)):
        with h5py.File(activations(config, condition), "r+") as file:
            file["response"][:] = np.where(said, "Supported", "Refuted").tolist()
    return config


@pytest.fixture(scope="module")
def output(config):
    with blank_figures():
        return run_study(config)


def test_own_formats_reach_every_table_that_applies(config, output):
    scan = read_all(activations(config, "scan"))
    assert len(set(scan["group"])) == CLAIMS // 2, "claims that share evidence are one group"
    assert b"Note 3" in read_all(activations(config, "notes"))["prompt"][6]
    for name in ("verdicts", "differences", "attention", "claim_only", "knockout", "patching", "mcnemar", "diagnosis"):
        assert "scan" in set(read_csv(output / f"tables/{name}.csv")["format"]), name
    assert set(read_csv(output / "tables/patching.csv")["source"]) == {"notes"}
    assert "notes" in set(read_csv(output / "tables/differences.csv")["baseline"])
    assert "Scanned page" in (output / "tables/verdicts.md").read_text()


def test_a_variant_shares_what_it_can_and_is_compared_claim_by_claim(config, output):
    own = {path.stem for path in output.glob("activations/tiny/*@*.h5")}
    assert own == {"scan@strong", "scan_mismatched@strong"}
    assert b"Is it true that Bar 0" in read_all(activations(config, "scan@strong"))["prompt"][0]
    assert (output / "variants/strong/report.html").exists()
    table = read_csv(output / "tables/comparison.csv").set_index(["variant", "format", "measure"])
    row = table.loc["strong", "scan", "accuracy"]
    assert (row["value"], row["difference"]) == (1, 0.25)
    assert 0 < row["difference_low"] < 0.25 < row["difference_high"]
    assert table.loc["strong", "notes", "margin_auroc"][["difference_low", "difference_high"]].tolist() == [0, 0]
    for variant, folder in (("main", output), ("strong", output / "variants/strong")):
        probes = read_csv(folder / "tables/controlled_probes.csv").set_index(["format", "pooling"])
        assert table.loc[variant, "notes", "mean_auroc"]["value"] == probes.loc["notes", "mean"]["auroc"]


def test_slices_score_the_claims_of_each_value(output):
    claims = read_csv(output / "tables/predictions.csv", ["kind"]).query("format == 'scan'")
    slices = read_csv(output / "tables/slices.csv", ["value"]).query("format == 'scan'").set_index("value")
    assert slices[["n", "accuracy"]].to_dict("index") == {
        "007": {"n": 20, "accuracy": 1},
        "'=sum": {"n": 12, "accuracy": pytest.approx(4 / 12)},
    }
    for kind, part in claims.groupby("kind"):
        for measure, column in (("mean_auroc", "probe_score_mean"), ("margin_auroc", "margin")):
            assert slices.loc[kind, measure] == pytest.approx(roc_auc_score(part["label"] == "Supported", part[column]))


def test_transfer_equals_scikit_learn(config, output):
    notes, scan = (read_all(activations(config, name)) for name in ("notes", "scan"))
    folds, scores = group_folds(Y, scan["group"].astype(str), 5, seed=0), np.empty(CLAIMS)
    for train in (folds != fold for fold in range(5)):
        source, target = (
            StandardScaler().fit(X[train]).transform(X)
            for X in (one["hidden/mean"][2].astype(float) for one in (notes, scan))
        )
        probe = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(source[train], Y[train])
        scores[~train] = probe.decision_function(target[~train])
    table = read_csv(output / "tables/transfer.csv").set_index(["pooling", "train_format", "test_format", "layer"])
    assert table.loc["mean", "notes", "scan", 2]["auroc"] == pytest.approx(roc_auc_score(Y, scores))


def test_a_table_in_each_of_its_forms(tiny, tmp_path):
    registry = {form: {"text": form} for form in ("markdown", "csv", "latex")}
    registry |= {"picture": {"image": "table"}, "both": {"image": "basic_chart", "text": "table"}}
    config = tiny_config(tiny("llava"), tmp_path, formats=list(registry), format_registry=registry, reference="csv")
    config |= {"dataset": custom(tmp_path / "claims.json", inline_claims(4))}
    run_models(config | {"controls": {"enabled": False}, "diagnosis": {"enabled": False}})
    for format, text, has_image in [
        ("markdown", "| Name | Score |\n| --- | --- |\n| A | 0.5 |\n| B | 3 |", False),
        ("csv", "Name,Score\nA,0.5\nB,3", False),
        ("latex", "Name & Score \\\\\n\\hline\nA & 0.5 \\\\\nB & 3 \\\\\n\\end{tabular}", False),
        ("picture", "<image>\nUse the provided image", True),
        ("both", "row 1 : A | 0.5", True),
    ]:
        data = read_all(activations(config, format))
        assert text in data["prompt"][0].decode()
        assert ("hidden/image_mean" in data) == has_image


def test_an_adapters_states_equal_the_merged_models(tiny, tmp_path):
    base = tiny("qwen2_5_vl")
    torch.manual_seed(0)
    lora = LoraConfig(r=2, target_modules=["q_proj", "v_proj", "qkv"], init_lora_weights=False)
    tuned = get_peft_model(tf.AutoModelForImageTextToText.from_pretrained(base), lora)
    tuned.save_pretrained(tmp_path / "adapter")
    tuned.merge_and_unload().save_pretrained(shutil.copytree(base, tmp_path / "merged"))
    entries = {
        "base": {},
        "tuned": {"adapter": str(tmp_path / "adapter")},
        "merged": {"checkpoint": str(tmp_path / "merged")},
    }
    registry = {name: {"checkpoint": str(base), "layers": 4, "gpus": 0} | entry for name, entry in entries.items()}
    config = tiny_config("", tmp_path / "out", models=list(registry), model_registry=registry, formats=["basic_chart"])
    run_models(config := config | {"prompts": SHORT_PROMPTS, "chain_of_thought": False, "controls": {"enabled": False}})
    states = {name: read_all(activations(config, "basic_chart", name))["hidden/mean"] for name in registry}
    np.testing.assert_allclose(states["tuned"], states["merged"], atol=1e-6)
    assert np.abs(states["tuned"] - states["base"]).max() > 1e-2
    assert set(table_of(results_of(config), "comparison")["baseline_model"].dropna()) == {"base"}
    tuned.save_pretrained(tmp_path / "adapter")  # Its weights were just merged away, so these files differ.
    assert {one.run.model for one in planned(config).runs.missing} == {"tuned"}


def test_the_users_answer_words_drive_the_prompt_the_parser_and_the_margin(tmp_path):
    folder = tiny_models.build("llava", tmp_path / "model", edit=tiny_models.always_says("N"))
    config = tiny_config(folder, tmp_path / "out", formats=["table"], generation={"max_new_tokens": 1})
    config |= {"answers": {"supported": "Y", "refuted": "N", "prefix": ""}, "controls": {"enabled": False}}
    run_models(config)
    data = read_all(activations(config, "table"))
    assert b"the label can be Y or N." in data["prompt"][0]
    assert (data["margin"] < -1).all()
    np.testing.assert_allclose(data["lens"][-1], data["margin"], atol=1e-4)
    assert table_of(results_of(config), "model_accuracy")[["accuracy", "unparsed"]].values[0].tolist() == [0.5, 0]
