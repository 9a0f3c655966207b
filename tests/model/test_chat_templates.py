"""The model sees what we say it sees, and is heard as it spoke."""

import shutil

import pytest
import tiny_models
import transformers as tf
from helpers import CPU, make_prompt, open_reader

from routeprobe.config.settings import GenerationSettings
from routeprobe.extract.measure import measure_prompts


def with_system_rule(source, target, rule):
    template = shutil.copytree(source, target) / "chat_template.jinja"
    lead = "{% if messages[0].role == 'system' %}" + rule + "{% set messages = messages[1:] %}{% endif %}"
    template.write_text(lead + template.read_text())
    return target


@pytest.mark.parametrize(
    "shown",
    [
        "{{ messages[0].content }}",
        "{{ messages[0].content | trim }}",
        "{{ '' + messages[0].content }}",
        "{{ messages[0].content[0].text }}",
    ],
)
def test_the_system_message_is_shown_as_plain_text(shown, tiny, images, tmp_path):
    folder = with_system_rule(tiny("qwen2_5_vl"), tmp_path / "model", f"Rules: {shown}.")
    text = open_reader(folder, images).encoder.text(make_prompt("A", "wide.png"))
    assert text.startswith("Rules: You verify claims..<|im_start|>user")


def test_a_template_that_drops_the_system_message_is_refused(tiny, images, tmp_path):
    encoder = open_reader(with_system_rule(tiny("llava"), tmp_path / "model", ""), images).encoder
    with pytest.raises(ValueError, match="drops or refuses the system message"):
        encoder.text(make_prompt("A"))


def test_decoding_stops_at_an_end_of_turn_that_only_the_template_names(tiny, images, tmp_path):
    tokenizer = tf.AutoTokenizer.from_pretrained(tiny("qwen2_5_vl"))
    folder = tiny_models.build("qwen2_5_vl", tmp_path, edit=tiny_models.always_says(tokenizer.eos_token_id))
    tf.GenerationConfig(eos_token_id=tokenizer.pad_token_id).save_pretrained(folder)
    tokenizer.eos_token = tokenizer.pad_token
    tokenizer.save_pretrained(folder)
    reader = open_reader(folder, images)
    [(_, found)] = measure_prompts(reader, [make_prompt("A")], GenerationSettings(max_new_tokens=5), CPU)
    assert (found["stop_reason"][0], found["response"][0]) == ("end", "")


def test_think_tags_stay_in_a_response_though_they_are_special_tokens(tiny, images, tmp_path):
    tokenizer = tf.AutoTokenizer.from_pretrained(folder := shutil.copytree(tiny("llava"), tmp_path / "model"))
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=True)
    tokenizer.save_pretrained(folder)
    tokens = tokenizer.encode("<think>Supported</think>Refuted<|im_end|>")
    assert open_reader(folder, images).encoder.decode(tokens) == "<think>Supported</think>Refuted"
