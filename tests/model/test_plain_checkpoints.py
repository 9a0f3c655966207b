"""What is read of a checkpoint without Transformers agrees with Transformers, or is left to it."""

import shutil

import pytest
from helpers import make_prompt
from safetensors.torch import load_file, save_file
from tiny_models import FAMILIES, NEWER_FAMILIES

from routeprobe.config.models import ModelSettings
from routeprobe.model.chat import ChatTemplate
from routeprobe.model.families import families
from routeprobe.model.loading.checkpoints import open_checkpoint
from routeprobe.model.loading.plain import TESTED_DECODERS, Doubt, PlainCheckpoint
from routeprobe.model.tokens import PromptEncoder


def test_only_tested_families_are_read_plainly():
    assert {name: families()[name].tested_decoders for name in TESTED_DECODERS} == TESTED_DECODERS


# In the small Gemma 4, layers that share keys have fewer weights, which the files alone can't tell from a loss.
@pytest.mark.parametrize("family", [one for one in (*FAMILIES, *NEWER_FAMILIES) if one != "gemma4"])
def test_the_text_is_the_processors_and_an_images_tokens_are_near(family, tiny, images):
    entry = ModelSettings(checkpoint=str(tiny(family)))
    plain, opened = PlainCheckpoint("tiny", entry, tiny(family)), open_checkpoint("tiny", entry, tiny(family))
    text = ChatTemplate(plain).render("Be brief.", "Why?", 1)
    assert text == ChatTemplate(opened.processor).render("Be brief.", "Why?", 1)
    assert plain.ids(text) == opened.processor.tokenizer.encode(text, add_special_tokens=False)
    encoder = PromptEncoder(opened.processor, opened.config.image_token_id, {}, images)
    real = (encoder.encode(make_prompt("A wins.", "wide.png")).inputs["input_ids"] == encoder.image_token_id).sum()
    assert real / 1.5 <= plain.image_tokens(200, 90) <= real * 1.5


@pytest.mark.parametrize("lost", ["layers.2.mlp.up_proj", "layers.3.", "lm_head", "blocks.1.attn.qkv", "visual"])
def test_lost_weights_are_doubted(lost, tiny, tmp_path):
    folder = shutil.copytree(tiny("qwen2_5_vl"), tmp_path / "model")
    weights = load_file(tiny("qwen2_5_vl") / "model.safetensors")
    save_file({name: one for name, one in weights.items() if lost not in name}, folder / "model.safetensors")
    with pytest.raises(Doubt, match="weights"):
        PlainCheckpoint("tiny", ModelSettings(checkpoint=str(folder)), folder)
