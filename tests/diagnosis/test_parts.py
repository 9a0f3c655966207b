"""The encoder's and the projector's outputs: what is stored of them, and which part they name."""

import json

import h5py
import numpy as np
import pytest
import tiny_models
import torch
from helpers import activations, make_prompt, planned, results_of, run_models, table_of, tiny_config
from measuring import ModelWork, measure_together
from PIL import Image
from test_diagnosis import planted, row_of

from routeprobe.extract.image_states import ImageStates
from routeprobe.model import image_features
from routeprobe.model.reader import Reader
from routeprobe.model.sites import Site
from routeprobe.store.image_states import SIDE


def plain_outputs(reader, encoded):
    """(rows, width) at the encoder's site, and the decoder's first input at the image's tokens, from a plain pass."""
    port, found = reader.family.sites[Site.ENCODER_OUTPUT], {}

    def keep(module, args, named, output):
        value = output if port.side == "output" else named[port.name] if port.name else args[0]
        found["encoder"] = value.reshape(-1, value.shape[-1])

    module = reader.model.base_model.get_submodule(port.module)
    with module.register_forward_hook(keep, with_kwargs=True), torch.no_grad():
        embedded = reader.model(**encoded.inputs, output_hidden_states=True).hidden_states[0][0]
    return found | {"projector": embedded[encoded.inputs["input_ids"][0] == reader.encoder.image_token_id]}


def cell_means(rows, places):
    """Each cell takes every row that it overlaps."""
    down, across = ([(n * size // SIDE, -(-(n + 1) * size // SIDE)) for n in range(SIDE)] for size in places.shape)
    return torch.stack([rows[places[a:b, c:d].flatten()].mean(0) for a, b in down for c, d in across])


@pytest.mark.parametrize("family", tiny_models.FAMILIES + tiny_models.NEWER_FAMILIES)
def test_the_kept_states_are_those_of_a_plain_pass_and_cost_no_second_one(reader, family):
    own, kept = Reader(reader(family).model, reader(family).encoder), ImageStates()
    kept.watch(own)
    prompts = [make_prompt(claim, "wide.png") for claim in ("Oak is tall.", "Elm is short.")]
    measure_together(own, prompts)
    assert not kept.missing(prompts)
    encoded, later = own.encoder.encode(prompts[0]), ImageStates()
    later.complete(own, prompts)
    for part, rows in plain_outputs(own, encoded).items():
        states = kept.by_image["wide.png"][part]
        np.testing.assert_allclose(later.by_image["wide.png"][part], states, atol=1e-5)
        if (family, part) == ("llava_onevision", "projector"):  # Its decoder gets the later tiles without padding.
            rows = rows[: own.encoder.processor_option("num_image_tokens")]
        else:
            np.testing.assert_allclose(states[0], rows.mean(0), atol=1e-5)
        view, *_ = own.family.site_views(own.model, own.encoder, encoded, Site(f"{part}_output"), len(rows))
        np.testing.assert_allclose(states[1:], cell_means(rows, view.tokens), atol=1e-5)


@pytest.mark.parametrize("family", tiny_models.FAMILIES + tiny_models.NEWER_FAMILIES)
def test_a_mark_in_the_top_right_corner_moves_those_cells_most(reader, images, family):
    picture, kept = Image.new("RGB", (140, 140), "grey"), ImageStates()
    picture.save(images / "blank.png")
    picture.paste("red", (112, 0, 140, 56))
    picture.save(images / "marked.png")
    kept.complete(reader(family), [make_prompt("Oak.", name) for name in ("blank.png", "marked.png")])
    for part, marked in kept.by_image["marked.png"].items():
        row, column = divmod(np.linalg.norm(marked - kept.by_image["blank.png"][part], axis=1)[1:].argmax(), SIDE)
        assert row < SIDE / 2 <= column, part


def test_files_without_the_states_stay_current_and_the_advice_adds_them(tiny, tmp_path, monkeypatch):
    lean = {
        "formats": ["basic_chart"],
        "chain_of_thought": False,
        "controls": {"enabled": False},
        "probe": {"layers": [1]},
    }
    config = tiny_config(tiny("llava"), tmp_path, dataset={"source": "comparisons", "limit": 32}, **lean)
    encodings, encode = [], image_features.encode_image
    monkeypatch.setattr(image_features, "encode_image", lambda *given: encodings.append(1) or encode(*given))
    run_models(config)
    with h5py.File(activations(config, "basic_chart"), "r+") as file:
        first = {part: file[f"image_states/{part}"][:] for part in ("encoder", "projector")}
        assert first["encoder"].shape[:2] == (len(encodings), 17) == (16, 17)
        # As an earlier release stored it. The saved file is the same one under another name.
        del file["image_states"]
        parts = json.loads(file.attrs["fingerprint"])
        file.attrs["fingerprint"] = json.dumps({name: parts[name] for name in parts if name != "image_states"})
    assert not planned(config).runs.missing
    (row,) = table_of(results_of(config), "diagnosis").to_dict("records")
    assert (row["lost_in"], np.isnan(row["encoder"])) == ("", True)
    assert "Set diagnosis.add_image_states to true" in row["not_made"]

    work, asked = ModelWork(monkeypatch), config | {"diagnosis": {"add_image_states": True}}
    run_models(asked)
    assert (work.loads, work.read) == (1, [])
    with h5py.File(activations(config, "basic_chart")) as file:
        for part, states in first.items():
            np.testing.assert_allclose(file[f"image_states/{part}"][:], states, atol=1e-6)
    assert not planned(asked).runs.missing + planned(config).runs.missing


def outputs(sets, encoder, projector):
    """Planted states. A table's values are spread over every cell, sit in a cell each, or are absent."""
    rng, heights = np.random.default_rng(5), sets.values / 100

    def states(kind):
        cells = 0.02 * rng.normal(size=(len(heights), 16, 24))
        if kind == "spread":
            cells += (heights @ rng.normal(size=(4, 24)))[:, None]
        if kind in ("placed", "placed in one direction"):
            cells *= kind == "placed"
            cells[:, :4] += heights[:, :, None] * rng.normal(size=24)
        return np.concatenate([cells.mean(axis=1, keepdims=True), cells], axis=1)

    found = {"encoder": states(encoder), "projector": states(projector)}
    return sets._replace(image_states=lambda rows: {part: values[rows] for part, values in found.items()})


@pytest.mark.parametrize(
    ("reaches", "encoder", "projector", "lost_in", "advice"),
    [
        (0, "absent", "absent", "encoder", "larger image"),
        (0, "spread", "absent", "projector", "projector's weights"),
        (0, "placed", "absent", "projector", "projector's weights"),
        (0, "placed", "placed", "", "They are in its image tokens"),
        (1, "spread", "placed", "", "tune the projector and then the decoder"),
        (1, "spread", "placed in one direction", "projector", "projector's weights"),
        (2, "spread", "spread", "decoder", "need no change"),
        (4, "spread", "placed in one direction", "decoder", "need no change"),
        (2, "absent", "absent", "", "ends with the claim"),
        (5, "spread", "absent", "", "nothing to mend"),
    ],
)
def test_the_part_and_its_advice(reaches, encoder, projector, lost_in, advice):
    row = row_of(outputs(planted(reaches), encoder, projector))
    assert row["lost_in"] == lost_in
    assert advice in row["next"]
    assert ("larger image" in row["next"]) == (lost_in == "encoder")
