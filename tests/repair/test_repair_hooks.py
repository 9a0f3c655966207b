"""Each repair against whole passes of plain Transformers with hooks of the test's own."""

from contextlib import ExitStack
from functools import cache
from itertools import product

import numpy as np
import pytest
import torch
from helpers import CPU, make_prompt
from reference import PlainModel
from safetensors.numpy import save_file
from tiny_models import FAMILIES, LAYERS, build
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForImageTextToText

from routeprobe import repaired
from routeprobe.answers.binary import Binary
from routeprobe.causal.sweep import tokens_from
from routeprobe.model.reader import Reader
from routeprobe.model.sites import Site
from routeprobe.model.tokens import PromptEncoder
from routeprobe.repair.chosen import Chosen
from routeprobe.repair.landmarks import Landmarks
from routeprobe.repair.methods.attention_boost import AttentionBoost
from routeprobe.repair.methods.back_patching import BackPatching
from routeprobe.repair.methods.readout import Readout
from routeprobe.repair.methods.steering import Steering
from routeprobe.repair.methods.threshold import Threshold
from routeprobe.repair.probe import Probe
from routeprobe.repair.replay import Replay, answer_tokens, places_of
from routeprobe.repair.weights import answer_direction, weight_sample

CHART, UNSEEN = make_prompt("A is above B.", "wide.png"), make_prompt("Cedar is under Oak", "twin.png")
TABLE = make_prompt("A is above B.", table="a | b\n1 | 2")
CENTRE, WEIGHTS, DIRECTION = np.random.default_rng(0).normal(size=(3, 32))
PROBE = Probe(layer=2, centre=CENTRE, weights=0.1 * WEIGHTS, bias=2)
BOOST = AttentionBoost(route="last_to_claim", first_layer=2, last_layer=3, strength=4)
PATCH = BackPatching(source=2, target=1, site=Site.LAYER_OUTPUT)
WRITE = Steering(mode="write", probe=PROBE, direction=DIRECTION, strength=2)
REPAIRS = [
    Threshold(cut=1.5),
    BOOST,
    AttentionBoost(route="last_to_evidence", first_layer=2, last_layer=4, strength=4),
    AttentionBoost(route="claim_to_evidence", first_layer=1, last_layer=2, strength=4),
    PATCH,
    BackPatching(source=3, target=1),  # As a release saved it, with no site.
    BackPatching(source=2, target=0),
    Steering(mode="amplify", probe=PROBE, direction=DIRECTION, strength=20),
    WRITE,
]


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def plain(tiny, images):
    return cache(lambda family: PlainModel(tiny(family), images))


def by_hand(plain, encoded, repair):
    decoder, last, kept = plain.model.get_decoder(), encoded.length - 1, {}
    after = [*decoder.layers, decoder.norm]
    image = (encoded.inputs["input_ids"][0] == plain.model.config.image_token_id).nonzero()[:, 0]

    def boost(_, args, kwargs):
        start, stop = (encoded.claim.start, encoded.claim.stop) if repair.route[0] == "c" else (last, None)
        keys, mask = getattr(encoded, repair.route.split("_")[-1]), kwargs["attention_mask"].clone()
        mask[:, :, start:stop, keys.start : keys.stop] += repair.strength
        return args, kwargs | {"attention_mask": mask}

    def patch(_, args):
        args[0][:, image] = kept["image"]

    def read(_, args):
        kept["score"] = (args[0][0, last].numpy() - repair.probe.centre) @ repair.probe.weights + repair.probe.bias

    def steer(_, args):
        place = last + plain.shared_tokens() * (repair.mode == "write")
        args[0][0, place] += torch.tensor(repair.strength * kept["score"] * repair.direction)

    with ExitStack() as hooks:
        if repair.method == "attention_boost":
            for layer in decoder.layers[repair.first_layer - 1 : repair.last_layer]:
                if hasattr(layer, "self_attn"):
                    hooks.enter_context(layer.self_attn.register_forward_pre_hook(boost, with_kwargs=True))
        elif getattr(repair, "site", None) is Site.LAYER_OUTPUT:
            # What a probe of that layer reads.
            states = plain.model(**plain.inputs(encoded.prompt), output_hidden_states=True).hidden_states
            kept["image"] = states[repair.source][:, image]
            layer = decoder.layers[repair.target - 1]
            hooks.enter_context(layer.register_forward_hook(lambda module, _, output: patch(module, [output])))
        elif repair.method == "back_patching":
            with after[repair.source].register_forward_pre_hook(lambda _, args: kept.update(image=args[0][:, image])):
                plain.model(**plain.inputs(encoded.prompt))
            hooks.enter_context(after[repair.target].register_forward_pre_hook(patch))
        elif repair.method != "threshold":
            hooks.enter_context(after[repair.probe.layer].register_forward_pre_hook(read))
        if repair.method == "steering":
            layer = LAYERS if repair.mode == "write" else repair.probe.layer
            hooks.enter_context(after[layer].register_forward_pre_hook(steer))
        margin = plain.margin(encoded.prompt)
    return kept["score"] if repair.method == "readout" else margin - getattr(repair, "cut", 0)


def saved(folder, reader, repair, *prompts):
    read = [(tuple(tokens_from(one, 0)), places_of(reader, one)) for one in map(reader.encoder.encode, prompts)]
    chosen = Chosen(
        checkpoint="tiny",
        weight_sample=weight_sample(reader.model),
        answer=answer_tokens(reader),
        landmarks=Landmarks.learn(read, reader.encoder.image_token_id, bool(prompts[0].text_of("table"))),
        repairs={repair.method: repair, "readout": Readout(probe=PROBE)},
    )
    (folder / "repair.safetensors").write_bytes(chosen.as_safetensors())
    return folder / "repair.safetensors"


def check(reader, plain, studied, prompt, folder):
    """The file is made from one prompt, and applied to another."""
    encoded, repairs = reader.encoder.encode(prompt), [*REPAIRS, Readout(probe=PROBE)]
    expected, untouched = [by_hand(plain, encoded, repair) for repair in repairs], plain.margin(prompt)
    replay = Replay(reader, encoded, repairs, CPU)
    np.testing.assert_allclose(replay.margins(), expected, atol=5e-5)
    assert replay.margin.item() == pytest.approx(untouched, abs=5e-5)
    for repair, margin in zip(REPAIRS, expected, strict=False):
        with repaired(plain.model, saved(folder, reader, repair, studied)):
            assert plain.margin(prompt) == pytest.approx(margin, abs=5e-5), repair
        assert (abs(margin - untouched) > 2e-4) == bool(prompt.image or repair.method != "back_patching"), repair
    assert plain.margin(prompt) == untouched


@pytest.mark.parametrize("family", [*FAMILIES, "qwen3_5", "gemma4"])
def test_trials_and_the_notebook_equal_a_plain_hooked_pass(family, reader, plain, tmp_path):
    check(reader(family), plain(family), CHART, UNSEEN, tmp_path)


@pytest.mark.parametrize("image", [None, "wide.png"])
def test_evidence_as_text(image, reader, plain, tmp_path):
    unseen = make_prompt("C is low", image, "c | d\n30 | 4\n5 | 6")
    studied = TABLE._replace(image=image)
    # The template's words between the table and the claim are what tells them apart.
    check(reader("llava"), plain("llava"), studied, unseen, tmp_path)


def test_answers_with_no_prefix(reader, tiny, images, tmp_path):
    plain, known = PlainModel(tiny("llava"), images, answers=("Yes", "No")), reader("llava")
    answers = Binary(supported="Yes", refuted="No", prefix="")
    encoder = PromptEncoder(plain.processor, known.encoder.image_token_id, {}, images, answers)
    bare, encoded = Reader(known.model, encoder), encoder.encode(CHART)
    expected = [by_hand(plain, encoded, repair) for repair in REPAIRS]
    np.testing.assert_allclose(Replay(bare, encoded, REPAIRS, CPU).margins(), expected, atol=5e-5)
    with repaired(plain.model, saved(tmp_path, bare, WRITE, CHART)):
        assert plain.margin(CHART) == pytest.approx(expected[-1], abs=5e-5)


@pytest.mark.parametrize(
    ("family", "repair"),
    [
        *product(["gemma3", "qwen2_5_vl"], [REPAIRS[0], BOOST, PATCH, WRITE]),
        *product(["gemma4", "qwen3_5"], [BOOST, WRITE]),
    ],
    ids=lambda value: getattr(value, "method", value),
)
def test_generating_a_padded_batch_under_sdpa(family, repair, reader, plain, tiny, tmp_path):
    """The answer's position lies among the generated tokens, and Gemma's sliding layers drop their older keys."""
    model, eager = AutoModelForImageTextToText.from_pretrained(tiny(family)), plain(family)
    path, reply = saved(tmp_path, reader(family), repair, CHART), eager.tokens("<ans> Su")
    rows = [eager.inputs(prompt) for prompt in (CHART, UNSEEN)]
    batch = {
        name: pad_sequence([row[name][0] for row in rows], True, padding_side="left")
        if value.shape == rows[0]["input_ids"].shape
        else torch.cat([row[name] for row in rows])
        for name, value in rows[0].items()
    }
    with repaired(model, path):
        output = model.generate(
            **batch,
            do_sample=False,
            max_new_tokens=len(reply),
            prefix_allowed_tokens_fn=lambda _, ids: [reply[len(ids) - batch["input_ids"].shape[1]]],
            output_logits=True,
            return_dict_in_generate=True,
        )
    with repaired(eager.model, path):
        whole = [eager.model(**eager.inputs(prompt, "<ans> S")).logits[0, -len(reply) :] for prompt in (CHART, UNSEEN)]
    np.testing.assert_allclose(torch.stack(output.logits, dim=1), torch.stack(whole), atol=5e-5)


def test_a_trial_runs_only_the_tokens_and_layers_that_it_changes(reader):
    llava, counts = reader("llava"), np.zeros(LAYERS, int)
    encoded = llava.encoder.encode(CHART)
    replay = Replay(llava, encoded, [BOOST], CPU)
    with ExitStack() as hooks:
        for number, layer in enumerate(llava.layers):
            hooks.enter_context(
                layer.register_forward_hook(lambda _, args, out, n=number: np.add.at(counts, n, args[0].shape[1]))
            )
        replay.margins()
    tokens = 1 + len("<ans> ") + len("Supporte") + len("Refute")
    assert counts.tolist() == [0, tokens, tokens, tokens]


@pytest.mark.parametrize("family", ["gemma3", "llava"])
def test_the_answers_direction_raises_the_margin_by_a_nat(family, reader):
    model, answer = reader(family).model, answer_tokens(reader(family))
    step = 0.01 * answer_direction(reader(family), CENTRE)
    logits = model.lm_head(model.get_decoder().norm(torch.tensor(np.array([CENTRE - step, CENTRE + step])).float()))
    own, foil = answer.tokens
    assert (logits[:, own] - logits[:, foil]).diff().item() == pytest.approx(0.02, rel=0.01)


def test_a_file_fits_its_own_weights_alone(reader, plain, tiny, tmp_path):
    path = saved(tmp_path, reader("llava"), PATCH, CHART)
    tuned = build(
        "llava", tmp_path / "tuned", edit=lambda model: model.get_decoder().layers[1].mlp.up_proj.weight.mul_(1.1)
    )
    for other in (plain("gemma3").model, AutoModelForImageTextToText.from_pretrained(tuned)):
        with (
            pytest.raises(ValueError, match="was made for tiny, and this model's weights differ"),
            repaired(other, path),
        ):
            pass
    rounded = AutoModelForImageTextToText.from_pretrained(tiny("llava"), dtype="bfloat16")
    inputs = plain("llava").inputs(CHART).to(torch.bfloat16)
    with repaired(rounded, path):
        logits = rounded(**inputs).logits
    assert not torch.equal(logits, rounded(**inputs).logits)


def test_misuse_is_explained(reader, plain, tmp_path):
    llava, path = plain("llava"), saved(tmp_path, reader("llava"), BOOST, CHART)
    (tmp_path / "short").write_bytes(path.read_bytes()[:100])
    save_file({"weight": np.ones(2)}, tmp_path / "foreign")
    for arguments, message in {
        (tmp_path / "short",): "truncated or is not a safetensors file",
        (tmp_path / "foreign",): "is not a repair file",
        (path, "steering"): "has no repair 'steering'; it has attention_boost",
        (path, "readout"): "is a ceiling",
    }.items():
        with pytest.raises(ValueError, match=message), repaired(llava.model, *arguments):
            pass
    with repaired(llava.model, path):
        with pytest.raises(ValueError, match="already under a repair"), repaired(llava.model, path):
            pass
        with pytest.raises(ValueError, match="can't find the prompt's end"):
            llava.model(input_ids=torch.tensor([llava.tokens("No chat template.")]))
        with pytest.raises(ValueError, match="Use the study's prompt template"):
            llava.margin(CHART._replace(parts=(("claim", "A is above B."),)))
        with pytest.raises(ValueError, match="needs `input_ids`"):
            llava.model(inputs_embeds=torch.zeros(1, 3, 32))
