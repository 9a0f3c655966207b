"""Each site of each family, against plain Transformers with hooks of the test's own."""

from operator import attrgetter

import pytest
import torch
from helpers import make_prompt
from reference import PlainModel
from tiny_models import FAMILIES, LAYERS, NEWER_FAMILIES

from routeprobe.model.families import families
from routeprobe.model.sites import Site, SiteEdit

CHART = make_prompt("A is above B.", "wide.png")
PROJECTORS = {"qwen2_5_vl": "visual.merger", "qwen3_vl": "visual.merger", "idefics3": "connector"}


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def logits_of(reader):
    return reader.prefill(reader.collate([reader.encoder.encode(CHART)]))[1]


def negated(values):
    return -values


def by_hand(plain, family, site, seen):
    """A hook that notes the site's values, at layer 2 where it has layers, and negates them."""
    layer = plain.model.get_decoder().layers[1]
    projector = attrgetter(PROJECTORS.get(family, "multi_modal_projector"))(plain.model.model)

    def change(values):
        seen.append(values)
        return negated(values)

    before = {Site.ENCODER_OUTPUT: projector, Site.LAYER_INPUT: layer, Site.HEAD_OUTPUT: layer.self_attn.o_proj}
    if site in before:
        return before[site].register_forward_pre_hook(lambda _, args: (change(args[0]), *args[1:]))
    after = {Site.PROJECTOR_OUTPUT: projector, Site.LAYER_OUTPUT: layer, Site.LOGITS: plain.model.lm_head}
    return after[site].register_forward_hook(lambda _, args, output: change(output))


def test_the_tests_cover_the_families_that_say_so():
    assert {name for name, family in families().items() if family.is_tested} == {*FAMILIES, *NEWER_FAMILIES}


@pytest.mark.parametrize("family", FAMILIES)
def test_reading_and_editing_each_site_equals_a_plain_hooked_pass(family, reader, tiny, images):
    ours, plain = reader(family), PlainModel(tiny(family), images)
    untouched, inputs = logits_of(ours), plain.inputs(CHART)
    for site in set(Site) - {Site.ATTENTION_BIAS}:
        layer, seen = 2 if site in (Site.LAYER_INPUT, Site.HEAD_OUTPUT, Site.LAYER_OUTPUT) else 0, []
        with by_hand(plain, family, site, seen):
            expected = plain.model(**inputs, logits_to_keep=1).logits[:, -1]
        negating = ours.hooks.visit(site, lambda _, values: negated(values), [layer])
        with ours.hooks.record([(site, layer)]) as recorded, negating:
            found = logits_of(ours)
        [values] = recorded[site, layer]
        if site is Site.PROJECTOR_OUTPUT:  # In the order of the tokens, which Qwen2.5-VL's projector does not keep.
            embeddings = plain.model(**inputs, output_hidden_states=True).hidden_states[0]
            seen = [embeddings[inputs["input_ids"] == ours.encoder.image_token_id]]
        torch.testing.assert_close(values.flatten(), seen[0].flatten(), atol=1e-4, rtol=0, msg=site)
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0, msg=site)
        assert (found - untouched).abs().max() > 1e-3, site
        assert torch.equal(logits_of(ours), untouched), "an edited image was kept"


@pytest.mark.parametrize("family", FAMILIES)
def test_an_edit_of_one_head_and_of_the_attention_bias(family, reader, tiny, images):
    ours, plain = reader(family), PlainModel(tiny(family), images)
    attention, length = plain.model.get_decoder().layers[1].self_attn, ours.encoder.encode(CHART).length
    tokens, keys = range(length - 9, length), range(length - 30, length - 20)

    def silence(_, args):
        args[0][:, -9:, 16:24] = 0

    def boost(_, args, kwargs):
        mask = kwargs["attention_mask"].clone()
        mask[:, :, -9:, -30:-20] += 3
        return args, kwargs | {"attention_mask": mask}

    for edit, hook in (
        (
            SiteEdit(Site.HEAD_OUTPUT, 2, tokens, torch.zeros_like, range(2, 3)),
            attention.o_proj.register_forward_pre_hook,
        ),
        (SiteEdit(Site.ATTENTION_BIAS, 2, tokens, lambda bias: bias + 3, keys), attention.register_forward_pre_hook),
    ):
        with hook(silence) if edit.site is Site.HEAD_OUTPUT else hook(boost, with_kwargs=True):
            expected = plain.model(**plain.inputs(CHART)).logits[:, -1]
        with ours.hooks.edit([[edit]]):
            torch.testing.assert_close(logits_of(ours), expected, atol=1e-4, rtol=0)
        assert (logits_of(ours) - expected).abs().max() > 1e-3


def test_on_qwen3_a_layers_output_is_the_hidden_state_and_not_the_next_input(reader, tiny, images):
    ours, plain = reader("qwen3_vl"), PlainModel(tiny("qwen3_vl"), images)
    states = plain.model(**plain.inputs(CHART), output_hidden_states=True).hidden_states
    points = [(Site.LAYER_OUTPUT, n) for n in range(LAYERS)] + [(Site.LAYER_INPUT, n + 1) for n in range(LAYERS)]
    with ours.hooks.record(points) as recorded:
        logits_of(ours)
    outputs, inputs = torch.cat([recorded[point][0] for point in points]).split(LAYERS)
    torch.testing.assert_close(outputs, torch.cat(states[:LAYERS]), atol=1e-4, rtol=0)
    assert [torch.equal(*pair) for pair in zip(outputs, inputs, strict=True)] == [True, False, False, True]


def test_a_site_that_is_not_there_is_named(reader, monkeypatch):
    hooks = reader("llava").hooks
    with pytest.raises(ValueError, match="has no layer_input at layer 0"), hooks.record([(Site.LAYER_INPUT, 0)]):
        pass
    monkeypatch.delitem(hooks.family.sites, Site.HEAD_OUTPUT)
    with pytest.raises(ValueError, match="llava model has its head_output"), hooks.record([(Site.HEAD_OUTPUT, 1)]):
        pass


def test_a_context_is_as_it_was_after_a_peek_or_a_branch(reader):
    ours = reader("qwen2_5_vl")
    context, logits = ours.prefill(ours.collate([ours.encoder.encode(CHART)]))
    peeked = context.peek([5, 6, 7])
    again = context.branch(context.length - 2, rows=2).read(context.tokens[0, -2:])
    torch.testing.assert_close(again, logits.expand(2, -1), atol=1e-5, rtol=0)
    torch.testing.assert_close(context.read([5, 6]), peeked[:, 1], atol=1e-5, rtol=0)
