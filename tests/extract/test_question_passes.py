"""Questions that share a pass, each with its own forced answer and images, equal plain Transformers."""

import shutil

import numpy as np
import pytest
import transformers as tf
from measuring import measure_together
from reference import PlainModel
from tiny_models import FAMILIES

from routeprobe.answers.stated import StatedAnswer
from routeprobe.config.settings import GenerationSettings
from routeprobe.data.prompts.building import Prompt
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import PromptEncoder


def question(words, answer, foil, *images):
    parts = ("claim", words), ("template", "\nBe brief.")
    return Prompt(words, 1, "group", True, "", parts, images[0] if images else None, images[1:], answer, foil)


# The tiny models have a token for each byte.
QUESTIONS = [
    question("How many?", "1", "12", "wide.png"),
    question("In which year was it highest?", "2019", "2013", "wide.png"),
    question("Which tree?", "Oak", "Hornbeam", "wide.png", "tall.png"),
    question("Which is it?", "B", "C", "wide.png", "twin.png", "tall.png"),
]


@pytest.mark.parametrize("family", [*FAMILIES, "llava_next"])
def test_questions_equal_plain_passes(family, reader, tiny, images):
    plain, model = PlainModel(tiny(family), images), reader(family).model
    encoder = PromptEncoder(plain.processor, model.config.image_token_id, {}, images, StatedAnswer())
    measured = measure_together(Reader(model, encoder), QUESTIONS, GenerationSettings(max_new_tokens=3))
    for row, prompt in enumerate(QUESTIONS):
        end = "<|im_end|>" if prompt.foil.startswith(prompt.answer) else ""
        plain.answers = prompt.answer + end, prompt.foil + end
        expected = plain.measure(prompt) | {"margin": plain.margin(prompt), "lens": plain.lens(prompt)}
        for name, values in expected.items():
            np.testing.assert_allclose(measured[name][row], values, rtol=0, atol=1e-4, err_msg=f"{name}, row {row}")
        assert measured["response"][row] == plain.respond(prompt, 3)
    if family in FAMILIES:
        assert np.isnan(measured["attention/map"]).all((1, 2, 3)).tolist() == [False, False, True, True]
    assert encoder.lengths(QUESTIONS) == measured["tokens/total"].tolist()


def forced_texts(processor, prompt, **settings):
    encoder = PromptEncoder(processor, processor.image_token_id, {}, None, StatedAnswer(**settings))
    shared, endings = encoder.forced(prompt)
    return [processor.tokenizer.decode(shared + ending) for ending in endings]


def test_an_answer_is_forced_as_the_chat_template_writes_it(tiny, tmp_path):
    prompt, folder = question("Which?", "Oak", "Elm"), shutil.copytree(tiny("llava"), tmp_path / "model")
    assert forced_texts(tf.AutoProcessor.from_pretrained(folder), prompt) == ["Oak", "Elm"]
    (folder / "chat_template.jinja").write_text(
        "{% for message in messages %}{{ message.role }}: {{ message.content[0].text }}<|im_start|>\n{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )
    spaced = tf.AutoProcessor.from_pretrained(folder)
    assert forced_texts(spaced, prompt) == [" Oak", " Elm"]
    assert forced_texts(spaced, prompt, prefix="") == ["Oak", "Elm"]
    assert forced_texts(spaced, prompt, prefix="A: ") == ["A: Oak", "A: Elm"]
    assert forced_texts(spaced, question("How many?", "12", "1")) == [" 12<|im_start|>", " 1<|im_start|>"]
    assert "<image>" not in forced_texts(spaced, question("Which tag?", "<image>", "Elm"))[0]
