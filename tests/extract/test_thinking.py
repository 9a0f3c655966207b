"""The token before the answer, in tiny models whose choice of tokens follows a script."""

import shutil
from functools import partial

import h5py
import numpy as np
import pytest
import tiny_models
import torch
import transformers as tf
from helpers import CPU, activations, make_prompt, open_reader, read_all, results_of, run_models, table_of, tiny_config
from measuring import ModelWork, by_row
from mock_server import completion, serving
from reference import PlainModel

from routeprobe.analyses import result
from routeprobe.analyses.diagnosis import claims as diagnosis
from routeprobe.analyses.own_study.thinking import notices
from routeprobe.answers.binary import BINARY
from routeprobe.answers.stated import StatedAnswer
from routeprobe.config.settings import GenerationSettings
from routeprobe.core.errors import InputError
from routeprobe.diagnosis.thinking import thinking_in
from routeprobe.extract.measure import measure_prompts
from routeprobe.model.cache import Slots
from routeprobe.model.decoding import Decoder
from routeprobe.model.fast_paths import FastPath
from routeprobe.model.reasoning import reasoning_in
from routeprobe.model.tokens import PromptEncoder
from routeprobe.store.activations import ClaimsView, write_activations

END = "<|im_end|>"
# Each claim's script, and the text that should end with the token before its answer.
SCRIPTS = {
    "A is above B.": (f"<think>Oak is taller</think>\n\nYes, it is{END}", "<think>Oak is taller</think>\n\n"),
    "B is far, far below A.": (f"No{END}", None),
    "C wins.": (f"<|channel>thought\nHm<channel|>No{END}", "<|channel>thought\nHm<channel|>"),
    "Cut.": ("<think>" + "so " * 20, "<think>" + "so " * 11 + "\n</think>"),
    "Twice.": (f"a</think>b</think> c{END}", "a</think>b</think> "),
    "Stops.": (f"[THINK]a{END}", "[THINK]a\n[/THINK]"),
}
PROMPTS = [make_prompt(claim, "wide.png" if n < 4 else None) for n, claim in enumerate(SCRIPTS)]


def follow(patch, script):
    """Make the decoder choose the tokens of `script(encoded)`. All else is the model's own work."""
    start, scripts = Decoder.start, {}

    def noted_start(self, rows, batch, logits):
        for row, one in zip(rows, batch, strict=True):
            scripts[row] = iter(tokenizer.encode(script(one), add_special_tokens=False))
        return start(self, rows, batch, logits)

    def noted_init(self, reader, *arguments):
        nonlocal tokenizer
        tokenizer = reader.encoder.tokenizer
        init(self, reader, *arguments)

    def choose(self, first, logits):
        return torch.tensor([[next(scripts[one.row], 0)] for one in self.running[first:]])

    tokenizer, init = None, Decoder.__init__
    for name, method in {"__init__": noted_init, "start": noted_start, "_choose": choose}.items():
        patch.setattr(Decoder, name, method)


def assert_plain(plain, prompt, reasoning, found):
    with torch.no_grad():
        states = plain.model(**plain.inputs(prompt, reasoning), output_hidden_states=True).hidden_states
    np.testing.assert_allclose(found["hidden/before_answer"], torch.cat(states)[:, -1], rtol=0, atol=1e-4)
    plain.answers = (f"{reasoning}<ans> Supported", f"{reasoning}<ans> Refuted")
    np.testing.assert_allclose(found["thinking/margin"], plain.margin(prompt), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "lacks"),
    [("qwen3_5", None), ("gemma4", None), ("qwen2_5_vl", None), ("qwen3_5", FastPath.SLOTS), ("llava", FastPath.CACHE)],
)
def test_states_and_margin_equal_a_plain_pass_over_prompt_and_response(family, lacks, tiny, images, monkeypatch):
    reader, plain = open_reader(tiny(family), images), PlainModel(tiny(family), images)
    reader.fast_paths -= {lacks, lacks and FastPath.SLOTS}
    follow(monkeypatch, lambda encoded: SCRIPTS[encoded.prompt.claim_id][0])
    prompts, placement = PROMPTS[: 2 if lacks else None], CPU._replace(batch_size=3)
    found = by_row(measure_prompts(reader, prompts, GenerationSettings(max_new_tokens=40), placement, responses={}))
    for row, prompt in enumerate(prompts):
        if reasoning := SCRIPTS[prompt.claim_id][1]:
            assert_plain(plain, prompt, reasoning, found[row])
            assert (found[row]["thinking/status"] == "cut off") == (prompt.claim_id in ("Cut.", "Stops."))
        else:
            assert "hidden/before_answer" not in found[row]


def test_a_response_that_does_not_think_takes_no_pass_and_none_rereads_the_image(reader, monkeypatch):
    read, lengths = Slots.read, []
    monkeypatch.setattr(Slots, "read", lambda *given: lengths.append(len(given[2][0])) or read(*given))
    follow(monkeypatch, lambda encoded: SCRIPTS[encoded.prompt.claim_id][0])
    for prompt, further in ((PROMPTS[1], []), (PROMPTS[0], [1])):
        lengths.clear()
        list(measure_prompts(reader("qwen2_5_vl"), [prompt], GenerationSettings(max_new_tokens=50), CPU, responses={}))
        assert lengths[1:] == further


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    return tiny_models.with_thinking_switch(tiny_models.build("llava", tmp_path_factory.mktemp("thinker")))


def encoder_of(folder, thinking=None, tokens=(), **more):
    processor = tf.AutoProcessor.from_pretrained(folder)
    processor.tokenizer.add_tokens(list(tokens), special_tokens=True)
    return PromptEncoder(processor, processor.tokenizer.image_token_id, {}, folder, thinking=thinking, **more)


def test_the_setting_reaches_the_template_or_is_refused(thinker, tiny):
    texts = {thinking: encoder_of(thinker, thinking).text(PROMPTS[4]) for thinking in (None, True, False)}
    assert texts[True] == texts[None] + "<think>\n"
    assert texts[False] == texts[None] + "<think>\n\n</think>\n\n"
    with pytest.raises(InputError, match="thinking is false, but the model's chat template ignores it"):
        encoder_of(tiny("llava"), thinking=False)


@pytest.mark.parametrize(("opening", "closing"), [("<|channel>", "<channel|>"), ("[THINK]", "[/THINK]")])
def test_special_think_tokens_are_found_and_kept(opening, closing, tiny):
    encoder = encoder_of(tiny("llava"), tokens=[opening, closing])
    thought = encoder.ids(f"{opening}thought\nSupported?{closing}")
    response = thought + encoder.ids(f"Refuted{END}")
    assert reasoning_in(encoder, "", response, encoder.end_tokens) == (thought, [], False)
    assert encoder.decode(response) == f"{opening}thought\nSupported?{closing}Refuted"
    assert reasoning_in(encoder, "", thought[:-1], ()) == (thought[:-1], encoder.ids(f"\n{closing}"), True)
    assert reasoning_in(encoder, "<think>\n\n</think>\n\n", response, ()) is None


def test_a_token_that_also_starts_the_answer_is_not_read(tiny):
    encoder = encoder_of(tiny("llava"))
    encoder.tokenizer.add_tokens(["><"])
    found = reasoning_in(encoder, "<think>", encoder.ids("a</think><ans>"), ())
    assert found == (encoder.ids("a</think"), encoder.ids(">"), False)


def test_a_questions_forced_answer_does_not_close_the_block_again(thinker):
    encoder, prompt = encoder_of(thinker, True, kind=StatedAnswer()), PROMPTS[4]._replace(answer="7", foil="2")
    assert encoder.decode(encoder.forced(prompt).shared) == "\n</think>\n\n"
    assert [encoder.decode(encoder.after_reasoning(blank).forced(prompt).shared) for blank in (True, False)] == [
        "",
        "\n\n",
    ]


def reasons_to_the_label(encoded, groups):
    """It never answers. With thinking on it states the label, and in one set at great length."""
    word = "Supported" if encoded.prompt.label else "Refuted"
    if not encoded.text.endswith("<think>\n"):
        return END
    groups.append(encoded.prompt.group)
    return f"{word}. " * (9 if groups[-1] == groups[0] else 1) + f"</think>{END}"


@pytest.fixture(scope="module")
def thought(thinker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("thought")
    for name, text in {"system": "Check.", "table": "{table} {claim}?", "claim_only": "Is {claim}?"}.items():
        (folder / name).write_text(text)
    config = tiny_config(
        thinker,
        folder / "out",
        dataset={"source": "comparisons", "limit": 32},
        formats=["table"],
        prompts={name: str(folder / name) for name in ("system", "table", "claim_only")},
        generation={"max_new_tokens": 22, "thinking": True},
        controls={"permutations": 0, "bootstrap": 200},
        probe={"layers": [2], "folds": 2},
        variants={"off": {"generation": {"thinking": False}, "controls": {"enabled": False}}},
    )
    with pytest.MonkeyPatch.context() as patch:
        follow(patch, partial(reasons_to_the_label, groups=[]))
        run_models(config)
    return config


def test_a_label_that_only_the_reasoning_holds_is_routed_with_it_and_not_without(thought):
    results = results_of(thought)
    (row,) = table_of(results, "diagnosis").to_dict("records")
    assert (row["routed_at"], row["sets"]) == ("before_answer", 8)
    assert row["routed_at_prompt"] < 0.7 < min(row["routed"], row["computed"])
    assert row["routed_p"] <= 0.05
    for words in ("32 of 32 responses think", "cut off in 4, which are kept", "states an answer in at least 32"):
        assert words in row["reason"]
    assert "off the reasoning's text" in next(diagnosis.findings(results)).statement
    probes = table_of(results, "controlled_probes").set_index(["format", "pooling"])["auroc"]
    assert probes["table", "before_answer"] > 0.8
    assert not list(notices(results))

    direct = type(results)(results.output, results.study.variants["off"])
    assert ["forced inside the think block" in one for one in result.notices(results)] == [True]
    assert not list(result.notices(direct))
    (row,) = table_of(direct, "diagnosis").to_dict("records")
    assert (row["routed_at"], "think" in row["reason"]) == ("last", False)
    assert row["routed_p"] > 0.05
    assert not [name for name in read_all(activations(thought, "table@off")) if "thinking" in name or "before" in name]


def test_stored_reasoning_is_reused_only_with_its_response(thought, tmp_path, monkeypatch):
    config = thought | {"output": str(shutil.copytree(thought["output"], tmp_path / "out")), "variants": {}}
    config |= {"controls": {"enabled": False}}
    before, work = read_all(activations(config, "table")), ModelWork(monkeypatch)
    was_cut = before["thinking/status"] == b"cut off"

    follow(monkeypatch, lambda encoded: f"x</think>y{END}")
    run_models(config := config | {"generation": {"max_new_tokens": 23, "thinking": True}})
    longer = read_all(activations(config, "table"))
    assert ((longer["hidden/before_answer"] != before["hidden/before_answer"]).any(axis=(0, 2)) == was_cut).all()
    assert set(longer["thinking/status"]) == {b"finished"}
    assert len(work.read) == 2 * was_cut.sum()

    # Another prefix needs another margin, which the stored tokens give without decoding.
    monkeypatch.setattr(Decoder, "start", None)
    run_models(config | {"answers": {"prefix": "<answer>"}})
    swapped = read_all(activations(config, "table"))
    np.testing.assert_array_equal(swapped["response"], longer["response"])
    np.testing.assert_allclose(swapped["hidden/before_answer"], longer["hidden/before_answer"], atol=1e-4)
    assert (swapped["thinking/margin"] != longer["thinking/margin"]).all()


def test_reasoning_of_an_earlier_release_is_generated_again_only_under_a_higher_limit(thought, tmp_path, monkeypatch):
    config = thought | {"output": str(shutil.copytree(thought["output"], tmp_path / "out")), "variants": {}}
    config |= {"controls": {"enabled": False}, "dataset": thought["dataset"] | {"limit": 16}}
    for path in tmp_path.rglob("*.h5"):
        with h5py.File(path, "r+") as file:
            if "thinking" in file:
                del file["thinking"], file["hidden/before_answer"]
    work = ModelWork(monkeypatch)
    run_models(config)
    assert not work.read
    assert "stored without the state" in thinking_in(ClaimsView(activations(config, "table")), BINARY).sentences

    follow(monkeypatch, lambda encoded: f"x</think>y{END}")
    run_models(config | {"generation": {"max_new_tokens": 23, "thinking": True}})
    assert "before_answer" in ClaimsView(activations(config, "table")).poolings


@pytest.mark.parametrize("second", ["No", "<think>a</think>No"])
def test_a_row_without_the_state_takes_the_prompts_only_if_it_does_not_think(second, tmp_path):
    both = {"prompt": ["", ""], "response": ["<think>a</think>", second], "margin": [1.0, 2.0], "paired": [True] * 2}
    both |= {"hidden/last": [[[1.0]], [[2.0]]], "label": [0, 1], "group": ["a", "b"]}
    first = {"hidden/before_answer": [[[7.0]]], "thinking/margin": [7.0], "thinking/status": ["finished"]}
    batches = [(rows, {name: np.array(v) for name, v in one.items()}) for rows, one in (([0, 1], both), ([0], first))]
    write_activations(tmp_path / "file.h5", 2, batches, {}, [])
    claims = ClaimsView(tmp_path / "file.h5")
    said = thinking_in(claims, BINARY).sentences
    if second == "No":
        assert claims.states("before_answer", 0).ravel().tolist() == claims.read("thinking/margin").tolist() == [7, 2]
        assert "1 of 2 responses think before they answer, and the others count with the prompt's last" in said
    else:
        assert claims.poolings == ["last"]
        assert "stored without the state after their reasoning" in said


@pytest.mark.parametrize("heeds", [True, False])
def test_a_server_gets_the_setting_and_one_that_ignores_it_is_named(heeds, tmp_path):
    def reply(seen):
        if not (heeds and seen.body["chat_template_kwargs"]["enable_thinking"]):
            return "<ans> Refuted"
        status, body = completion("", "length")
        body["choices"][0]["message"]["reasoning_content"] = "Supported?"
        return status, body

    with serving(reply) as server:
        entry = {"checkpoint": "name", "endpoint": server.endpoint, "request": {"chat_template_kwargs": {"own": 1}}}
        config = tiny_config("", tmp_path, model_registry={"tiny": entry}, formats=["table"])
        config |= {"generation": {"thinking": True}, "variants": {"off": {"generation": {"thinking": False}}}}
        run_models(config)
        sent = [seen.body["chat_template_kwargs"] for seen in server.take()]
    assert {(one["own"], one["enable_thinking"]) for one in sent} == {(1, True), (1, False)}
    assert ["seems to ignore" in one for one in notices(results_of(config))] == ([] if heeds else [True])
    assert len(read_all(activations(config, "table"))["response"]) == 8
