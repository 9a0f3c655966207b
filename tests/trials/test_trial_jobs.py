"""The trials of tiny models, from the plan to `tables/errors`."""

import json
import shutil

import pytest
import tiny_models
import torch
from helpers import CPU, custom, make_prompt, open_reader, planned, run_models, table_of, tiny_config, write_json
from PIL import Image

from routeprobe.asking.responder import Failure, Reply, Request
from routeprobe.config.settings import MAIN, GenerationSettings
from routeprobe.extract import checked_run, job
from routeprobe.model import image_features
from routeprobe.plan.planner import Plan
from routeprobe.plan.trial_steps import with_errors_decided
from routeprobe.results.errors import explanations
from routeprobe.results.questions import QuestionResults
from routeprobe.results.results import Results
from routeprobe.trials.job import MeasureAndTry
from routeprobe.trials.local import LocalResponder


def table(oak, elm):
    return {"table_column_names": ["Tree", "Height"], "table_content_values": [["Oak", oak], ["Elm", elm]]}


QUESTIONS = [
    {"id": "right", "question": "How tall is Oak?", "answer": "7", "image": "wide.png", **table("7", "2")},
    {"id": "read well", "question": "What is the sum of Oak and Elm?", "answer": "14", "image": "twin.png"}
    | table("7", "7"),
    {"id": "misread", "question": "How tall is Elm?", "answer": "3", "image": "tall.png", **table("9", "3")},
    {"id": "doubtful", "question": "How tall is the Oak?", "answer": "55", "image": "wide.png", **table("7", "2")},
    {"id": "share", "question": "What share is it?", "answer": "0.07", "image": "tall.png"},
]


@pytest.fixture(scope="module")
def sevens(tmp_path_factory):
    """A model that says 7 to everything, and then ends."""
    folder = tiny_models.build("llava", tmp_path_factory.mktemp("sevens"), edit=tiny_models.always_says("7"))
    path = folder / "generation_config.json"
    seven = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]["7"]
    return write_json(path, json.loads(path.read_text()) | {"eos_token_id": seven}).parent


@pytest.fixture(scope="module")
def asked(sevens, images, tmp_path_factory):
    """A finished study's settings, and how often it loaded the model."""
    folder = shutil.copytree(images, tmp_path_factory.mktemp("asked") / "data")
    config = tiny_config(shutil.copytree(sevens, folder / "model"), folder.parent / "out")
    config["dataset"], loads, load = custom(folder / "questions.json", QUESTIONS), [], job.load_model
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "load_model", lambda *arguments: loads.append(1) or load(*arguments))
        run_models(config)
    return config, len(loads)


def results(config):
    plan = planned(config)
    return (QuestionResults if plan.settings.asks_questions else Results)(plan.output, plan.studies[MAIN])


def causes(config, model="tiny", format="basic_chart"):
    rows = table_of(results(config), "errors").query("model == @model and format == @format")
    return {row.id: (row.cause, row.missing) for row in rows.itertuples()}


def trial_jobs(plan):
    return [name for name, step in plan.steps.items() if isinstance(step.task, MeasureAndTry)]


def test_a_study_of_questions_explains_every_wrong_answer_with_one_loading(asked):
    config, loads = asked
    assert loads == 1
    found = {
        "read well": ("reasoning", ""),
        "misread": ("misread and reasoning", ""),
        "doubtful": ("unexplained", "the cells that it needs were not found"),
    }
    assert causes(config) == found | {"share": ("form", "")}
    assert causes(config, format="table") == found
    sample = table_of(results(config), "right_answer_trials").query("format == 'basic_chart'")
    assert sample[["id", "read", "from_table", "enlarged"]].to_numpy().tolist() == [["right"] * 3 + ["not made"]]


@pytest.mark.parametrize("change", [{}, {"answers": {"rule": "exact"}}, {"probe": {"C": 3}}, {"errors": {"sample": 0}}])
def test_other_settings_ask_nothing_again(asked, change):
    assert not trial_jobs(planned(asked[0] | change))


def test_other_image_options_ask_for_the_readings_again_from_a_model_that_is_checked_on_images(
    asked, tmp_path, monkeypatch
):
    entry = asked[0]["model_registry"]["tiny"] | {"image": {"do_normalize": False}}
    output = shutil.copytree(asked[0]["output"], tmp_path / "out")
    checked, requests, check, respond = [], [], checked_run.checked_reader, LocalResponder.respond
    monkeypatch.setattr(checked_run, "checked_reader", lambda *given: checked.append(given[3]) or check(*given))
    monkeypatch.setattr(LocalResponder, "respond", lambda self, given: requests.extend(given) or respond(self, given))
    run_models(asked[0] | {"output": str(output), "model_registry": {"tiny": entry}})
    assert any(one.prompt.image and "value of Elm" in one.prompt.text_of("claim") for one in requests)
    assert checked[-1][0].image


def test_missing_trials_get_a_job_on_the_gpu_nodes_but_fetch_no_weights(asked, tmp_path):
    (tmp_path / "read.txt").write_text("Read off {cell}.")
    config = asked[0] | {"prompts": {"read": str(tmp_path / "read.txt")}}
    assert [name.split("/")[1] for name in trial_jobs(planned(config))] == ["intervene"]
    assert list(planned(config).trials.most_requests()) == [("tiny", 11)]  # Four cells twice, and three tables.
    folder = tmp_path.parent / asked[0]["model_registry"]["tiny"]["checkpoint"]
    away = folder.rename(tmp_path / "away")
    try:
        assert not trial_jobs(planned(config))
        assert causes(config)["misread"] == ("unexplained", "the weights are not on this machine")
        assert causes(asked[0])["misread"] == ("misread and reasoning", "")
    finally:
        away.rename(folder)


def test_a_log_is_explained_only_where_its_stand_in_gave_the_same_answer(asked, tmp_path):
    said = {"right": "seven", "read well": "7.", "misread": "5", "doubtful": "7"}
    log = write_json(tmp_path / "log.json", [{"id": id, "response": text} for id, text in said.items()])
    config = asked[0] | {
        "responses": {"log": str(log)},
        "output": str(shutil.copytree(asked[0]["output"], tmp_path / "o")),
    }
    run_models(config)
    alone = causes(config, "log")
    assert alone["right"] == ("form", "")
    assert alone["misread"] == ("unexplained", "a log has no weights, and errors.stand_ins names no model for it")
    assert {one.id: one.doubt for one in explanations(results(config))[-1].wrong if one.doubt} == {"doubtful": "7"}

    config["errors"] = {"stand_ins": {"log": "tiny"}}
    assert causes(config, "log")["read well"] == ("reasoning", "")
    assert causes(config, "log")["misread"] == ("unexplained", "its stand-in, tiny, did not give this answer")
    explained = explanations(results(config))[-1]
    assert explained.stand_in == ("tiny", 4, 3, 3, 2)
    assert not any(one.doubt for one in explained.wrong)  # A log and its stand-in are one model.
    changes = table_of(results(config), "error_changes")  # The misreading that was not reproduced is no gain.
    assert changes["cause"][changes["difference"].notna()].tolist() == ["form"]


def test_claims_get_the_trials_only_when_asked_and_then_need_no_probe(sevens, tmp_path):
    config = tiny_config(sevens, tmp_path, answers={"supported": "7", "refuted": "8", "prefix": ""})
    config |= {"formats": ["basic_chart"], "diagnosis": {"enabled": False}, "chain_of_thought": False}
    config |= {"dataset": {"source": "comparisons", "limit": 8}, "controls": {"enabled": False}}
    assert not trial_jobs(planned(config))
    plan = Plan(with_errors_decided(planned(config).settings, is_target=True))
    (archive,) = plan.steps[plan.targets()["errors"][0]].inputs
    assert not any(name.startswith("store/") for name in plan.steps[archive].inputs)

    config["errors"] = {"enabled": True}
    run_models(config)
    assert [cause for cause, _ in causes(config).values()] == ["misread and reasoning"] * 4
    shutil.rmtree(tmp_path / "data")
    assert set(causes(config).values()) == {("unexplained", "the dataset is not on this machine")}


def respond(reader, requests):
    responder = LocalResponder(lambda: (reader, CPU), GenerationSettings())
    return [given for _, given in sorted(responder.respond(requests))]


@pytest.mark.parametrize(
    ("family", "options"),
    [("qwen2_5_vl", {}), ("internvl", {"max_patches": 1}), ("idefics3", {"do_image_splitting": False})],
)
def test_an_enlarged_image_has_more_tokens_and_each_size_is_encoded_once(tiny, images, family, options, monkeypatch):
    encoded, encode = [], image_features.ImageFeatures._encode
    monkeypatch.setattr(image_features.ImageFeatures, "_encode", lambda *given: encoded.append(1) or encode(*given))
    requests = [Request(make_prompt(text, "wide.png"), 3, scale) for scale in (1, 1.4) for text in ("One", "Two")]
    usual, _, larger, _ = respond(open_reader(tiny(family), images, **options), requests)
    assert larger.prompt_tokens > usual.prompt_tokens
    assert len(encoded) == 2


def test_a_reply_is_what_generate_gives_for_the_enlarged_image(tiny, images):
    from transformers import AutoModelForImageTextToText, AutoProcessor

    prompt, folder = make_prompt("One", "tall.png"), tiny("idefics3")
    reader = open_reader(folder, images, do_image_splitting=False)
    picture = Image.open(images / "tall.png").resize((140, 238))
    inputs = AutoProcessor.from_pretrained(folder)(
        text=reader.encoder.text(prompt), images=picture, return_tensors="pt"
    )
    with torch.no_grad():
        model, length = AutoModelForImageTextToText.from_pretrained(folder), inputs["input_ids"].shape[1]
        tokens = model.generate(**inputs, max_new_tokens=5, do_sample=False, repetition_penalty=1.0)[0, length:]
    assert respond(reader, [Request(prompt, 5, 1.4)]) == [
        Reply(reader.encoder.decode(tokens.tolist()), "length", length, 5)
    ]


def test_what_a_small_model_cannot_do_is_a_lasting_failure(images, tmp_path):
    folder = tiny_models.build("llava", tmp_path, edit=tiny_models.always_says("7"), max_position_embeddings=160)
    short, long = make_prompt("One", "wide.png"), make_prompt("word " * 40, "wide.png")
    requests = [Request(short, 2), Request(short, 2, 1.4), Request(long, 2), Request(short, 512)]
    fitting, *failures = respond(open_reader(folder, images), requests)
    assert fitting.text == "77"
    assert all(isinstance(one, Failure) and one.is_lasting for one in failures)
    assert [one.reason.split()[-1] for one in failures] == ["pixels", "context", "context"]
