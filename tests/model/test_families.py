"""One thorough comparison for each family with plain Transformers. Other files vary the cases on a few."""

from operator import attrgetter

import numpy as np
import pytest
import tiny_models
import torch
from comparisons import CHART, PROMPTS, assert_interventions_equal, assert_measures_equal
from family_table import HEADER, NAMES, documented, row_of
from helpers import CPU, open_reader
from measuring import by_row
from reference import PlainModel
from tiny_models import FAMILIES, NEWER_FAMILIES, UNLISTED_FAMILIES

from routeprobe.extract.measure import measure_prompts
from routeprobe.model.sites import Site

PROJECTORS = {"gemma4": "embed_vision", "mistral3": "multi_modal_projector", "llava_onevision": "multi_modal_projector"}


@pytest.mark.parametrize("family", NAMES)
def test_a_family_does_what_the_docs_say_and_equals_plain_passes(family, tiny, images):
    reader = open_reader(tiny(family), images)
    assert row_of(family, reader) in documented(), "run tests/family_table.py"
    if family in (*FAMILIES, "llava_next"):
        return  # The tests of each method compare these.
    plain = PlainModel(tiny(family), images)
    assert_measures_equal(
        reader, plain, PROMPTS[: 4 if family in ("qwen3_5", "gemma4") else 2], has_lens=family != "aya_vision"
    )
    assert_interventions_equal(reader, plain)
    if family in NEWER_FAMILIES:
        assert_image_sites_are_the_projectors(reader, plain, PROJECTORS.get(family, "visual.merger"))


@torch.no_grad()
def assert_image_sites_are_the_projectors(reader, plain, path):
    seen, points = [], [(Site.ENCODER_OUTPUT, 0), (Site.PROJECTOR_OUTPUT, 0)]

    def negate(module, args, kwargs, output):
        seen.extend([[*args, *kwargs.values()][0], output])
        return -output

    with attrgetter(path)(plain.model.model).register_forward_hook(negate, with_kwargs=True):
        expected = plain.model(**plain.inputs(CHART)).logits[:, -1]
    with reader.hooks.record(points) as recorded, reader.hooks.visit(Site.PROJECTOR_OUTPUT, lambda _, values: -values):
        _, logits = reader.prefill(reader.collate([reader.encoder.encode(CHART)]))
    torch.testing.assert_close(
        [recorded[point][0] for point in points] + [logits], [*seen, expected], atol=1e-4, rtol=0
    )


def test_the_table_has_every_tiny_family_and_no_other():
    assert set(NAMES) == {*FAMILIES, *NEWER_FAMILIES, *UNLISTED_FAMILIES}
    assert documented()[:2] == HEADER
    assert len(documented()) == len(HEADER) + len(NAMES)


def test_the_larger_gemma_4_and_one_with_more_shared_layers(tmp_path, images):
    large = {"num_kv_shared_layers": 0, "hidden_size_per_layer_input": 0, "use_bidirectional_attention": "vision"}
    large |= {"attention_k_eq_v": True, "enable_moe_block": True, "top_k_experts": 2}
    large |= {"num_experts": 4, "moe_intermediate_size": 16}
    kinds = ["sliding_attention", "full_attention"] * 3
    for number, changes in enumerate(
        [large, {"num_hidden_layers": 6, "num_kv_shared_layers": 2, "layer_types": kinds}]
    ):
        folder = tiny_models.build("gemma4", tmp_path / str(number), **changes)
        reader, plain = open_reader(folder, images), PlainModel(folder, images)
        assert_measures_equal(reader, plain, PROMPTS[:2])
    assert reader.skippable == 2
    assert_interventions_equal(reader, plain)


def test_mistral_3_with_ministrals_decoder(tmp_path, images):
    folder = tiny_models.build("mistral3", tmp_path, model_type="ministral3")
    assert_measures_equal(open_reader(folder, images), PlainModel(folder, images), PROMPTS[:2])


@pytest.mark.parametrize("family", ["qwen3_5", "gemma4"])
def test_shared_evidence_passes_each_layer_once(family, reader):
    ours, counts = reader(family), []
    mixers = [module for name, module in ours.model.named_modules() if name.endswith("linear_attn")]

    def count(module, args, kwargs):
        counts.append((args[0] if args else kwargs["hidden_states"]).shape[:2].numel())

    def tokens_read(module, prompts):
        counts.clear()
        with module.register_forward_pre_hook(count, with_kwargs=True):
            by_row(measure_prompts(ours, prompts, None, CPU))
        return sum(counts)

    opening = ours.encoder.encode(CHART).claim.start - 1
    for module in [ours.layers[-1], *mixers[:1]]:
        assert tokens_read(module, [CHART] * 3) == 3 * tokens_read(module, [CHART]) - 2 * opening


def test_questions_with_answers_of_other_lengths_share_a_pass_through_recurrent_layers(reader, tiny, images):
    pairs = [("1234", "1299"), ("7", "Blue"), ("North sea", "North pole")]
    prompts = [one._replace(answer=answer, foil=foil) for one, (answer, foil) in zip(PROMPTS, pairs, strict=False)]
    found, plain = by_row(measure_prompts(reader("qwen3_5"), prompts, None, CPU)), PlainModel(tiny("qwen3_5"), images)
    for row, prompt in enumerate(prompts):
        plain.answers = [reader("qwen3_5").encoder.answer_prefix + text for text in pairs[row]]
        np.testing.assert_allclose(found[row]["margin"], plain.margin(prompt), atol=1e-4)


def test_a_recurrent_layer_has_no_attention_to_edit(reader):
    hooks = reader("qwen3_5").hooks
    assert (hooks.recurrent, hooks.layers_of(Site.HEAD_OUTPUT)) == ((1, 3), (2, 4))
    with pytest.raises(ValueError, match="layer 3, which is recurrent"), hooks.record([(Site.ATTENTION_BIAS, 3)]):
        pass


@pytest.mark.parametrize("family", ["qwen3_5", "gemma4"])
def test_a_margin_has_the_gradient_of_a_plain_pass(family, reader, tiny, images):
    ours, plain = reader(family), PlainModel(tiny(family), images)
    encoded, scale = ours.encoder.encode(CHART), torch.ones((), requires_grad=True)
    start = encoded.evidence.stop
    with torch.no_grad():
        context = ours.prefill(ours.collate([encoded]))[0]
    with ours.hooks.visit(Site.LAYER_OUTPUT, lambda _, states: scale * states, [0]):
        [found] = torch.autograd.grad(ours.margin(context.branch(start), context.tokens[0, start:].tolist()), scale)

    def margin_at(factor):
        def scaled(_, args):
            return torch.cat([args[0][:, :start], factor * args[0][:, start:]], dim=1), *args[1:]

        with plain.model.get_decoder().layers[0].register_forward_pre_hook(scaled):
            return plain.margin(CHART)

    assert found.item() == pytest.approx((margin_at(1.005) - margin_at(0.995)) / 0.01, rel=0.02, abs=2e-3)
