"""A fast path that changes an untested model's numbers is turned off, and what stands in for it is right."""

from pathlib import Path

import numpy as np
import pytest
import tiny_models
from comparisons import PROMPTS, assert_interventions_equal, assert_measures_equal
from helpers import activations, custom, inline_claims, open_reader, run_models, tiny_config, write_json
from reference import PlainModel

from routeprobe.extract.self_check import require_faithful
from routeprobe.model import cache
from routeprobe.model.families import is_tested
from routeprobe.model.fast_paths import FastPath
from routeprobe.store.activations import ClaimsView


def compare(reader):
    return require_faithful("mine", reader, list(map(reader.encoder.encode, PROMPTS[1:3])))


def rescale_images(model, monkeypatch):
    """The model's forward does something to the pixels that its encoder alone does not."""

    def halve(module, args, kwargs):
        return args, kwargs | {name: value / 2 for name, value in kwargs.items() if name == "pixel_values"}

    model.register_forward_pre_hook(halve, with_kwargs=True)


def count_positions_twice(model, monkeypatch):
    """The positions that `generate` would make are not those of the model's forward."""
    monkeypatch.setattr(model, "_prepare_position_ids_for_generation", lambda _, x: 2 * x["attention_mask"].cumsum(1))


def ignore_the_slots_places(model, monkeypatch):
    monkeypatch.setattr(cache._View, "get_query_offset", lambda view, layer: 0)


def lend_a_state(model, monkeypatch):
    """The last layer takes something from the first, besides the residual stream."""
    layers, lent = model.get_decoder().layers, []
    layers[0].mlp.register_forward_hook(lambda module, args, output: lent.append(output))
    layers[-1].mlp.register_forward_hook(lambda module, args, output: output + lent.pop())


@pytest.mark.parametrize(
    ("quirk", "off"),
    [
        (rescale_images, [FastPath.IMAGE_FEATURES]),
        (count_positions_twice, [FastPath.CACHE, FastPath.SLOTS, FastPath.SKIPPING]),
        (ignore_the_slots_places, [FastPath.SLOTS]),
        (lend_a_state, [FastPath.SKIPPING]),
    ],
)
def test_only_the_path_that_disagrees_is_turned_off(quirk, off, tiny, images, monkeypatch):
    reader, plain = open_reader(tiny("llava_next"), images), PlainModel(tiny("llava_next"), images)
    quirk(reader.model, monkeypatch)
    if quirk is not count_positions_twice:
        quirk(plain.model, monkeypatch)
    assert [note.split(" is turned off")[0] for note in compare(reader)] == [f"mine: {path}" for path in off]
    assert reader.fast_paths == set(FastPath) - set(off)
    if FastPath.SKIPPING not in off or FastPath.CACHE in off:
        assert_measures_equal(reader, plain, PROMPTS[:1])
    if FastPath.SLOTS not in off or FastPath.CACHE in off:
        assert_interventions_equal(reader, plain)


def test_a_model_whose_tokens_see_later_ones_is_refused(tiny, images):
    reader = open_reader(tiny("llava_next"), images)
    reader.layers[1].mlp.register_forward_hook(lambda module, args, output: output + output.mean(1, keepdim=True))
    with pytest.raises(ValueError, match="mine can't be measured, even with every fast path off: the logits differ"):
        compare(reader)


def test_a_tested_family_with_another_decoder_is_compared():
    assert is_tested(tiny_models._llava(model_type="mistral")[0])
    assert not is_tested(tiny_models._llava(model_type="qwen3")[0])


def test_a_job_turns_paths_off_by_itself(tiny, tmp_path, capsys):
    config = tiny_config(
        tiny("lfm2_vl"),
        tmp_path / "out",
        dataset=custom(tmp_path / "claims.json", inline_claims(4)),
        prompts={"system": str(tmp_path / "system"), "table": str(tmp_path / "table")},
        formats=["table"],
        chain_of_thought=False,
        controls={"enabled": False},
        diagnosis={"enabled": False},
    )
    (tmp_path / "system").write_text("Check.")
    (tmp_path / "table").write_text("{table} Is '{claim}' true?")
    run_models(config)
    assert "routeprobe: tiny: going on from a cache is turned off, as it fails with" in capsys.readouterr().out
    claims, plain = ClaimsView(activations(config, "table")), PlainModel(tiny("lfm2_vl"), tmp_path)
    assert claims.recurrent_layers == [1, 3]
    for row, text in enumerate(claims.read("prompt")):
        states = plain.model(**plain.processor.tokenizer(text, return_tensors="pt"), output_hidden_states=True)
        np.testing.assert_allclose(claims.states("last", 4)[row], states.hidden_states[4][0, -1].detach(), atol=1e-4)


def test_check_says_which_paths_are_off(command, tiny):
    command("init")
    registry = {name: {"checkpoint": str(tiny(name))} for name in ("lfm2_vl", "llava_next", "llava")}
    config = {
        "models": list(registry),
        "model_registry": registry,
        "formats": ["table"],
        "diagnosis": {"enabled": False},
    }
    printed = command("check", "--configfile", write_json(Path("mine.yaml"), config))
    assert "lfm2_vl: going on from a cache is turned off" in printed
    assert "not a tested family. Each of its fast paths was compared with a plain forward pass, and agrees" in printed
    assert "llava: llava is a tested family" in printed
