"""After a seeded sequence of edits, in one job or in shards, the results equal those of one job that starts afresh."""

import json
import random
import shutil
from copy import deepcopy

import numpy as np
import pytest
import tiny_models
from helpers import SHORT_PROMPTS, custom, inline_claims, planned, read_all, run_models, tiny_config, write_json
from tokenizers.pre_tokenizers import ByteLevel

from routeprobe.config.settings import MAIN
from routeprobe.results.errors import explanations
from routeprobe.results.questions import QuestionResults
from routeprobe.trials.job import MeasureAndTry

SEED = 1
JOBS = (2, 3, 1, 2, 3)
"""The number of shards in the first run, and after each round of edits."""


def table(oak, elm):
    return {"table_column_names": ["Tree", "Height"], "table_content_values": [["Oak", oak], ["Elm", elm]]}


QUESTIONS = [
    {"id": "elm", "question": "How tall is Elm?", "answer": "3", "image": "tall.png", **table("9", "3")},
    {
        "id": "sum",
        "question": "What is the sum of Oak and Elm?",
        "answer": "14",
        "image": "twin.png",
        **table("8", "6"),
    },
    {"id": "choice", "question": "Which is taller?", "answer": "A", "options": ["Oak", "Elm"], "image": "twin.png"}
    | table("8", "6"),
    {"id": "no table", "question": "What share is it?", "answer": "0.07", "image": "wide.png"},
]


def common_edits(rows, config, rng):
    """Each edit is given one of the rows, and a number that the study has not seen."""
    return [
        lambda row, new: row.update(id=f"renamed {new}"),
        lambda row, new: row.update(table(new, "3")),
        lambda row, new: rows.remove(row),
        lambda row, new: rng.shuffle(rows),
        lambda row, new: config.update(generation={"max_new_tokens": rng.choice([1, 2, 4, 5])}),
    ]


def claim_edits(rows, config, rng):
    return [
        *common_edits(rows, config, rng),
        lambda row, new: row.update(claim=f"Is it {new}?"),
        lambda row, new: rows.append(row | {"id": f"added {new}", "claim": f"It is {new}."}),
        lambda row, new: rows.insert(0, row | {"id": f"new group {new}"} | table(new, "5")),
        lambda row, new: rows.append(
            row | {"id": f"opposite {new}", "label": {"Supported": "Refuted"}.get(row["label"], "Supported")}
        ),
        lambda row, new: config.update(answers={"prefix": ""}),
    ]


def question_edits(rows, config, rng):
    def choice():
        return next((row for row in rows if "options" in row), {"options": []})

    return [
        *common_edits(rows, config, rng),
        lambda row, new: row.update(question=f"In {new}: {row['question']}"),
        lambda row, new: row.update(answer="B" if "options" in row else new),
        lambda row, new: row.update(image={"wide.png": "tall.png"}.get(row["image"], "wide.png")),
        lambda row, new: rows.append(rows[0] | {"id": f"other answer {new}", "answer": new, "options": []}),
        lambda row, new: rows.append(deepcopy(row) | {"id": f"added {new}", "question": "How tall is Oak?"}),
        lambda row, new: choice()["options"].reverse(),
        lambda row, new: config.update(answers={"rule": "exact"}),
    ]


def after_edits(rows, config, edits_of, folder):
    """Yield the settings of the edited study and of a fresh one, once both have run. Every edit is made once."""
    rng, rounds = random.Random(SEED), len(JOBS) - 1
    edits = edits_of(rows, config, rng)
    rng.shuffle(edits)
    for step, jobs in enumerate(JOBS):
        for edit in edits[step - 1 :: rounds] if step else ():
            edit(rng.choice(rows), str(rng.randrange(10, 1000)))
        config["dataset"] = custom(folder / "rows.json", rows)
        output = run_models(config | {"extraction": {"jobs_per_model": jobs}})
        assert not planned(config).runs.missing
        if step and step % 2 == 0:
            fresh = config | {"output": str(folder / f"fresh{step}")}
            shutil.copytree(output / "data/images", folder / f"fresh{step}/data/images")  # They are slow to draw.
            run_models(fresh)
            yield config, fresh


def assert_same_files(config, fresh):
    own, wanted = ({p.run.path: read_all(p.run.file) for p in planned(one).runs.distinct} for one in (config, fresh))
    assert own.keys() == wanted.keys()
    for path, data in wanted.items():
        assert data.keys() == own[path].keys()
        for name, values in data.items():
            if values.dtype.kind == "f":
                # Other neighbours in a batch move float32 in its last digits, and so float16 in its last.
                tolerance = 1e-3 if values.dtype == np.float16 else 2e-5
                np.testing.assert_allclose(own[path][name], values, atol=tolerance, err_msg=f"{path} {name}")
            elif name != "batch_size":
                np.testing.assert_array_equal(own[path][name], values, err_msg=f"{path} {name}")


def test_the_files_of_claims(tiny, tmp_path):
    config = tiny_config(tiny("llava"), tmp_path / "out", chain_of_thought=False, diagnosis={"enabled": False})
    for edited, fresh in after_edits(inline_claims(6), config | {"prompts": SHORT_PROMPTS}, claim_edits, tmp_path):
        assert_same_files(edited, fresh)


@pytest.fixture
def says_digits(tmp_path):
    """A random model that answers with a few digits, so that its answers can be explained and differ by prompt."""
    digits = [sorted(ByteLevel.alphabet()).index(str(digit)) for digit in range(10)]

    def edit(model):
        for layer in model.get_decoder().layers:
            layer.self_attn.q_proj.weight *= 8  # Sharp attention, or all prompts get much the same answer.
        head = model.get_output_embeddings().weight
        kept = head[digits[:5]].clone()
        head.zero_()
        head[digits[:5]], head[digits[5:]] = kept, -kept

    path = tiny_models.build("llava", tmp_path / "model", edit=edit) / "generation_config.json"
    return write_json(path, json.loads(path.read_text()) | {"eos_token_id": digits[::2]}).parent


def explained(config):
    plan = planned(config)
    assert not any(isinstance(step.task, MeasureAndTry) for step in plan.steps.values())
    return explanations(QuestionResults(plan.output, plan.studies[MAIN]))


def test_the_files_and_the_trials_of_questions(says_digits, images, tmp_path):
    config = tiny_config(says_digits, tmp_path / "out", answers={"rule": "relaxed"}, diagnosis={"enabled": False})
    folder, replies = shutil.copytree(images, tmp_path / "data"), set()
    for edited, fresh in after_edits(deepcopy(QUESTIONS), config, question_edits, folder):
        assert_same_files(edited, fresh)
        found = explained(fresh)
        assert explained(edited) == found
        trials = [trial for one in found for answer in one.wrong for trial in answer.trials.values()]
        replies |= {exchange.response for trial in trials for exchange in trial.exchanges}
    assert len(replies) > 3
