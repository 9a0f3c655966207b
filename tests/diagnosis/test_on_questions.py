"""The diagnosis in a study of questions: which sets are run, how they are asked, and what is said of them."""

import json
import shutil

import h5py
import numpy as np
import pytest
from benchmarks.toy_llava import new_model, new_processor
from helpers import activations, custom, planned, run_models, table_of, tiny_config

from routeprobe.analyses.diagnosis import questions as diagnosis
from routeprobe.config.settings import MAIN
from routeprobe.diagnosis.reproduction import reproduction
from routeprobe.results.questions import QuestionResults
from routeprobe.store.activations import ClaimsView

TABLE = {
    "table_column_names": ["Tree", "Height"],
    "table_content_values": [["Oak", "80"], ["Elm", "30"], ["Ash", "45"]],
}
SUM = {"question": "What is the sum of Oak and Elm?", "answer": "110"}
READ = {"question": "What is the height of Ash?", "answer": "45"}


def study(model, folder, questions, **changes):
    questions = [TABLE | one | {"id": f"q{number}"} for number, one in enumerate(questions)]
    lean = {"diagnosis": {"sets": 8}, "errors": {"enabled": False}, "generation": {"max_new_tokens": 1}}
    dataset = custom(folder / "questions.json", questions)
    return tiny_config(model, folder / "out", dataset=dataset, **lean | {"formats": ["table"]} | changes)


def results_of(config):
    plan = planned(config)
    return QuestionResults(plan.output, plan.studies[MAIN])


def ran(config):
    files = activations(config, "table").parent.glob("sets_*.h5")
    return {path.stem for path in files if not ClaimsView(path).not_made}


@pytest.fixture(scope="module")
def finished(tiny, tmp_path_factory):
    """A model that gets every question wrong, in the user's own template."""
    folder = tmp_path_factory.mktemp("questions")
    (folder / "chart.txt").write_text("Q: {question} A:")
    own = {"formats": ["basic_chart"], "prompts": {"chart": str(folder / "chart.txt")}}
    config = study(tiny("llava"), folder, [SUM] * 4 + [READ], **own)
    run_models(config)
    return config


def test_only_the_sets_of_the_errors_are_drawn_and_run_and_nothing_is_left_to_do(finished):
    assert ran(finished) == {"sets_difference_4x1_basic_chart"}
    assert len(list((planned(finished).output / "data/images").glob("*.png"))) == 1 + 16
    assert not planned(finished).runs.missing


def test_the_sets_are_asked_in_her_template_and_the_margin_is_yes_against_no(finished):
    sets = ClaimsView(activations(finished, "sets_difference_4x1_basic_chart"))
    assert all("Q: Height for" in prompt and "yes or no. A:" in prompt for prompt in sets.read("prompt"))
    assert (set(sets.read("answer")), set(sets.read("foil")), sets.labels.mean()) == ({"Yes"}, {"No"}, 0.5)
    assert sets.in_whole_sets.all()


def test_a_stage_stands_beside_the_errors_and_is_not_their_reason(finished, tmp_path):
    config = finished | {"output": str(shutil.copytree(finished["output"], tmp_path / "out"))}
    with h5py.File(activations(config, "sets_difference_4x1_basic_chart"), "r+") as file:
        file["response"][:] = ["Yes."] * 32
        file["margin"][:] = 3 + 2 * file["label"][:]
    results = results_of(config)
    (row,) = table_of(results, "diagnosis").to_dict("records")
    beside = ("skill", "stands_for", "questions", "errors", "all_errors", "own_accuracy")
    assert [row[name] for name in beside] == ["difference", "sum", 4, 4, 5, 0]
    assert [row[name] for name in ("preferred", "answered", "unparsed", "reproduced")] == [1, 0.5, 0, "yes"]
    assert np.isfinite(row["encoder"])
    (finding,) = diagnosis.findings(results)
    assert "makes 4 of its 5 errors" in finding.statement
    assert "does not explain the model's errors on the study's own questions" in finding.statement


def test_other_errors_or_a_named_skill_run_further_sets_and_none_again(tiny, tmp_path):
    run_models(config := study(tiny("llava"), tmp_path, [SUM]))
    first = activations(config, "sets_difference_4x1_table").stat().st_ino
    named = planned(config | {"diagnosis": {"sets": 8, "skills": ["difference", "trend"]}}).runs.missing
    assert [one.run.condition.name for one in named] == ["sets_trend_4x1_table"]
    run_models(config := study(tiny("llava"), tmp_path, [SUM, READ]))
    assert ran(config) == {"sets_difference_4x1_table", "sets_read_4x1_table"}
    assert activations(config, "sets_difference_4x1_table").stat().st_ino == first
    (tmp_path / "questions.json").unlink()
    assert table_of(results_of(config), "diagnosis")[["skill", "sets"]].values.tolist() == [
        ["difference", 8],
        ["read", 8],
    ]


@pytest.mark.parametrize("fault", ["context", "vocabulary"])
def test_sets_that_the_model_cannot_read_do_not_break_the_study(tiny, tmp_path, fault):
    model = tmp_path / "model"
    if fault == "context":
        config = json.loads((shutil.copytree(tiny("llava"), model) / "config.json").read_text())
        config["text_config"]["max_position_embeddings"] = 190
        (model / "config.json").write_text(json.dumps(config))
        asked = {"question": "Which?", "answer": "Oak"}
    else:
        processor, asked = new_processor(), {"question": "higher?", "answer": "Oak"}
        for part in (processor, new_model(processor.tokenizer, 0)):
            part.save_pretrained(model)
    run_models(config := study(model, tmp_path, [asked], diagnosis={"sets": 8, "skills": ["count"]}))
    (row,) = table_of(results_of(config), "diagnosis").to_dict("records")
    assert np.isnan(row["answered"])
    assert {"context": "context of 190 tokens", "vocabulary": "'Yes'"}[fault] in row["not_made"]
    assert not planned(config).runs.missing


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({}, "yes"),
        ({"diagnosis": "used"}, "no"),
        ({"own_accuracy_low": 0.9}, "no"),
        ({"answered_high": 0.85}, "unclear"),
        ({"unparsed": 0.9}, "unclear"),
        ({"errors": 0}, ""),
        ({"answered": np.nan}, ""),
    ],
)
def test_whether_the_drawn_sets_reproduce_the_failure(changes, verdict):
    row = {"diagnosis": "not seen", "answered": 0.5, "answered_high": 0.6, "unparsed": 0, "errors": 9}
    assert reproduction(row | {"own_accuracy_low": 0.2} | changes).verdict == verdict
