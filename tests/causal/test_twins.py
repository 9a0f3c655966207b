"""The trace's, the heads' and the floor's numbers for one pair of twins."""

import numpy as np
import pytest
import tiny_models
import torch
from helpers import CPU, make_prompt, open_reader
from plain_patching import head_patch, patched_margin, slope, state_patch
from reference import PlainModel

from routeprobe.causal import head_search
from routeprobe.causal.heads import all_heads, estimate_heads, patch_heads, read_heads
from routeprobe.causal.knockout import knock_out
from routeprobe.causal.trace import trace_twins
from routeprobe.causal.twins import Openings, measure_sets
from routeprobe.model.sites import Site
from routeprobe.store.saved_work import Batches

CHART, TWIN = (make_prompt("A wins.", image)._replace(system="") for image in ("wide.png", "twin.png"))
FAMILIES = [*tiny_models.FAMILIES, *tiny_models.NEWER_FAMILIES]


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def readings(reader, *prompts, placement=CPU):
    """Each goes on from the evidence of a shorter claim's prompt, as the second claim of a set does."""
    openings = Openings(reader)
    for prompt in prompts:
        openings(
            reader.encoder.encode(prompt._replace(parts=[(k, "B." if k == "claim" else t) for k, t in prompt.parts]))
        )
    return [read_heads(reader, reader.encoder.encode(prompt), placement, openings) for prompt in prompts]


@pytest.mark.parametrize("family", FAMILIES)
def test_heads_and_trace_equal_plain_hooked_passes(family, reader, tiny, images):
    plain, (own, twin) = PlainModel(tiny(family), images), readings(reader(family), CHART, TWIN)
    heads, encoded = all_heads(own.reader), own.encoded
    rows = [[heads[-1]], [heads[1], heads[2], heads[-3]]]

    patches = [[head_patch(plain, *head, encoded.evidence.stop) for head in row] for row in rows]
    untouched, expected = plain.margin(CHART), [patched_margin(plain, CHART, TWIN, row) for row in patches]
    np.testing.assert_allclose(patch_heads(own, twin, [*rows, []]), [*expected, untouched], atol=2e-5)
    assert abs(expected[1] - untouched) > 2e-4
    assert estimate_heads(own, twin)[0][1] == pytest.approx(
        slope(plain, CHART, TWIN, patches[1][:1]), rel=1e-4, abs=2e-5
    )
    assert not any(weight.requires_grad for weight in own.reader.model.parameters())

    traced, back = trace_twins(own.reader, encoded, twin.encoded, [0, 2, 4], CPU)
    spans = {"last": (encoded.length - 1,)}
    spans |= {
        place: (span.start, span.stop) for place, span in (("claim", encoded.claim), ("evidence", encoded.evidence))
    }
    for place, span in spans.items():
        expected = patched_margin(plain, CHART, TWIN, [state_patch(plain, 2, *span)])
        assert traced[f"margin_patched/{place}"][1] == pytest.approx(expected, abs=2e-5), place
        assert traced[f"margin_null/{place}"] == pytest.approx(untouched, abs=2e-5), place
    ends = [back["margin_twin"], back["margin_patched/evidence"][0], back["margin_patched/last"][-1]]
    np.testing.assert_allclose(ends, untouched, atol=2e-5)
    assert traced["difference/claim"][0] == 0 < traced["difference/evidence"][0]


def test_tables_of_different_lengths_exchange_what_follows_them(reader, tiny, images):
    short, long = (make_prompt("A wins.", table=table) for table in ("a | 1", "a | 1000"))
    plain, (own, twin) = PlainModel(tiny("llava"), images), readings(reader("llava"), short, long)
    patch = head_patch(plain, 2, 1, own.encoded.evidence.stop, twin.encoded.evidence.stop)
    assert patch_heads(own, twin, [[(2, 1)]]).item() == pytest.approx(
        patched_margin(plain, short, long, [patch]), abs=2e-5
    )
    traced, _ = trace_twins(own.reader, own.encoded, twin.encoded, [2], CPU)
    assert {name for name in traced if "patched" in name} == {"margin_patched/claim", "margin_patched/last"}
    layer = plain.model.get_decoder().layers[2]
    spans = [(0, slice(one.encoded.claim.start, one.encoded.claim.stop)) for one in (own, twin)]
    assert traced["margin_patched/claim"].item() == pytest.approx(
        patched_margin(plain, short, long, [(layer, spans)]), abs=2e-5
    )


def test_rows_keep_their_order_when_they_run_in_chunks_that_skip_layers(reader):
    rows = [[(4, 0)], [(1, 1)], [], [(3, 2), (2, 0)], [(3, 3)]]
    whole, apart = (readings(reader("llava"), CHART, TWIN, placement=CPU._replace(batch_tokens=n)) for n in (1024, 100))
    np.testing.assert_allclose(patch_heads(*apart, rows), patch_heads(*whole, rows), atol=1e-5)
    np.testing.assert_allclose(estimate_heads(*apart), estimate_heads(*whole), atol=1e-5)


def test_the_mean_gradient_finds_a_head_that_saturation_hides(tiny, images):
    reader = open_reader(tiny("llava"), images)
    layers, (own, twin) = reader.layers, readings(reader, CHART, TWIN)
    ends = [one.plain[Site.HEAD_OUTPUT, 1][0][0, -1, 0] for one in (own, twin)]
    width, seen = len(ends[0]), {}

    def note(module, args, output):
        """How far head 0 is from the own run's value at -1 to the twin's at 1, at the last token of the first pass."""
        step = ends[1] - ends[0]
        seen["way"] = (2 * args[0][:, -1, :width] - ends[0] - ends[1]) @ step / (step @ step)

    def switch(module, args, logits):
        favoured = torch.arange(logits.shape[-1]) == reader.encoder.forced_answer.endings[0][0]
        return logits + 5 * torch.tanh(6 * seen["way"])[:, None, None] * favoured * seen["is_first"]

    def before(module, args):
        seen["is_first"] = args[0].shape[1] > 10

    layers[0].register_forward_pre_hook(before)
    layers[0].self_attn.o_proj.register_forward_hook(note)
    reader.model.lm_head.register_forward_hook(switch)
    own, twin = readings(reader, CHART, TWIN)
    near, on_path = estimate_heads(own, twin)
    assert patch_heads(own, twin, [[(1, 0)]]).item() - own.margin > 9
    assert abs(near[0]) < 0.5
    assert on_path[0] > 5
    assert on_path.argmax() == 0


def test_the_floor_is_as_large_as_bfloat16s_rounding(reader, tiny, images):
    rough = open_reader(tiny("llava"), images, CPU._replace(dtype="bfloat16"))
    found = []
    for prompt in (make_prompt(f"{name} wins.", "wide.png") for name in "ABCDEF"):
        swept = [knock_out(one, one.encoder.encode(prompt), [], CPU) for one in (reader("llava"), rough)]
        found.append([one[f"margin_{kind}/claim_to_evidence"] for one in swept for kind in ("unblocked", "null")])
    exact, exact_null, rounded, null = np.array(found).T
    rounding, floor = (np.sqrt(np.mean(moved**2)) for moved in (rounded - exact, null - rounded))
    assert rounding / 3 < floor < 3 * rounding
    assert np.abs(exact_null - exact).max() < floor / 100


def whole(group, captions):
    return [
        prompt._replace(claim_id=group + claim + image, group=group, label=int(row == column), parts=parts)
        for row, claim in enumerate(("A wins.", "B wins."))
        for column, (image, caption) in enumerate(zip(("wide.png", "twin.png"), captions, strict=True))
        for prompt in [make_prompt(claim, image)]
        for parts in [(("caption", caption), *prompt.parts)]
    ]


def test_a_search_that_was_stopped_patches_no_head_again(reader, tmp_path, monkeypatch):
    prompts, saved = whole("one", "11") + whole("other", "12"), Batches(tmp_path)
    rows, first = next(head_search.search_heads(prompts, 0, reader("llava"), CPU, saved))
    saved.save(rows, first)
    monkeypatch.delattr(head_search, "read_heads")
    assert [rows for rows, _ in head_search.search_heads(prompts, 0, reader("llava"), CPU, saved)] == [[4, 5, 6, 7]]


def test_a_set_whose_twins_differ_after_the_evidence_is_left_out(reader):
    prompts = whole("same", "11") + whole("other", "12")
    found = measure_sets(reader("llava"), prompts, lambda *twins: [{"margin": torch.ones(())}] * 2, ())
    assert [(rows, one["has_twin"].all()) for rows, one in found] == [([0, 1, 2, 3], True), ([4, 5, 6, 7], False)]
