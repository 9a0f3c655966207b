"""Attention, the logit lens and label probes on questions, from activation files with planted values."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from helpers import custom, planned, run_tasks, tiny_config

from routeprobe.analyses import outputs_of
from routeprobe.analyses.questions import attention, label_probes, logit_lens, probed
from routeprobe.config.settings import MAIN
from routeprobe.data.prepare import Prepare, prepared_dataset
from routeprobe.outputs.sections import QUESTION_INSIDE
from routeprobe.results.questions import QuestionResults
from routeprobe.store.activations import write_activations
from routeprobe.store.keyed import name_content

OPTIONS = ["red", "green", "blue", "grey", "pink"]


def questions(answers, image=None):
    """Two to a group. All have the image, and all but every fifth a table."""
    table = {"table_column_names": ["Name", "Kind"], "table_content_values": [["first", "one"], ["second", "two"]]}
    return [
        {"id": str(n), "question": f"What of {n}?", "answer": answer, "group": f"chart {n // 2}"}
        | ({"options": OPTIONS} if answer in "ABCDE" else {})
        | ({"basic_chart": str(image)} if image else {})
        | (table if n % 5 else {})
        for n, answer in enumerate(answers)
    ]


def planted(condition, asked, has_lens):
    """Every third answer is wrong. Only evidence puts the answer in a state, the last token's at layer 3."""
    numbers, rng = np.array([int(one.id) for one in asked]), np.random.default_rng(len(condition.name))
    is_right, layers = numbers % 3 > 0, np.arange(5)
    last, mean = rng.normal(size=(2, len(asked), 5, 8))
    last[:, 0] = 1
    if condition.format:
        last[np.arange(len(asked)), 3, [ord(one.label[0].upper()) % 8 for one in asked]] += 12
    columns = {
        "claim_id": [one.id for one in asked],
        "group": [one.group for one in asked],
        "label": np.ones(len(asked), int),
        "paired": np.ones(len(asked), bool),
        "prompt": [one.claim for one in asked],
        "response": np.where(is_right, [one.label for one in asked], "nothing"),
        "hidden/last": last,
        "hidden/mean": mean,
        # A prior that differs between questions, and what evidence adds to it.
        "lens": (numbers[:, None] % 5 + 0.5 * layers * bool(condition.format)) * (1 if has_lens else np.nan),
    }
    if condition.image:
        ratios = np.where(is_right, 0.3, 0.1)[:, None] * layers[1:] + 0.001 * numbers[:, None]
        columns |= {f"attention/{name}": ratios for name in ("image_ratio", "image_ratio_no_sink", "gini", "cv")}
        columns["tokens/image"] = np.full(len(asked), 64)
    return {name: np.asarray(values) for name, values in columns.items()}


def results_with(folder, rows, has_lens=True, **changes):
    config = tiny_config("some/model", folder / "out", dataset=custom(folder / "questions.json", rows), **changes)
    plan = run_tasks(planned(config), Prepare)
    study, dataset = plan.studies[MAIN], prepared_dataset(plan.output)
    for condition in study.conditions:
        asked, source = dataset.questions_under(condition), study.activations["tiny"][condition.name]
        batches, attributes = [(range(len(asked)), planted(condition, asked, has_lens))], {"fingerprint": "{}"}
        write_activations(plan.output / source.path, len(asked), batches, attributes | {"revision": ""}, [])
        name_content(plan.output, plan.output / source.path, source.key)
    return QuestionResults(plan.output, study)


def files_of(results):
    outputs = outputs_of(QUESTION_INSIDE, results.settings)
    notices = " ".join(notice for output in outputs for notice in output.notices(results))
    return {path: content for output in outputs for path, content in output.make(results).files.items()}, notices


ANSWERS = [*["Yes", "no", "No", "true"] * 10, *"ABCD" * 12, "E", "E", *["12", "Peru"] * 5]


@pytest.fixture(scope="module")
def results(tmp_path_factory, images):
    folder = tmp_path_factory.mktemp("inside")
    (folder / "log.json").write_text(json.dumps([{"id": "1", "question": "What of 1?", "prediction": "no"}]))
    return results_with(folder, questions(ANSWERS, images / "wide.png"), responses={"other": str(folder / "log.json")})


def test_attention_is_split_by_whether_the_answer_was_right(results):
    numbers = np.arange(len(ANSWERS))
    ratios = np.where(numbers % 3, 1.2, 0.4) + 0.001 * numbers
    (whole,) = results.table(attention.rows).itertuples()
    assert (whole.model, whole.format, whole.n) == ("tiny", "basic_chart", 100)
    assert whole.final_ratio == pytest.approx(ratios.mean())
    final = results.table(attention.rows_by_answer).set_index("layers").loc["final"]
    assert (final.n_right, final.n_wrong) == (66, 34)
    assert final.ratio_wrong == pytest.approx(ratios[::3].mean())
    assert 0.75 < final.difference_low < 0.8 < final.difference_high < 0.85


def test_the_lens_is_paired_with_the_same_questions_without_evidence(results):
    table = results.table(logit_lens.rows)
    assert "auroc" not in table
    final = table.query("layer == 4").set_index("format")
    assert final["n"].to_dict() == {"table": 80, "basic_chart": 100, "claim_only": 100}
    assert final["no_evidence_margin"].tolist() == pytest.approx([2.5, 2, 2])
    assert final.loc["table", "margin_high"] > final.loc["table", "margin"] + 0.1
    assert final.loc["table", ["gain_low", "gain", "gain_high"]].tolist() == pytest.approx([2, 2, 2])


def test_probes_find_the_planted_layer_and_nothing_else(results):
    table = results.table(label_probes.rows).query("answer_type in ['yes or no', 'choice']")
    is_planted = (table["pooling"] == "last") & (table["format"] != "claim_only")
    found, null = table[is_planted], table[~is_planted]
    assert found["n"].tolist() == [32, 40, 38, 48]
    assert (found["auroc"] > 0.97).all()
    assert set(found["layers"]) == {"3 3 3 3 3"}
    assert (found["gain"] > 0.2).all()
    assert null["auroc"].mean() == pytest.approx(0.5, abs=0.1)
    assert found["model_accuracy"].iloc[1] == pytest.approx(26 / 40)
    layers = results.table(label_probes.layer_rows).query("pooling == 'last' and format == 'table'")
    assert layers.query("auroc > 0.97")[["answer_type", "layer"]].values.tolist() == [["yes or no", 3], ["choice", 3]]
    assert layers.query("constant")["layer"].tolist() == [0, 0]


def test_the_section_says_what_has_no_probe_and_why(results):
    files, notices = files_of(results)
    for words in ("other is a log", "no shared labels", "right letter is E"):
        assert words in notices
    numbers = pd.read_csv(io.BytesIO(files["tables/label_probes.csv"])).query("answer_type == 'number'")
    assert numbers["auroc"].isna().all()
    assert set(numbers["not_made"]) == {probed.NO_SHARED_LABELS}


def test_probes_follow_their_settings_and_read_a_bounded_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(probed, "MOST_QUESTIONS", 24)
    results = results_with(tmp_path, questions(ANSWERS[:40]), probe={"layers": [1, 3]}, controls={"folds": 3})
    table = results.table(label_probes.layer_rows)
    assert set(table["layer"]) == {1, 3}
    assert set(table["n"]) == {24}
    assert results.table(label_probes.rows)["layers"][0] == "3 3 3"
    assert "a random" in next(label_probes.notices(results))


@pytest.mark.parametrize(
    ("answers", "controls", "reason"),
    [(["yes"] * 20 + ["no"] * 4, {}, "4 groups or more"), (ANSWERS[:40], {"enabled": False}, "switched off")],
)
def test_a_probe_that_cannot_be_made_has_its_reason(tmp_path, answers, controls, reason):
    results = results_with(tmp_path, questions(answers), controls=controls)
    for table in (results.table(label_probes.rows), results.table(label_probes.layer_rows)):
        assert table["auroc"].isna().all()
        assert table["not_made"].str.contains(reason).all()


def test_a_study_with_no_image_no_lens_and_no_labels_still_has_every_file(tmp_path):
    files, notices = files_of(results_with(tmp_path, questions(["12", "1999", "Peru"]), has_lens=False))
    assert "The logit lens is left out" in notices
    assert b"No question has an image" in files["tables/attention.md"]
    assert set(pd.read_csv(io.BytesIO(files["tables/probe_layers.csv"]))["not_made"]) == {probed.NO_SHARED_LABELS}
