"""Maps are checked from the pixels: paint a spot, see which tokens change, and rig the model to attend to each."""

import re
from contextlib import ExitStack

import numpy as np
import pytest
import torch
from helpers import make_prompt, open_reader
from measuring import measure_together
from PIL import Image
from tiny_models import FAMILIES, LAYERS

from routeprobe.model.attention_maps import GRID, attention_map

SIX_TILES = {"internvl": {"max_patches": 6}, "idefics3": {"size": {"longest_edge": 96}}}
ONE_TILE = {"internvl": {"crop_to_patches": False}, "idefics3": {"do_image_splitting": False}}
# Height and width, and a spot as shares of them, well inside a token in every family.
SPOTS = [((160, 240), (0.125, 0.75)), ((160, 240), (0.625, 0.25)), ((240, 160), (0.25, 0.875))]


def measure(reader, image):
    return measure_together(reader, [make_prompt("A", image)])


def keep_patches_apart(model):
    """Without attention in the image encoder, a token depends on its own pixels alone."""
    for name, weight in model.named_parameters():
        if re.search(r"(visual|vision).*(attn\.proj|projection_layer|out_proj|o_proj)\.", name):
            weight.zero_()


def embeddings(reader, image):
    inputs = reader.encoder.encode(make_prompt("A", image)).inputs
    return reader.model(**inputs, output_hidden_states=True).hidden_states[0][0]


def attending_to(reader, embedding):
    """In the first layer, every query points one way, and so does the key of the token with this embedding alone."""
    layer, hooks, is_chosen = reader.layers[0], ExitStack(), []
    direction = 20.0 * (torch.arange(8) == 3)  # The one that RoPE turns slowest.

    def find(module, args):
        is_chosen[:] = torch.isclose(args[0], embedding, atol=1e-5).all(-1)[0]

    def point(is_key):
        def replace(module, args, output):
            heads = direction.repeat(output.shape[-1] // 8).expand_as(output)
            if not is_key:
                return heads
            # Some families norm their heads before they move the tokens' axis, and some after.
            axis = output.shape.index(len(is_chosen), 1)
            return (heads.movedim(axis, -1) * torch.stack(is_chosen)).movedim(-1, axis)

        return replace

    hooks.enter_context(layer.register_forward_pre_hook(find))
    for kind in "qk":
        module = getattr(layer.self_attn, f"{kind}_norm", getattr(layer.self_attn, f"{kind}_proj"))
        hooks.enter_context(module.register_forward_hook(point(kind == "k")))
    return hooks


@pytest.mark.parametrize(
    ("family", "options", "views"),
    [(family, SIX_TILES.get(family, {}), 1 + (family in SIX_TILES)) for family in FAMILIES]
    + [(family, options, 1) for family, options in ONE_TILE.items()],
)
@torch.no_grad()
def test_attention_to_a_patch_lands_on_its_pixels(family, options, views, tiny, tmp_path):
    reader = open_reader(tiny(family), tmp_path, **options)
    keep_patches_apart(reader.model)
    for number, (size, spot) in enumerate(SPOTS):
        pixels = np.random.default_rng(0).integers(0, 100, (*size, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(tmp_path / "blank.png")
        y, x = (int(share * side) for share, side in zip(spot, size, strict=True))
        pixels[y - 4 : y + 4, x - 4 : x + 4] = 255
        Image.fromarray(pixels).save(tmp_path / (name := f"{number}.png"))
        painted = embeddings(reader, name)
        change = (painted - embeddings(reader, "blank.png")).norm(dim=1)
        changed = painted[change > 0.02 * change.max()]
        assert len(changed) == views
        areas = []
        for embedding in changed:
            with attending_to(reader, embedding):
                measured = measure(reader, name)
            cells = measured["attention/map"][0, 0].astype(float)
            assert cells.sum() == pytest.approx(1, abs=2e-3)
            assert cells[int(spot[0] * GRID), int(spot[1] * GRID)] == pytest.approx(cells.max(), rel=2e-3)
            areas.append(1 / cells.max() / GRID**2)
        # Each view's tokens divide the image evenly. LLaVA's crop leaves out a third of it.
        covered = 2 / 3 if family == "llava" else 1
        assert sum(covered / area for area in areas) == pytest.approx(measured["tokens/image"][0], rel=5e-3)


@pytest.mark.parametrize("family", ["qwen2_vl", "qwen3_5", "gemma4", "mistral3", "llava_onevision"])
@torch.no_grad()
def test_the_tokens_that_a_spot_changes_are_mapped_onto_it(family, tiny, tmp_path):
    reader = open_reader(tiny(family), tmp_path)
    keep_patches_apart(reader.model)
    for size, spot in [((160, 240), (0.1, 0.77)), ((250, 150), (0.6, 0.15))]:
        blank, painted = f"blank-{size[0]}.png", f"painted-{size[0]}.png"  # As in a study, a name means one image.
        pixels = np.random.default_rng(0).integers(0, 100, (*size, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(tmp_path / blank)
        y, x = (int(share * side) for share, side in zip(spot, size, strict=True))
        pixels[y - 2 : y + 2, x - 2 : x + 2] = 255
        Image.fromarray(pixels).save(tmp_path / painted)
        encoded = reader.encoder.encode(make_prompt("A", painted))
        is_image = encoded.inputs["input_ids"][0] == reader.encoder.image_token_id
        change = (embeddings(reader, painted) - embeddings(reader, blank))[is_image].norm(dim=1)
        views = reader.family.views(reader.encoder, encoded, len(change))
        assert sorted(token for view in views for token in view.tokens.flatten().tolist()) == list(range(len(change)))
        for view in views[:2]:  # A third holds OneVision's markers, which have no pixels.
            [cells] = attention_map([view], change[None]).float().numpy()
            assert cells[int(spot[0] * GRID), int(spot[1] * GRID)] > 0.8 * cells.max() > 2 * np.median(cells)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_layers_map_sums_to_its_attention_on_the_image(family, reader):
    measured = measure(reader(family), "tall.png")
    maps = measured["attention/map"]
    assert (maps.shape, maps.dtype) == ((1, LAYERS, GRID, GRID), np.float16)
    np.testing.assert_allclose(maps.sum((2, 3), dtype=float), measured["attention/image_mass"], rtol=2e-3, atol=2e-5)


def test_an_unknown_layout_gives_no_map(reader, tiny, images):
    assert "attention/map" not in measure(reader("llava_next"), "wide.png")
    assert "attention/map" not in measure(reader("llava"), None)
    crops = {"pan_and_scan_min_crop_size": 32, "pan_and_scan_max_num_crops": 2}
    measured = measure(open_reader(tiny("gemma3"), images, do_pan_and_scan=True, **crops), "wide.png")
    assert np.isnan(measured["attention/map"]).all()
    assert np.isfinite(measured["attention/image_mass"]).all()
