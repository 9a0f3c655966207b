"""Tuning within a study, on a tiny random model. It learns the form of an answer in a few steps, which is enough."""

import json
import shutil
from io import BytesIO
from itertools import product
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import custom, planned, run_models, run_tasks, tiny_config, write_json
from peft import PeftModel
from PIL import Image
from pretend_devices import spread, two_gpus
from safetensors.torch import load_file
from transformers import AutoModelForImageTextToText

from routeprobe.commands.clean import clean_output
from routeprobe.config.parse import parse_settings
from routeprobe.config.tuned import COMPARE, note_in
from routeprobe.core.archives import read_files
from routeprobe.core.errors import InputError
from routeprobe.data.split import split_of
from routeprobe.extract import job
from routeprobe.model.decoding import end_tokens
from routeprobe.report.analyse import PAGE_PART, Analyse
from routeprobe.trials.job import reader_for
from routeprobe.tuning import training
from routeprobe.tuning.job import Tune
from routeprobe.tuning.sets import _has_words, drawn_sets, prompts_of
from routeprobe.tuning.tuning import WEIGHTS, Tuning

ADAPTER = "adapters/tiny/basic_chart"
TUNING = {
    "enabled": True,
    "parts": ["projector", "decoder"],
    "steps": 9,
    "batch": 4,
    "rank": 4,
    "rate": 0.03,
    "sets": 0,
}


def evidence(folder, number):
    pixels = np.random.default_rng(number).integers(0, 256, (8, 8, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(folder / f"{number}.png")
    rows = [[name, str(10 + 7 * place + number)] for place, name in enumerate(("Oak", "Elm", "Ash", "Fir"))]
    return {"basic_chart": f"{number}.png", "table_column_names": ["Tree", "Height"], "table_content_values": rows}


def claims_config(model, folder, flipped=()):
    folder.mkdir(exist_ok=True)
    claims = [
        {"id": (id := f"{word}{number}"), "claim": word, "label": (word == "Up") != (id in flipped)}
        | evidence(folder, number)
        for number, word in product(range(8), ("Up", "Down"))
    ]
    for name, text in {
        "system": "",
        "chart": "{claim}?",
        "table": "{table} {claim}?",
        "claim_only": "{claim}?",
    }.items():
        (folder / name).write_text(text)
    return tiny_config(
        model,
        folder / "results",
        dataset=custom(folder / "claims.json", claims),
        formats=["basic_chart"],
        prompts={name: str(folder / name) for name in ("system", "chart", "table", "claim_only")},
        answers={"supported": "Y", "refuted": "N", "prefix": ""},
        chain_of_thought=False,
        tuning=TUNING,
        **{name: {"enabled": False} for name in ("diagnosis", "controls", "errors")},
    )


def section(config, name):
    """A section's files, made now."""
    plan = planned(config)
    [(path, step)] = [
        (path, step)
        for path, step in plan.steps.items()
        if isinstance(step.task, Analyse) and step.task.section_name == name
    ]
    step.task.run(plan.output / path)
    return read_files(plan.output / path)


def table(files, name):
    return pd.read_csv(BytesIO(files[f"tables/{name}.csv"]))


def is_tune(step):
    return isinstance(step.task, Tune)


@pytest.fixture(scope="module")
def tuned(tiny, tmp_path_factory):
    """The settings, and the task that tuned the model."""
    config = claims_config(tiny("llava"), tmp_path_factory.mktemp("tuned"))
    [task] = [step.task for step in planned(config).steps.values() if is_tune(step)]
    run_models(config)
    return config, task


def opened(config, task) -> Tuning:
    return task.open(planned(config).dataset)


def test_the_scored_responses_are_those_of_plain_peft(tuned, tiny):
    tuning = opened(*tuned)
    reader, _ = reader_for(tuned[1].model_runs[0], tuning.untuned.revision)
    model = PeftModel.from_pretrained(AutoModelForImageTextToText.from_pretrained(tiny("llava")), tuning.public)
    labels, right, ends = (
        {one.id: one.label for one in tuning.dataset.claims},
        [],
        end_tokens(reader.model, reader.encoder),
    )
    for id, request in tuning.held_out()["basic_chart"].items():
        inputs = reader.encoder.encode(request.prompt).inputs
        tokens = model.generate(**inputs, max_new_tokens=3, do_sample=False, eos_token_id=list(ends))
        said = reader.encoder.decode(tokens[0, inputs["input_ids"].shape[1] :].tolist())
        assert tuning.replies(tuning.note).find(request).text == said
        right.append(tuning.settings.answers.read(said) == labels[id])
    files = section(tuned[0], "remedies")
    [row] = table(files, "remedies").to_dict("records")
    assert (row["remedy"], row["n"], row["accuracy_after"]) == ("tuning", 8, np.mean(right))
    checks = table(files, "tuning")
    assert set(checks["part"]) == {"projector", "decoder", "projector and decoder"}
    assert checks[checks["is_chosen"]]["validation_accuracy"].item() == checks["validation_accuracy"].max() > 0
    page = json.dumps(json.loads(files[PAGE_PART]), ensure_ascii=False)
    assert COMPARE in page
    assert "need not be the part at fault" in page
    assert not any(map(is_tune, planned(tuned[0]).steps.values()))


def test_neither_a_kill_nor_the_held_out_answers_change_the_adapter(tuned, tiny, tmp_path, monkeypatch):
    first = opened(*tuned)
    config, real, steps = claims_config(tiny("llava"), tmp_path, first.split.held_out), training.Trainer.step, []

    def step(*arguments):
        steps.append(None)
        if len(steps) == 14:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(training.Trainer, "step", step)
    with pytest.raises(KeyboardInterrupt):
        run_models(config)
    output = run_tasks(planned(config), Tune).output
    assert len(steps) == 3 * TUNING["steps"] + 2  # Only the two since the last check are taken again.
    assert note_in(output / ADAPTER) == first.note
    assert (output / ADAPTER / WEIGHTS).read_bytes() == (first.public / WEIGHTS).read_bytes()


def test_a_deleted_adapter_comes_back_without_training(tuned, monkeypatch):
    tuning = opened(*tuned)
    shutil.rmtree(tuning.public)
    monkeypatch.delattr(training.Trainer, "step")
    run_tasks(planned(tuned[0]), Tune)
    assert tuning.is_published
    assert (tuning.public / WEIGHTS).stat().st_mode == (tuning.public / "adapter_config.json").stat().st_mode


def test_one_line_sets_the_tuned_model_beside_its_base_on_held_out_charts(tuned):
    config = tuned[0] | {"tuning": TUNING | {"compare": True}, "errors": {}}
    plan = planned(config)
    assert plan.settings.models == ["tiny", "tiny-tuned"]
    assert plan.dataset.paired == opened(*tuned).split.held_out
    assert run_models(config) == planned(tuned[0]).output / "tuned"
    changes = table(section(config, "errors"), "error_changes")
    assert set(zip(changes["model"], changes["baseline_model"], changes["n"], strict=True)) == {
        ("tiny-tuned", "tiny", 8)
    }
    assert changes["fixed"].sum() > 0


def copied(config, folder):
    """The settings of a copy of the study, and its adapter's folder."""
    config = config | {"output": str(shutil.copytree(config["output"], folder / "copy"))}
    return config, Path(config["output"], ADAPTER)


def test_the_comparison_is_with_the_weights_that_were_tuned(tuned, tmp_path):
    config = tuned[0] | {"tuning": {"compare": True}}
    assert parse_settings(config).model_registry["tiny"].revision is None
    on_hub = parse_settings(config | {"model_registry": {"tiny": {"checkpoint": "owner/tiny", "revision": "main"}}})
    assert [on_hub.model_registry[name].revision for name in on_hub.models] == [opened(*tuned).untuned.revision] * 2
    changed = shutil.copytree(config["model_registry"]["tiny"]["checkpoint"], tmp_path / "changed")
    (changed / "generation_config.json").write_text("{}")
    with pytest.raises(InputError, match="have changed since it was tuned"):
        parse_settings(config | {"model_registry": {"tiny": {"checkpoint": str(changed)}}})


def test_clean_removes_earlier_tunings_but_no_public_or_unfinished_one(tuned, tmp_path):
    config, adapter = copied(tuned[0] | {"tuning": TUNING | {"steps": 5, "enabled": None}}, tmp_path)
    [task] = [one.task for one in planned(config | {"tuning": TUNING | {"steps": 5}}).steps.values() if is_tune(one)]
    unfinished = opened(config, task).folder / "progress.pt"
    earlier = [
        unfinished.parents[1] / "0123/adapter" / WEIGHTS,
        adapter.parents[1] / "gone/.saved/table/4/progress.pt",
    ]
    for path in (unfinished, *earlier):
        write_json(path, "")
    files = set(adapter.parents[1].rglob("*.*"))
    clean_output(planned(config).settings, with_model_work=False)
    assert all(map(Path.exists, files))
    clean_output(planned(config).settings, with_model_work=True)
    assert {path for path in files if not path.exists() and path.name != ".saved"} == set(earlier)


def test_the_job_gives_the_same_adapter_on_two_gpus_that_run_out_of_memory(tiny, tmp_path, monkeypatch):
    config, load, failures = claims_config(tiny("llava"), tmp_path), job.load_model, []
    config["tuning"] = TUNING | {"parts": ["decoder"], "steps": 6}
    config["model_registry"]["tiny"] |= {"dtype": "float32"}

    def run_out(layer, args):
        if torch.is_grad_enabled() and not failures:
            failures.append(len(args[0]))
            raise torch.OutOfMemoryError

    def load_on_gpus(name, checkpoint, placement):
        model = spread(load(name, checkpoint, placement._replace(gpus=0)))
        model.get_decoder().layers[-1].register_forward_pre_hook(run_out)
        return model

    on_cpu = run_models(config)
    shutil.rmtree(on_cpu / "replies", ignore_errors=True)
    expected = (on_cpu / "adapters").rename(tmp_path / "adapters").parent / ADAPTER
    config["model_registry"]["tiny"]["gpus"] = 2
    monkeypatch.setattr(job, "load_model", load_on_gpus)
    with two_gpus():
        found = run_tasks(planned(config), Tune).output / ADAPTER
    assert failures == [TUNING["batch"]]
    assert note_in(found).chosen
    torch.testing.assert_close(*(load_file(folder / WEIGHTS) for folder in (found, expected)), atol=1e-3, rtol=1e-2)
    assert not any(map(is_tune, planned(config).steps.values()))


def test_nothing_is_trained_where_no_validation_answer_is_left_to_fix(tuned, tmp_path, monkeypatch):
    config, adapter = copied(tuned[0] | {"tuning": {"enabled": True}}, tmp_path)
    said = {one.id: "Y" if one.label == "Supported" else "N" for one in opened(*tuned).validation}
    for path in (Path(config["output"], "activations/tiny")).rglob("*.h5"):
        with h5py.File(path, "r+") as file:
            file["response"][:] = [said.get(id, "") for id in file["claim_id"].asstr()]
    monkeypatch.delattr(training.Trainer, "step")
    run_tasks(planned(config), Tune)
    assert (note_in(adapter).checks, note_in(adapter).chosen) == ([], None)
    assert b"Nothing was trained: the untuned model had all 2" in section(config, "remedies")[PAGE_PART]


def test_a_tuned_model_that_joins_the_study_is_not_compared_on_what_it_saw(tuned):
    config, entry = tuned[0] | {"errors": {"enabled": True}}, tuned[0]["model_registry"]["tiny"]
    config["model_registry"] = {"tiny": entry, "again": entry | {"adapter": str(opened(*tuned).public)}}
    config["models"] = ["tiny", "again"]
    assert not any(map(is_tune, planned(config).steps.values()))
    run_models(config)
    assert set(table(section(config, "errors"), "error_changes")["n"]) == {8}


def test_sets_come_from_training_tables_and_only_where_they_can_be_read(tuned):
    tuning = opened(*tuned)
    reader, _ = reader_for(tuned[1].model_runs[0], tuning.untuned.revision)
    sets = drawn_sets(tuning, reader, "compare", 1)
    assert len(sets) == 4
    assert {one.cut_from for one in sets} <= {one.table.key for one in tuning.training}
    tokenizer = reader.encoder.tokenizer
    tokenizer.unk_token = tokenizer.convert_ids_to_tokens(tokenizer.encode(sets[0].claim)[2])
    assert not _has_words(reader, prompts_of(tuning, sets))


def test_on_questions_with_sets_where_nothing_helps(tiny, tmp_path):
    questions = [
        {"question": "Is Oak higher than Elm?", "answer": "No"} | evidence(tmp_path, number) for number in range(4)
    ]
    config = tiny_config(
        tiny("llava"),
        tmp_path / "results",
        dataset=custom(tmp_path / "questions.json", questions),
        formats=["basic_chart"],
        tuning=TUNING | {"parts": ["decoder"], "steps": 1, "batch": 2, "rate": 1e-9, "sets": 1},
        **{name: {"enabled": False} for name in ("diagnosis", "errors")},
    )
    output = run_models(config)
    note = note_in(output / ADAPTER)
    assert (note.chosen, note.skills, [check.drawn for check in note.checks]) == (None, ["compare"], [0, 4])
    assert not any(one.any() for name, one in load_file(output / ADAPTER / WEIGHTS).items() if "lora_B" in name)
    files = section(config, "question_remedies")
    [row] = table(files, "remedies").to_dict("records")
    assert (row["n"], row["fell_back"], row["change"], row["helps"]) == (2, 2, 0, False)
    assert "no tuning helped" in row["chosen"]
    assert b"No remedy is shown to help" in files[PAGE_PART]
    assert len(split_of(planned(config).dataset, planned(config).settings).training) == note.training
    with pytest.raises(InputError, match="no adapter that helped"):
        planned(config | {"tuning": {"compare": True}})
