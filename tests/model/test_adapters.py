"""An adapter is measured as PEFT ran it in training, or is refused with the cause."""

import json
import shutil

import pytest
import torch
import transformers as tf
from helpers import CPU
from peft import LoraConfig, get_peft_model
from PIL import Image
from safetensors.torch import load_file, save_file
from tiny_models import FAMILIES

from routeprobe.config.models import ModelSettings
from routeprobe.core.errors import InputError
from routeprobe.model.loading.checkpoints import fetch_weights, open_checkpoint
from routeprobe.model.loading.load import load_model
from routeprobe.store.merged_adapters import UNMERGED, has_wrong_adapter

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SMALL_IMAGES = {"min_pixels": 784, "max_pixels": 1568}


class Tuning:
    """A tiny model, and a LoRA on it with PEFT's own model as the reference."""

    def __init__(self, source, folder, is_tied=False, dtype=torch.float32, change=0.05, **lora):
        self.base, self.adapter = shutil.copytree(source, folder / "base"), folder / "adapter"
        config = tf.AutoConfig.from_pretrained(source)
        config.tie_word_embeddings = config.text_config.tie_word_embeddings = is_tied
        torch.manual_seed(0)
        model = tf.AutoModelForImageTextToText.from_config(config, dtype=dtype)
        model.save_pretrained(self.base)
        self.tuned = get_peft_model(model, LoraConfig(r=2, **{"target_modules": ["q_proj", "v_proj"]} | lora)).eval()
        for weight in self.tuned.parameters():
            if weight.requires_grad:
                weight.data += change * torch.randn_like(weight)
        self.tuned.save_pretrained(self.adapter)
        self.entry = ModelSettings(checkpoint=str(self.base), adapter=str(self.adapter), layers=4)

    def train_also(self, part):
        trained = {name: weight.data for name, weight in self.tuned.named_parameters() if part in name}
        trained = {name: weight for name, weight in trained.items() if "lora_" not in name}
        for weight in trained.values():
            weight += 0.2 * torch.randn_like(weight)
        return trained

    def checkpoint(self):
        return open_checkpoint("tuned", self.entry, fetch_weights("tuned", self.entry))

    def logits(self, model):
        processor = tf.AutoProcessor.from_pretrained(self.base)
        turn = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Is oak taller?"}]}]
        text = processor.apply_chat_template(turn, add_generation_prompt=True, tokenize=False)
        inputs = processor(text=[text], images=[Image.linear_gradient("L").convert("RGB")], return_tensors="pt")
        with torch.no_grad():
            return model(**inputs).logits.float()

    def assert_measured_as_trained(self):
        ours = self.logits(load_model("tuned", self.checkpoint(), CPU))
        torch.testing.assert_close(ours, self.logits(self.tuned), atol=1e-4, rtol=0)
        assert (ours - self.logits(tf.AutoModelForImageTextToText.from_pretrained(self.base))).abs().max() > 0.01


@pytest.fixture
def tuning(tiny, tmp_path):
    return lambda family="qwen2_5_vl", **options: Tuning(tiny(family), tmp_path, **options)


KINDS = {
    "plain": {},
    "rsLoRA with a rank pattern": {"use_rslora": True, "rank_pattern": {"v_proj": 3}},
    "DoRA": {"use_dora": True},
    "biases": {"bias": "all"},
    "every linear layer": {"target_modules": "all-linear"},
    "a saved projector": {"modules_to_save": ["merger"]},
    "a saved tied head": {"is_tied": True, "modules_to_save": ["lm_head"]},
    "a saved tied embedding": {"is_tied": True, "modules_to_save": ["embed_tokens"]},
    "trainable tokens": {"trainable_token_indices": list(range(30, 90))},
    "tied trainable tokens": {"is_tied": True, "trainable_token_indices": list(range(30, 90))},
    "a tied head": {"is_tied": True, "target_modules": ["q_proj", "lm_head"]},
    "a tied embedding": {"is_tied": True, "target_modules": ["embed_tokens"]},
    "PiSSA": {"init_lora_weights": "pissa"},
    "OLoRA": {"init_lora_weights": "olora"},
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_lora_equals_pefts_model(tuning, kind):
    tuning(**KINDS[kind]).assert_measured_as_trained()


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_takes_an_adapter(tuning, family):
    tuning(family, target_modules="all-linear").assert_measured_as_trained()


def test_a_small_update_acts_in_bfloat16_as_it_did_in_training(tuning):
    one = tuning(dtype=torch.bfloat16, change=3e-4)
    loaded = load_model("tuned", one.checkpoint(), CPU._replace(dtype="bfloat16"))
    ours, theirs = (model.get_decoder().layers[0].self_attn.q_proj for model in (loaded, one.tuned))
    states = torch.randn(500, theirs.in_features).bfloat16()
    with torch.no_grad():
        trained = theirs(states)
        theirs.merge()
        assert (theirs(states) == trained).float().mean() < 0.8
        assert (ours(states) == trained).float().mean() > 0.99


# As Transformers before 4.52 named the weights.
OLD_NAMES = {
    "qwen2_5_vl": {".model.language_model.": ".model.", ".model.visual.": ".visual."},
    "llava": {
        ".model.language_model.": ".language_model.model.",
        ".model.vision_tower.": ".vision_tower.vision_model.",
        ".model.multi_modal_projector.": ".multi_modal_projector.",
    },
}


def with_old_names(weights, family):
    for new, old in OLD_NAMES[family].items():
        weights = {key.replace(new, old): weight for key, weight in weights.items()}
    return weights


@pytest.mark.parametrize(("family", "projector"), [("qwen2_5_vl", "merger"), ("llava", "multi_modal_projector")])
def test_old_key_names_load(tuning, family, projector):
    one = tuning(family)
    own = one.adapter / "adapter_model.safetensors"
    save_file(with_old_names(load_file(own), family), own)
    torch.save(with_old_names(one.train_also(projector), family), one.adapter / "non_lora_trainables.bin")
    one.assert_measured_as_trained()


@pytest.mark.parametrize(
    ("file", "part"),
    [("non_lora_state_dict.bin", "merger"), ("vit.safetensors", "visual"), ("tokens.pt", "embed_tokens")],
)
def test_weights_saved_beside_the_lora_are_loaded(tuning, file, part):
    one = tuning(is_tied=True, target_modules=["q_proj", "qkv"])
    (save_file if file.endswith(".safetensors") else torch.save)(one.train_also(part), one.adapter / file)
    for state in ("training_args.bin", "optimizer.pt", "rng_state_0.pth"):
        torch.save({"step": 3}, one.adapter / state)
    one.assert_measured_as_trained()


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def with_option(**changes):
    return lambda folder: edit_json(folder / "adapter_config.json", **changes)


REFUSED = {
    "started with pissa_niter_4": with_option(init_lora_weights="pissa_niter_4"),
    "started with corda": with_option(init_lora_weights="corda"),
    "alora_invocation_tokens": with_option(alora_invocation_tokens=[1]),
    "no counterpart": with_option(target_modules=["q_proj"]),
    "no counterpart of their shape": with_option(r=3),
    "k_proj": with_option(target_modules=["q_proj", "k_proj", "v_proj"]),
    "value_head.safetensors": lambda folder: save_file({"v_head": torch.ones(2)}, folder / "value_head.safetensors"),
    "vit.safetensors is damaged": lambda folder: (folder / "vit.safetensors").write_text("cut"),
    "model.safetensors is a whole model": lambda folder: (folder / "model.safetensors").touch(),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_an_adapter_that_would_be_measured_wrongly_is_refused_before_a_job(tuning, cause):
    one = tuning()
    REFUSED[cause](one.adapter)
    with pytest.raises(InputError, match=cause):
        one.checkpoint()


@pytest.mark.parametrize("saved", ["processor", "chat_template.jinja", "chat_template.json", "tokenizer_config.json"])
def test_the_adapters_own_chat_template_is_used(tuning, saved):
    one = tuning()
    processor = processor_of(one)
    template = processor.chat_template = processor.chat_template + "Verdict:"
    if saved == "processor":
        processor.save_pretrained(one.adapter)
    elif saved == "tokenizer_config.json":
        processor.tokenizer.save_pretrained(one.adapter)
        (one.adapter / "chat_template.jinja").unlink(missing_ok=True)
        edit_json(one.adapter / saved, chat_template=template)
    else:
        (one.adapter / saved).write_text(json.dumps({"chat_template": template}) if "json" in saved else template)
    assert one.checkpoint().processor.chat_template == template


def test_the_adapters_own_image_size_and_tokens_are_used(tuning):
    one = tuning()
    processor = processor_of(one, **SMALL_IMAGES)
    processor.tokenizer.add_tokens(["<verdict>"])
    processor.save_pretrained(one.adapter)
    ours = one.checkpoint().processor
    assert ours.image_processor.size["longest_edge"] == 1568
    assert len(ours.tokenizer.encode("<verdict>")) == 1


MERGED = {
    "nothing else": (False, lambda one: None),
    "the checkpoint's own processor": (False, lambda one: processor_of(one).save_pretrained(one.adapter)),
    "further weights": (True, lambda one: torch.save(one.train_also("merger"), one.adapter / "non_lora.bin")),
    "a template": (True, lambda one: (one.adapter / "chat_template.jinja").write_text("{{ messages }}")),
    "an image size": (
        True,
        lambda one: processor_of(one, **SMALL_IMAGES).save_pretrained(one.adapter),
    ),
    "a tied head": (True, lambda one: with_option(target_modules=["lm_head"])(one.adapter)),
}


def processor_of(one, **options):
    return tf.AutoProcessor.from_pretrained(one.base, **options)


@pytest.mark.parametrize("beside", MERGED)
def test_a_file_from_a_merged_adapter_is_void_only_where_the_merge_changed_the_model(tuning, beside):
    is_wrong, add = MERGED[beside]
    add(one := tuning(is_tied=True))
    attributes = {"checkpoint": str(one.base), "adapter": str(one.adapter), "dtype": "float32", "revision": "none"}
    assert has_wrong_adapter(attributes) == is_wrong
    assert has_wrong_adapter(attributes | {"dtype": "bfloat16"})
    assert not has_wrong_adapter(attributes | {UNMERGED: True})
    assert not has_wrong_adapter(attributes | {"adapter": "on another machine"})
