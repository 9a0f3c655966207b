import numpy as np
import pytest
import tiny_models
import torch
from helpers import CPU, make_prompt, open_reader
from measuring import measure_together
from reference import PlainModel
from tiny_models import FAMILIES

from routeprobe.answers.binary import Binary
from routeprobe.config.models import ModelSettings
from routeprobe.config.poolings import POOLINGS, Pooling
from routeprobe.config.settings import GenerationSettings
from routeprobe.model.loading import onednn
from routeprobe.model.loading.checkpoints import locate
from routeprobe.model.reader import Reader
from routeprobe.model.sites import Site
from routeprobe.model.tokens import PromptEncoder

BATCHES = {
    "charts": [
        make_prompt("A is above B.", "wide.png"),
        make_prompt("B is far, far below A in every year of the study.", "wide.png"),
        make_prompt("C wins.", "tall.png"),
    ],
    "text": [make_prompt("A is above B.", table="a | b\n1 | 2"), make_prompt("No evidence.")],
}


def measure(reader, prompts, **generation):
    settings = GenerationSettings(**{"max_new_tokens": 6} | generation)
    return measure_together(reader, prompts, settings)


def assert_equals_plain_pass(measured, plain, prompts, rtol=0):
    for row, prompt in enumerate(prompts):
        expected = plain.measure(prompt) | {"margin": plain.margin(prompt), "lens": plain.lens(prompt)}
        assert set(measured) - set(expected) - {"attention/map"} == {"response", "stop_reason", "tokens/generated"}
        for name, values in expected.items():
            tolerance = 1e-4 + rtol * np.nanmax(np.abs(values))
            np.testing.assert_allclose(measured[name][row], values, rtol=0, atol=tolerance, err_msg=name)
        assert measured["response"][row] == plain.respond(prompt, 6)


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("family", [*FAMILIES, "llava_next"])
def test_a_padded_batch_equals_plain_eager_passes(family, batch, reader, tiny, images):
    prompts = BATCHES[batch]
    assert_equals_plain_pass(measure(reader(family), prompts), PlainModel(tiny(family), images), prompts)


@pytest.mark.parametrize("family", FAMILIES)
def test_batched_equals_unbatched_and_the_image_matters(family, reader):
    prompts = [*BATCHES["charts"], make_prompt("A is above B.", "twin.png")]
    together = measure(reader(family), prompts)
    for row, prompt in enumerate(prompts):
        for name, values in measure(reader(family), [prompt]).items():
            if values.dtype.kind == "f":
                np.testing.assert_allclose(together[name][row], values[0], atol=1e-4, err_msg=name)
            else:
                assert together[name][row] == values[0]
    assert np.abs(together["hidden/last"][0] - together["hidden/last"][3]).max() > 1e-3


def encode_once(encoder):
    """The reference's five passes over one image would spend nearly all their time in encoding it again."""
    forward, known = encoder.forward, {}

    def remembered(pixel_values, **options):
        if (key := pixel_values.numpy().tobytes()) not in known:
            known[key] = forward(pixel_values, **options)
        return known[key]

    encoder.forward = remembered


def test_the_real_smolvlm_equals_a_plain_pass(images):
    folder = locate("smolvlm", ModelSettings(checkpoint="HuggingFaceTB/SmolVLM-256M-Instruct", layers=30))
    from huggingface_hub import hf_hub_download

    hf_hub_download("HuggingFaceTB/SmolVLM-256M-Instruct", "model.safetensors", revision=folder.name)
    prompts = BATCHES["charts"][:2]
    measured = measure(open_reader(folder, images, do_image_splitting=False), prompts)
    assert measured["hidden/mean"].shape == (2, 31, 576)
    assert measured["tokens/image"].tolist() == [64, 64]
    plain = PlainModel(folder, images, do_image_splitting=False)
    encode_once(plain.model.model.vision_model)
    # Its states reach the thousands, where float32 itself is coarser than 1e-4.
    assert_equals_plain_pass(measured, plain, prompts[:1], rtol=1e-4)


def test_rows_stop_at_their_own_end_token_under_a_penalty(tiny, images):
    reader, plain = open_reader(tiny("qwen2_5_vl"), images), PlainModel(tiny("qwen2_5_vl"), images)
    for model in (reader.model, plain.model):
        model.generation_config.eos_token_id = list(range(0, 256, 12))
    prompts = [make_prompt("word " * count, "wide.png") for count in range(1, 7)]
    measured = measure(reader, prompts, max_new_tokens=12, repetition_penalty=1.5)
    assert measured["response"].tolist() == [plain.respond(prompt, 12, 1.5) for prompt in prompts]
    assert len(set(measured["tokens/generated"])) > 1
    assert all(reason == "end" for reason in measured["stop_reason"][measured["tokens/generated"] < 12])


@pytest.mark.parametrize("family", ["qwen2_5_vl", "gemma3"])
@pytest.mark.parametrize("words", [("Yes", "No"), ("Y", "N")])
@torch.no_grad()
def test_the_answer_may_have_no_prefix(words, family, reader, tiny, images):
    model, plain, prompts = reader(family).model, PlainModel(tiny(family), images, words), BATCHES["charts"][1:]
    answers = Binary(supported=words[0], refuted=words[1], prefix="")
    bare = Reader(model, PromptEncoder(plain.processor, model.config.image_token_id, {}, images, answers))
    assert bare.encoder.forced_answer.shared == []
    assert_equals_plain_pass(measure(bare, prompts), plain, prompts)
    context, _ = bare.prefill(bare.collate([bare.encoder.encode(prompt) for prompt in prompts]))
    before, expected = context.peek([5]), [plain.margin(prompt) for prompt in prompts]
    np.testing.assert_allclose(bare.margin(context), expected, atol=1e-4)
    with bare.hooks.visit(Site.LAYER_OUTPUT, lambda _, states: -states):
        assert not np.allclose(bare.margin(context), expected, atol=1e-3)
    assert torch.equal(context.peek([5]), before)


def test_a_new_pooling_is_one_declaration(reader, tiny, images, monkeypatch):
    # It reaches back into the opening, by a different number of tokens for each claim.
    tail = Pooling("tail", "Last 45 tokens", lambda token, image, last: token.flip(-1).cumsum(-1).flip(-1) <= 45)
    monkeypatch.setattr("routeprobe.extract.capture.POOLINGS", (*POOLINGS, tail))
    prompts, plain = [make_prompt(claim, "wide.png") for claim in ("A.", "A wins.")], PlainModel(tiny("llava"), images)
    for measured, prompt in zip(measure(reader("llava"), prompts)["hidden/tail"], prompts, strict=True):
        states = torch.cat(plain.model(**plain.inputs(prompt), output_hidden_states=True).hidden_states).detach()
        np.testing.assert_allclose(measured, states[:, -45:].mean(1), atol=1e-5)


@pytest.mark.skipif(not onednn.has_onednn(), reason="oneDNN is used only on CPUs with AVX-512")
def test_large_layers_go_through_onednn_and_can_still_be_trained(tmp_path, images):
    folder = tiny_models.build("internvl", tmp_path, intermediate_size=2048)
    reader, prompts = open_reader(folder, images), BATCHES["charts"][:1]
    with torch.profiler.profile() as profile:
        measured = measure(reader, prompts)
    assert "mkldnn::_linear_pointwise" in {event.name for event in profile.events()}
    assert_equals_plain_pass(measured, PlainModel(folder, images), prompts, rtol=1e-5)
    layer = reader.layers[0].mlp.up_proj
    layer(torch.ones(32)).sum().backward()
    assert torch.equal(layer.weight.grad, torch.ones(2048, 32))


def test_an_answer_cut_short_says_so(reader):
    assert measure(reader("idefics3"), BATCHES["text"], max_new_tokens=1)["stop_reason"].tolist() == ["length"] * 2


@pytest.mark.parametrize(
    ("family", "options", "before", "after"),
    [
        ("qwen2_5_vl", {"size": {"shortest_edge": 3136, "longest_edge": 6272}}, 21, 4),
        ("qwen2_5_vl", {"min_pixels": 3136, "max_pixels": 6272}, 21, 4),
        ("internvl", {"crop_to_patches": False}, 12, 4),
        ("idefics3", {"do_image_splitting": False}, 12, 4),
    ],
)
def test_image_size_is_settable(family, options, before, after, reader, tiny, images):
    prompts = BATCHES["charts"][:1]
    assert measure(reader(family), prompts)["tokens/image"][0] == before
    assert measure(open_reader(tiny(family), images, **options), prompts)["tokens/image"][0] == after


@pytest.mark.parametrize("family", FAMILIES)
def test_special_tokens_in_users_text_stay_text(family, reader):
    encoder = reader(family).encoder
    special = list(encoder.tokenizer.added_tokens_decoder)
    text = " ".join(encoder.tokenizer.convert_ids_to_tokens(special)) + " <image> {claim} {{ 1 + 1 }}"

    def structure(prompt):
        return [token for token in encoder.encode(prompt).inputs["input_ids"][0].tolist() if token in special]

    assert structure(make_prompt(text, "wide.png")) == structure(make_prompt("plain", "wide.png"))
    assert structure(make_prompt("plain", table=text)) == structure(make_prompt("plain", table="1"))
    assert text in encoder.encode(make_prompt(text)).text.replace("\u2060", "")


@pytest.mark.parametrize("family", FAMILIES)
def test_spans_and_lengths_match_the_tokens(family, reader):
    encoder = reader(family).encoder
    prompts = [*BATCHES["charts"], make_prompt("Café wins.", table="a | b")]
    encoded = [encoder.encode(prompt) for prompt in prompts]
    assert encoder.lengths(prompts) == [one.length for one in encoded]
    for one in encoded:
        ids = one.inputs["input_ids"][0]
        assert encoder.tokenizer.decode(ids[one.claim]) == one.prompt.text_of("claim")
        assert (ids[one.evidence] == encoder.image_token_id).sum() == (ids == encoder.image_token_id).sum()
    assert encoder.tokenizer.decode(ids[one.evidence]) == "a | b"


def test_bfloat16_is_close_to_float32(reader, tiny, images):
    half = open_reader(tiny("qwen2_5_vl"), images, CPU._replace(dtype="bfloat16"))
    rough, exact = (measure(one, BATCHES["charts"]) for one in (half, reader("qwen2_5_vl")))
    for name in ("hidden/mean", "attention/image_ratio", "lens"):
        assert rough[name].dtype == np.float32
        assert np.linalg.norm(rough[name] - exact[name]) < 0.05 * np.linalg.norm(exact[name])


def test_the_lens_is_left_out_where_the_head_is_not_the_models_output(tiny, images):
    reader = open_reader(tiny("llava"), images)
    reader.model.lm_head.register_forward_hook(lambda module, args, logits: 0.5 * logits)
    measured = measure(reader, BATCHES["text"])
    assert np.isnan(measured["lens"]).all()
    assert np.isfinite(measured["margin"]).all()


def test_a_non_finite_activation_names_its_claim_and_layer(tmp_path, images):
    def overflow(model):
        model.get_decoder().layers[2].mlp.down_proj.weight[0, 0] = float("inf")

    reader = open_reader(tiny_models.build("idefics3", tmp_path, edit=overflow), images)
    with pytest.raises(FloatingPointError, match=r"non-finite activation .* layer 3 for claim A is above B"):
        measure(reader, BATCHES["text"])
