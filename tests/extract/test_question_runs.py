"""A study of questions, from its file to the activation files, and what each change costs the model."""

import json
import shutil
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
import tiny_models
from helpers import custom, read_all, run_models, tiny_config, write_json
from measuring import ModelWork
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForImageTextToText

from routeprobe.extract import measure

TABLE = {"table_column_names": ["Tree", "Height"], "table_content_values": [["Oak", "12"], ["Elm", "1"]]}
QUESTIONS = [
    {"id": "tall", "question": "How tall is the oak?", "answer": "12", "image": "wide.png", **TABLE},
    {"id": "two", "question": "Which is taller?", "answer": "Oak", "image": ["wide.png", "tall.png"]},
    {"id": "choice", "question": "Which is shorter?", "answer": "B", "options": ["Oak", "Elm"], "image": "twin.png"}
    | TABLE,
]


class Study(ModelWork):
    def __init__(self, model, images, folder, monkeypatch):
        super().__init__(monkeypatch)
        self.questions, self.folder = deepcopy(QUESTIONS), shutil.copytree(images, folder / "data")
        self.config = tiny_config(model, folder / "out", answers={"rule": "relaxed"}, errors={"enabled": False})

    def settings(self):
        return self.config | {"dataset": custom(self.folder / "questions.json", self.questions)}

    def run(self, **changes):
        self.forget()
        folder = run_models(self.settings() | changes)
        return {path.stem: read_all(path) for path in folder.glob("activations/tiny/*.h5")}


@pytest.fixture
def study(tiny, images, tmp_path, monkeypatch):
    return Study(tiny("llava"), images, tmp_path, monkeypatch)


def texts(file, name):
    return [text.decode() for text in file[name]]


def assert_same(files, others):
    assert files.keys() == others.keys()
    for condition, file in files.items():
        for name in ("margin", "lens", "hidden/last"):
            np.testing.assert_allclose(file[name], others[condition][name], atol=1e-4, err_msg=name)
        assert texts(file, "response") == texts(others[condition], "response")


def test_each_condition_holds_its_own_questions_with_their_answers_and_images(study, capsys):
    files = study.run()
    assert {name: texts(file, "claim_id") for name, file in files.items()} == {
        "table": ["tall", "choice"],
        "basic_chart": ["tall", "two", "choice"],
        "claim_only": ["tall", "two", "choice"],
        "table_turned": ["choice"],
        "basic_chart_turned": ["choice"],
    }
    chart, turned = files["basic_chart"], files["basic_chart_turned"]
    assert (texts(chart, "answer"), texts(chart, "foil")) == (["12", "Oak", "B"], ["1", "Other", "A"])
    assert (texts(turned, "answer"), texts(turned, "foil"), chart["label"].tolist()) == (["A"], ["B"], [1, 1, 1])
    none, (second,), _ = map(json.loads, chart["further_images"])
    assert (none, bytes(chart[f"evidence/{second}"])) == ([], (study.folder / "tall.png").read_bytes())
    assert "unparsed" not in capsys.readouterr().out


def test_only_a_change_to_what_is_shown_or_forced_reaches_the_model(study, tmp_path):
    before = study.run()
    study.questions[0] |= {"id": "renamed", "group": "other"}
    study.run(answers={"rule": "exact"})
    assert study.loads == 0

    study.questions[0]["answer"] = "1"
    after = study.run()
    assert study.read == ["renamed"] * 3
    # The answer and its foil have changed places.
    np.testing.assert_allclose(after["table"]["margin"], before["table"]["margin"] * [-1, 1], atol=1e-4)

    study.questions[1]["image"][1] = "twin.png"
    after = study.run()
    assert study.read == ["two"]
    assert_same(after, study.run(output=str(tmp_path / "fresh")))


def test_a_variant_and_an_adapter_run_only_what_they_change(study, tiny, tmp_path):
    before = study.run()
    (tmp_path / "chart.txt").write_text("Look. {question}")
    study.run(variants={"terse": {"prompts": {"chart": str(tmp_path / "chart.txt")}}})
    assert sorted(study.read) == ["choice", "choice", "tall", "two"]

    model = AutoModelForImageTextToText.from_pretrained(tiny("llava"))
    get_peft_model(model, LoraConfig(r=2, target_modules=["o_proj"], init_lora_weights=False)).save_pretrained(
        tmp_path / "lora"
    )
    study.config["model_registry"]["tiny"]["adapter"] = str(tmp_path / "lora")
    assert (study.run()["basic_chart"]["margin"] != before["basic_chart"]["margin"]).all()


def test_a_run_goes_on_where_it_stopped(study, tmp_path, monkeypatch):
    study.config["extraction"] = {"batch_size": 1}
    whole = study.run(output=str(tmp_path / "whole"))
    count, read_claims = len(study.read), measure.read_claims

    def stopping(*arguments):
        if len(study.read) == 3:
            raise KeyboardInterrupt
        return read_claims(*arguments)

    monkeypatch.setattr(measure, "read_claims", stopping)
    with pytest.raises(KeyboardInterrupt):
        study.run()
    monkeypatch.setattr(measure, "read_claims", read_claims)
    assert_same(study.run(), whole)
    assert len(study.read) == count - 3


def test_the_pilot_scores_each_response(study, command, tmp_path):
    folder = tiny_models.build("llava", tmp_path / "model", edit=tiny_models.always_says("B"))
    settings = study.settings() | {"generation": {"max_new_tokens": 1}}
    settings["model_registry"]["tiny"]["checkpoint"] = str(folder)
    printed = command("check", "--pilot", "--configfile", write_json(tmp_path / "study.yaml", settings))
    assert "5 extraction(s)" in printed
    assert "stated answer 'B': 'Which is shorter?'\n    response (cut off): 'B'\n    right by the rule" in printed
    assert "2 of 5 answers are right by the rule, and 2 in substance." in printed


def test_a_check_of_logs_alone_imports_no_torch(tmp_path):
    write_json(tmp_path / "log.json", [{"question": "How tall?", "answer": "12", "prediction": "12"}])
    write_json(tmp_path / "study.yaml", {"models": [], "responses": {"theirs": "log.json"}})
    program = "import sys; from routeprobe.cli import main; main(); assert 'torch' not in sys.modules"
    arguments = [sys.executable, "-c", program, "check", "--pilot", "--configfile", "study.yaml"]
    assert "nothing to pilot" in subprocess.check_output(arguments, cwd=tmp_path, text=True)
