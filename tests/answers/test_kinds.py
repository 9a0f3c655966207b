"""A kind of answer is one file, and the docs say truly what the parser reads."""

import os
import re
import subprocess
import sys

import pandas as pd
import pytest
import tiny_models
from helpers import ROOT, copy_checkout, custom, inline_claims, make_prompt, read_all, tiny_config
from reference import PlainModel

from routeprobe import parse_answer
from routeprobe.config.parse import parse_settings


def test_the_docs_new_kind_of_answer_runs_a_study(tmp_path):
    example = re.search(r"```python\n(# (answers/\w+\.py)\n.*?)```", (ROOT / "docs/development.md").read_text(), re.S)
    workflow = copy_checkout(tmp_path / "checkout") / "workflow"
    (workflow / "routeprobe" / example[2]).write_text(example[1])
    model = tmp_path / "model"
    tiny_models.build("llava", model, edit=tiny_models.always_says("7"))
    claims = [claim | {"label": "true" if n < 5 else "Unlikely"} for n, claim in enumerate(inline_claims(8))]
    config = tiny_config(model, tmp_path / "out", dataset=custom(tmp_path / "claims.json", claims), formats=["table"])
    # `supported` stands in config.yaml, so every study has it.
    config["answers"] = {"kind": "percent", "threshold": 80, "supported": "Supported"}
    config |= {"generation": {"max_new_tokens": 2}, "controls": {"enabled": False, "bootstrap": 100}}
    subprocess.run(
        [sys.executable, "-c", f"import helpers\nwith helpers.blank_figures(): helpers.run_study({config!r})"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(workflow), str(ROOT / "tests")])},
        check=True,
    )

    predictions = pd.read_csv(tmp_path / "out/tables/predictions.csv").query("format == 'table'")
    assert predictions["label"].tolist() == ["Likely"] * 5 + ["Unlikely"] * 3
    assert (set(predictions["response"]), set(predictions["answer"])) == ({77}, {"Unlikely"})
    scores = pd.read_csv(tmp_path / "out/tables/model_accuracy.csv").iloc[0]
    assert scores[["accuracy", "said_unlikely"]].tolist() == [3 / 8, 8]
    assert b"any whole number from 0" in read_all(tmp_path / "out/activations/tiny/table.h5")["prompt"][0]
    # This model ignores its prompt, so any prompt gives its margin.
    plain = PlainModel(model, None, answers=("<ans> 100", "<ans> 0"))
    assert predictions["margin"].tolist() == pytest.approx([plain.margin(make_prompt("Any."))] * 8, rel=1e-3)


def test_an_unknown_kind_is_refused_by_name():
    with pytest.raises(ValueError, match="answers: unknown kind 'prose'; there are binary"):
        parse_settings({"answers": {"kind": "prose"}})


def test_the_docs_examples_are_read_as_shown():
    rows = re.findall(r"^\| `(.*)` \| (Supported|Refuted|None) \|$", (ROOT / "docs/answers.md").read_text(), re.M)
    assert len(rows) > 5
    assert [(response, str(parse_answer(response))) for response, _ in rows] == rows
