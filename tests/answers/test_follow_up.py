"""A model is asked for its final answer only where none can be read, and the paper's score ignores that."""

import h5py
import numpy as np
import pytest
import torch
from helpers import activations, custom, inline_claims, planned, read_all, results_of, run_models, table_of, tiny_config
from reference import PlainModel

from routeprobe.analyses import follow_up
from routeprobe.analyses.paper import model_accuracy
from routeprobe.answers.thinking import with_thinking_closed
from routeprobe.extract import extraction
from routeprobe.extract import follow_up as following_up

READABLE = ["<ans> Refuted </ans> as the", "Supported.", "Supported."]


@pytest.fixture
def config(tiny, tmp_path):
    """A finished study in which three charts' responses can be read, and one ends inside its thinking."""
    config = tiny_config(tiny("qwen2_5_vl"), tmp_path / "out", formats=["basic_chart"], chain_of_thought=False)
    config |= {"dataset": custom(tmp_path / "claims.json", inline_claims(8))}
    config |= {"controls": {"enabled": False, "bootstrap": 100}, "diagnosis": {"enabled": False}}
    run_models(config)
    with h5py.File(activations(config, "basic_chart"), "r+") as file:
        file["response"][:4], file["stop_reason"][:4] = [*READABLE, "<think>A is"], ["length", "end", "end", "end"]
    return config


def plain_margin(model, prompt, lead):
    totals = []
    for answer in model.answers:
        inputs, count = model.inputs(prompt, lead + answer), len(model.tokens(answer))
        with torch.no_grad():
            steps = model.model(**inputs).logits[0, -count - 1 : -1].log_softmax(-1)
        totals.append(steps.gather(1, inputs["input_ids"][0, -count:, None]).sum().item())
    return totals[0] - totals[1]


def test_the_follow_up_equals_a_plain_pass_and_changes_nothing_that_was_stored(config, tiny, tmp_path, monkeypatch):
    before, scores = read_all(activations(config, "basic_chart")), table_of(results_of(config), "model_accuracy")
    asking = config | {"answers": {"follow_up": True}}
    monkeypatch.setattr(extraction, "measure_prompts", lambda *_: pytest.fail("the claims were extracted again"))
    run_models(asking)
    assert not planned(asking).runs.missing
    assert not planned(config).runs.missing
    after = read_all(activations(config, "basic_chart"))
    for name, values in before.items():
        np.testing.assert_array_equal(after[name], values, err_msg=name)

    plan = planned(asking)
    run = next(one.run for one in plan.runs.distinct if one.run.condition.name == "basic_chart")
    model, prompts = PlainModel(tiny("qwen2_5_vl"), run.images), run.prompts(plan.dataset)[0]
    leads = ["<think>A is\n</think>", *(response.decode() for response in after["response"][4:])]
    question = "\n\nFinal answer (Supported or Refuted):\n"
    expected = np.array([plain_margin(model, p, lead + question) for p, lead in zip(prompts[3:], leads, strict=True)])
    np.testing.assert_allclose(after["follow_up_margin"], [np.nan] * 3 + list(expected), atol=1e-4)

    results = results_of(asking)
    assert table_of(results, "model_accuracy").equals(scores)
    row, right = table_of(results, "follow_up").iloc[0], np.sum((expected > 0) == after["label"][3:])
    assert row[["read", "followed_up", "followed_up_right", "unanswered"]].tolist() == [3, 5, right, 0]
    assert row[["accuracy", "accuracy_with_follow_up"]].tolist() == [2 / 8, (2 + right) / 8]
    assert f"Basic chart {(2 + right) / 8:.1%} (5 such answers)" in next(follow_up.notices(results))


def test_after_an_edit_only_the_edited_claim_is_asked_again(config, tmp_path, monkeypatch):
    asked, ask = [], following_up.follow_up_margins
    config |= {"answers": {"follow_up": True}}
    run_models(config)
    monkeypatch.setattr(following_up, "follow_up_margins", lambda *given: asked.extend(given[-1]) or ask(*given))
    claims = inline_claims(8)
    claims[6]["claim"] = "Other words."
    run_models(config | {"dataset": custom(tmp_path / "claims.json", claims)})
    assert asked == [6, 6], "with the chart, and without evidence"
    assert np.isfinite(read_all(activations(config, "basic_chart"))["follow_up_margin"][3:]).all()
    assert not list(tmp_path.rglob("*before-follow-up*"))


def test_a_cut_is_reported_only_where_it_left_no_answer(config):
    def notices():
        return [notice for notice in model_accuracy.notices(results_of(config)) if "Basic chart" in notice]

    [notice] = notices()
    assert "5 of 8 answers are unparsed" in notice
    assert "Of the unparsed, 4 reached generation.max_new_tokens" in notice
    with h5py.File(activations(config, "basic_chart"), "r+") as file:
        file["response"][3:] = ["Refuted, as"] * 5
    assert notices() == []


@pytest.mark.parametrize(
    ("prompt", "response", "closed"),
    [("<think>\n", "Oak", "Oak\n</think>"), ("", "[THINK]Oak", "[THINK]Oak\n[/THINK]"), ("", "Oak", "Oak")],
)
def test_an_open_think_block_is_closed_before_the_question(prompt, response, closed):
    assert with_thinking_closed(prompt, response) == closed
