"""One LoRA's steps, in every tested family, against plain Transformers and PEFT."""

from itertools import islice

import pytest
import torch
from helpers import CPU, make_prompt, open_reader
from peft import LoraConfig, PeftModel, get_peft_model
from pretend_devices import spread, two_gpus
from tiny_models import FAMILIES, NEWER_FAMILIES
from transformers import AutoModelForImageTextToText

from routeprobe.model.loading.adapters import add_adapter
from routeprobe.model.slow_paths import plain_logits
from routeprobe.tuning.examples import Examples, batches
from routeprobe.tuning.features import Kept, TunedFeatures
from routeprobe.tuning.lora import lora_on, take_off_adapter, why_not_continued
from routeprobe.tuning.parts import BOTH, encoder_layers
from routeprobe.tuning.training import Trainer, checkpointing, share_of_rate

PROMPTS = [make_prompt("A wins", "wide.png"), make_prompt("B lost it", "tall.png")._replace(label=0)]


def ready(folder, images, part):
    reader, kept = open_reader(folder, images), Kept()
    reader.features = TunedFeatures(reader.hooks, reader.features, kept)
    reader.features.part = part
    return reader, Examples(reader, kept)


def disturb(weights):
    generator = torch.Generator().manual_seed(0)
    for weight in weights:
        weight.data.copy_(0.05 * torch.randn(weight.shape, generator=generator))


def plain_loss(model, reader, examples):
    """Each prompt alone, from its pixels, with no padding."""
    total = 0
    for prompt in PROMPTS:
        inputs, target = reader.encoder.encode(prompt).inputs, torch.tensor(examples.target(prompt).tokens)
        logits = plain_logits(model, inputs, torch.cat([inputs["input_ids"], target[None, :-1]], 1), len(target))
        forced = reader.encoder.forced(prompt)
        choice = logits[0, len(forced.shared), [ending[0] for ending in reversed(forced.endings)]]
        total += torch.nn.functional.cross_entropy(logits[0], target) - choice.log_softmax(0)[prompt.label]
    return total


def gradients(loss, lora):
    found = torch.autograd.grad(loss, list(lora.trained.values()), materialize_grads=True)
    return torch.cat([one.flatten() for one in found])


@pytest.mark.parametrize("family", [*FAMILIES, *NEWER_FAMILIES])
def test_each_part_gets_the_plain_gradient_and_loads_with_peft(family, tiny, images, tmp_path):
    reader, examples = ready(tiny(family), images, "")
    for part in ("encoder", BOTH):
        reader.features.part = part
        with lora_on(reader.model, part, 2, {}, 0) as lora:
            disturb(lora.trained.values())
            expected = plain_loss(reader.model, reader, examples)
            wanted = gradients(expected, lora)
            with checkpointing(reader.model):
                loss = examples.loss(PROMPTS)
                found = gradients(loss, lora)
            assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
            assert (found - wanted).norm() < 1e-3 * wanted.norm() > 0
            lora.save(tmp_path / part, "base", None)
        with torch.no_grad():
            theirs = PeftModel.from_pretrained(
                AutoModelForImageTextToText.from_pretrained(tiny(family)), tmp_path / part
            )
            assert plain_loss(theirs, reader, examples).item() == pytest.approx(expected.item(), rel=1e-5)
            add_adapter(family, ours := theirs.unload(), tmp_path / part)
            assert plain_loss(ours, reader, examples).item() == pytest.approx(expected.item(), rel=1e-5)
    assert reader.features._can_replay


@pytest.mark.parametrize("part", ["projector", "decoder"])
def test_a_frozen_encoder_sees_no_image_again(part, tiny, images):
    reader, examples = ready(tiny("qwen3_vl"), images, part)
    with lora_on(reader.model, part, 2, {}, 0):
        examples.loss(PROMPTS)
        encoder_layers(reader.model)[0].attn.register_forward_hook(lambda *_: pytest.fail("encoded again"))
        assert examples.loss(PROMPTS).requires_grad


def test_the_target_is_the_whole_right_response(tiny, images):
    reader, examples = ready(tiny("llava"), images, "decoder")
    targets = [examples.target(prompt).tokens for prompt in PROMPTS]
    assert list(map(reader.encoder.decode, targets)) == ["<ans> Supported </ans>", "<ans> Refuted </ans>"]
    asked = examples.target(PROMPTS[0]._replace(answer="1", foil="12")).tokens
    assert [token in reader.encoder.end_tokens for token in asked] == [False] * (len(asked) - 1) + [True]


def test_after_running_out_of_memory_a_step_is_made_in_parts(tiny, images):
    reader, examples = ready(tiny("llava"), images, "decoder")
    sizes, reached = [], []

    def run_out(layer, args):
        sizes.append(len(args[0]))
        if sizes[-1] > most:
            raise torch.OutOfMemoryError

    reader.layers[-1].register_forward_pre_hook(run_out)
    for most in (2, 1):  # noqa: B007
        with lora_on(reader.model, "decoder", 2, {}, 0) as lora:
            Trainer(reader, examples, CPU).step(torch.optim.SGD(lora.trained.values()), PROMPTS, 1.0)
            reached.append(lora.weights())
    assert sizes == [2, 2, 1, 1]
    torch.testing.assert_close(*reached)


@pytest.mark.parametrize("part", ["projector", "decoder"])
def test_a_model_on_two_gpus_takes_the_same_steps(part, tiny, images):
    def trained(place):
        reader, examples = ready(tiny("qwen2_5_vl"), images, part)
        place(reader.model)
        with lora_on(reader.model, part, 2, {}, 0) as lora:
            optimizer, trainer = torch.optim.Adam(lora.trained.values(), foreach=False), Trainer(reader, examples, CPU)
            return [trainer.step(optimizer, PROMPTS, 0.01) for _ in range(2)] + [trainer.loss(PROMPTS)]

    expected = trained(lambda model: model)
    with two_gpus():
        assert trained(spread) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"use_rslora": True}, {"use_dora": True}, {"modules_to_save": ["lm_head"]}])
def test_an_earlier_adapter_becomes_part_of_the_new_one_or_is_refused(options, tiny, images, tmp_path):
    config = LoraConfig(r=3, lora_alpha=5, target_modules=["q_proj", "linear_1"], **options)
    earlier = get_peft_model(AutoModelForImageTextToText.from_pretrained(tiny("llava")), config)
    disturb(weight for name, weight in earlier.named_parameters() if "lora_B" in name)
    earlier.save_pretrained(tmp_path / "earlier")
    (tmp_path / "earlier/chat_template.jinja").write_text("hers")
    reader, examples = ready(tiny("llava"), images, "projector")
    add_adapter("tiny", reader.model, tmp_path / "earlier")
    why = why_not_continued(reader.model, tmp_path / "earlier")
    assert bool(why) == bool(options.keys() - {"use_rslora"})
    if why:
        return
    with lora_on(reader.model, "projector", 2, take_off_adapter(reader.model), 0) as lora:
        assert all("projector" in name for name in lora.trained)
        assert examples.loss(PROMPTS).item() == pytest.approx(plain_loss(earlier, reader, examples).item(), rel=1e-5)
        disturb(lora.trained.values())
        tuned = examples.loss(PROMPTS).item()
        lora.save(tmp_path / "new", "base", tmp_path / "earlier")
    alone = PeftModel.from_pretrained(earlier.unload(), tmp_path / "new")
    assert plain_loss(alone, reader, examples).item() == pytest.approx(tuned, rel=1e-5)
    assert (tmp_path / "new/chat_template.jinja").read_text() == "hers"


def test_batches_take_every_row_in_turn_and_at_most_half_from_drawn_sets():
    own, drawn = (
        [make_prompt(f"{kind} {n}")._replace(group=str(n // 4)) for n in range(size)]
        for kind, size in (("own", 12), ("drawn", 400))
    )
    rows = [prompt for batch in islice(batches(own, drawn, 8, 0), 3) for prompt in batch]
    assert sorted(prompt for prompt in rows if prompt in own) == sorted(own)
    assert len(rows) == 24


def test_the_rate_rises_stays_and_falls():
    assert [share_of_rate(step, 400) for step in (1, 20, 281, 341)] == [0.05, 1, 1, 0.5]
    assert share_of_rate(1, 1) == 1
