import sys
from contextlib import ExitStack

import numpy as np
import pytest
import tiny_models
import torch
from helpers import CPU, make_prompt, open_reader
from reference import PlainModel
from tiny_models import FAMILIES, LAYERS, MAIN_FAMILIES

from routeprobe.causal.knockout import blocked, knock_out, sliding_windows
from routeprobe.causal.patching import patch_image, patch_last_token
from routeprobe.causal.routes import routes
from routeprobe.causal.sweep import edited_margins
from routeprobe.model import image_features

CHART, TWIN = make_prompt("A is above B.", "wide.png"), make_prompt("A is above B.", "twin.png")
TABLE = make_prompt("A is above B.", table="a | b\n1 | 2")
EVERY_STATE = range(LAYERS + 1)
every_family = pytest.mark.parametrize("family", FAMILIES)


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def read(reader, prompt):
    encoded = reader.encoder.encode(prompt)
    return encoded, reader.prefill(reader.collate([encoded]))[0]


def eager_knockout(plain, prompt, queries, keys, window):
    """Write minus infinity into eager attention's own mask."""

    def block(module, args, kwargs):
        mask = kwargs["attention_mask"].clone()
        mask[:, :, queries.start : queries.stop, keys.start : keys.stop] = torch.finfo(mask.dtype).min
        return args, kwargs | {"attention_mask": mask}

    with ExitStack() as hooks:
        for layer in window:
            attention = plain.model.get_decoder().layers[layer - 1].self_attn
            hooks.enter_context(attention.register_forward_pre_hook(block, with_kwargs=True))
        return plain.margin(prompt)


def eager_patch(plain, recipient, donor, layer, into, out_of):
    """Whole passes, with the donor's states at positions `out_of` written over the recipient's at `into`."""
    decoder, saved = plain.model.get_decoder(), []
    module = decoder.layers[layer] if layer < LAYERS else decoder.norm
    with module.register_forward_pre_hook(lambda _, args: saved.append(args[0][:, out_of].clone())):
        plain.margin(donor)

    def write(_, args):
        states = args[0].clone()
        states[:, into] = saved.pop(0)
        return (states, *args[1:])

    with module.register_forward_pre_hook(write):
        return plain.margin(recipient)


def test_windows_cover_every_layer():
    assert sliding_windows(8, 3, 2) == [range(1, 4), range(3, 6), range(5, 8), range(6, 9)]
    assert sliding_windows(4, 9, 2) == [range(1, 5)]


@every_family
@pytest.mark.parametrize("prompt", [CHART, TABLE], ids=["chart", "table"])
def test_knockout_equals_an_eager_implementation(family, prompt, reader, tiny, images):
    plain, encoded = PlainModel(tiny(family), images), reader(family).encoder.encode(prompt)
    windows = [range(0), range(1, 3), range(2, 5)]
    swept = knock_out(reader(family), encoded, windows, CPU._replace(batch_tokens=64))
    untouched = plain.margin(prompt)
    for name, (queries, keys) in routes(encoded).items():
        expected = [eager_knockout(plain, prompt, queries, keys, window) for window in windows]
        np.testing.assert_allclose(swept[f"margin_blocked/{name}"], expected, atol=1e-4)
        assert swept[f"margin_unblocked/{name}"] == pytest.approx(untouched, abs=1e-4)
        assert swept[f"margin_blocked/{name}"][0] == pytest.approx(untouched, abs=1e-4), "an empty knockout"
    assert (swept["margin_blocked/last_to_claim"] - untouched).abs().max() > 1e-3


@pytest.mark.parametrize(("family", "attending"), [("qwen3_5", [2, 4]), ("gemma4", [1, 2, 3, 4])])
def test_knockout_blocks_the_layers_that_attend(family, attending, reader, tiny, images):
    encoded = reader(family).encoder.encode(CHART)
    swept = knock_out(reader(family), encoded, [range(1, LAYERS + 1)], CPU)
    expected = eager_knockout(PlainModel(tiny(family), images), CHART, *routes(encoded)["last_to_claim"], attending)
    assert swept["margin_blocked/last_to_claim"].item() == pytest.approx(expected, abs=1e-4)


@every_family
def test_blocking_the_image_everywhere_makes_it_irrelevant(family, reader):
    margins = []
    for prompt in (CHART, TWIN):
        encoded, context = read(reader(family), prompt)
        stop = encoded.evidence.stop
        rows = [[], blocked(range(stop, sys.maxsize), encoded.evidence, range(1, LAYERS + 1))]
        margins.append(edited_margins(reader(family), context, stop, rows, CPU))
    free, hidden = (margins[0] - margins[1]).abs()
    assert free > 1e-3
    assert hidden < 1e-5


@every_family
def test_a_self_patch_changes_nothing(family, reader):
    encoded, context = read(reader(family), CHART)
    own = reader(family).margin(context).item()
    for patch in (patch_last_token, patch_image):
        _, patched = patch(reader(family), encoded, context, encoded, EVERY_STATE, CPU)
        np.testing.assert_allclose(patched, own, atol=1e-4)


@every_family
def test_last_token_patching_equals_whole_passes_and_ends_at_the_donor(family, reader, tiny, images):
    plain, (chart, context) = PlainModel(tiny(family), images), read(reader(family), CHART)
    table = reader(family).encoder.encode(TABLE)
    donor, patched = patch_last_token(reader(family), chart, context, table, EVERY_STATE, CPU)
    places = slice(chart.length - 1, None), slice(table.length - 1, None)
    np.testing.assert_allclose(
        patched, [eager_patch(plain, CHART, TABLE, n, *places) for n in range(LAYERS + 1)], atol=1e-4
    )
    np.testing.assert_allclose([donor, patched[-1]], plain.margin(TABLE), atol=1e-4)


@every_family
def test_image_patching_equals_whole_passes_and_starts_at_the_donor(family, reader, tiny, images):
    plain, (chart, context) = PlainModel(tiny(family), images), read(reader(family), CHART)
    donor, patched = patch_image(reader(family), chart, context, reader(family).encoder.encode(TWIN), EVERY_STATE, CPU)
    np.testing.assert_allclose([donor, patched[0]], plain.margin(TWIN), atol=1e-4)
    assert patched[-1] == pytest.approx(plain.margin(CHART), abs=1e-4)
    # Qwen3-VL feeds the image in again after its first layers, where a single write would be mixed with it.
    layers = range(2 if family == "qwen3_vl" else 0, LAYERS + 1)
    image = slice(chart.evidence.start, chart.evidence.stop)
    np.testing.assert_allclose(
        patched[layers], [eager_patch(plain, CHART, TWIN, n, image, image) for n in layers], atol=1e-4
    )


@pytest.mark.parametrize("family", MAIN_FAMILIES)
def test_the_sweeps_find_the_layers_that_carry_the_image(family, tmp_path, images):
    carrying = [2, 3]

    def cut(model):
        for number, layer in enumerate(model.get_decoder().layers):
            if number not in carrying:
                layer.self_attn.o_proj.weight.zero_()

    reader = open_reader(tiny_models.build(family, tmp_path, edit=cut, num_hidden_layers=6), images)
    encoded, context = read(reader, CHART)
    swept = knock_out(reader, encoded, sliding_windows(6, 1, 1), CPU)
    change = swept["margin_blocked/last_to_evidence"] - swept["margin_unblocked/last_to_evidence"]
    assert np.flatnonzero(change.abs() > 1e-4).tolist() == carrying
    donor, patched = patch_image(reader, encoded, context, reader.encoder.encode(TWIN), range(7), CPU)
    np.testing.assert_allclose(patched[:3], donor, atol=1e-4)
    np.testing.assert_allclose(patched[4:], reader.margin(context).item(), atol=1e-4)
    assert abs(patched[2] - patched[4]) > 1e-3


def test_a_sweep_encodes_the_image_once(tiny, images, monkeypatch):
    reader, encode, calls = open_reader(tiny("llava"), images), image_features.encode_image, []
    monkeypatch.setattr(image_features, "encode_image", lambda *arguments: calls.append(1) or encode(*arguments))
    knock_out(reader, reader.encoder.encode(CHART), sliding_windows(LAYERS, 1, 1), CPU)
    assert len(calls) == 1
