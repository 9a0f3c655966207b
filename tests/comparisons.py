"""All that a reader measures, against `reference.PlainModel` with hooks of the tests' own."""

from contextlib import ExitStack

import numpy as np
import torch
from helpers import CPU, make_prompt
from measuring import by_row

from routeprobe.causal.sweep import edited_margins, tokens_from
from routeprobe.config.settings import GenerationSettings
from routeprobe.extract.measure import measure_prompts
from routeprobe.model.sites import Site, SiteEdit
from routeprobe.repair.methods.attention_boost import AttentionBoost
from routeprobe.repair.methods.back_patching import BackPatching
from routeprobe.repair.replay import Replay

CHART, TWIN = make_prompt("A is above B.", "wide.png"), make_prompt("A is above B.", "twin.png")
# Two share an image and are read together with padding, and the later ones take over slots.
PROMPTS = [
    CHART,
    make_prompt("B is far, far below A in every year.", "wide.png"),
    make_prompt("C wins.", "tall.png"),
    make_prompt("A wins.", table="a | b\n1 | 2"),
]


def assert_measures_equal(reader, plain, prompts=PROMPTS, has_lens=True):
    """States, attention, margin, lens and response. Return what was measured, by row."""
    generation = GenerationSettings(max_new_tokens=5, repetition_penalty=1.5)
    found = by_row(measure_prompts(reader, prompts, generation, CPU._replace(batch_size=3)))
    for row, prompt in enumerate(prompts):
        lens = plain.lens(prompt) if has_lens else np.nan
        for name, values in (plain.measure(prompt) | {"margin": plain.margin(prompt), "lens": lens}).items():
            np.testing.assert_allclose(found[row][name], values, rtol=0, atol=1e-4, err_msg=name)
        assert found[row]["response"] == plain.respond(prompt, 5, 1.5)
    return found


def biased(plain, layers, queries, keys, bias):
    def add(module, args, kwargs):
        mask = kwargs["attention_mask"].clone()
        mask[:, :, queries.start : queries.stop, keys.start : keys.stop] += bias
        return args, kwargs | {"attention_mask": mask}

    hooks = ExitStack()
    for index in set(plain.attending) & {layer - 1 for layer in layers}:
        attention = plain.model.get_decoder().layers[index].self_attn
        hooks.enter_context(attention.register_forward_pre_hook(add, with_kwargs=True))
    return hooks


def margin_with_states(plain, donor, places, moves):
    """CHART's margin, where the input of each layer index in `moves` is the donor's input to the index it maps to."""
    layers, saved = plain.model.get_decoder().layers, {}

    def save(index):
        return layers[index].register_forward_pre_hook(
            lambda _, args: saved.update({index: args[0][:, places].clone()})
        )

    def write(index):
        def replace(_, args):
            states = args[0].clone()
            states[:, places] = saved[moves[index]]
            return states, *args[1:]

        return layers[index].register_forward_pre_hook(replace)

    for hook, indexes, prompt in ((save, moves.values(), donor), (write, moves, CHART)):
        with ExitStack() as hooks:
            for index in indexes:
                hooks.enter_context(hook(index))
            margin = plain.margin(prompt)
    return margin


@torch.inference_mode()
def assert_interventions_equal(reader, plain):
    """Blocked attention, another image's states from a layer on, and repairs that start at a later layer."""
    chart, twin, depth = reader.encoder.encode(CHART), reader.encoder.encode(TWIN), len(reader.layers)
    context, donor = (reader.prefill(reader.collate([one]))[0] for one in (chart, twin))
    untouched, claim, evidence = plain.margin(CHART), chart.claim, chart.evidence

    def assert_equal(found, expected):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
        assert np.abs(np.array(expected) - untouched).max() > 5e-4

    blocks = [
        SiteEdit(Site.ATTENTION_BIAS, n, claim, lambda bias: bias - 1e4, evidence) for n in reader.hooks.attending
    ]
    with biased(plain, range(1, depth + 1), claim, evidence, -1e4):
        assert_equal(edited_margins(reader, context, claim.start, [[], blocks], CPU), [untouched, plain.margin(CHART)])

    mixed, firsts = context.branch(evidence.stop, 2), [0, 1]
    mixed.take_from(donor, torch.tensor(firsts))
    expected = [margin_with_states(plain, TWIN, evidence, {n: n for n in range(first, depth)}) for first in firsts]
    assert_equal(reader.margin(mixed, tokens_from(chart, evidence.stop)), expected)

    boost = AttentionBoost(route="last_to_claim", first_layer=3, last_layer=depth, strength=4)
    with biased(plain, range(3, depth + 1), range(chart.length - 1, 10**6), claim, 4):
        boosted = plain.margin(CHART)
    image = (chart.inputs["input_ids"][0] == reader.encoder.image_token_id).nonzero()[:, 0]
    expected = [boosted, margin_with_states(plain, CHART, image, {1: 3})]
    assert_equal(Replay(reader, chart, [boost, BackPatching(source=3, target=1)], CPU).margins(), expected)
