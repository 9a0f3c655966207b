"""The boxes against the drawn pixels, their tokens against the processors, and the numbers against plain passes."""

import io
import re
from contextlib import ExitStack

import numpy as np
import pytest
import tiny_models
import torch
from helpers import CPU, make_prompt
from PIL import Image
from reference import PlainModel

from routeprobe.causal.mark_tokens import mark_tokens
from routeprobe.causal.marks import look_at_marks
from routeprobe.causal.twins import Openings
from routeprobe.config.conditions import CHART_FORMATS, SET_SKILLS
from routeprobe.data.charts import draw
from routeprobe.data.charts.boxes import ChartBoxes, ValueBoxes, chart_boxes
from routeprobe.data.charts.spec import chart_spec
from routeprobe.data.image_files import ImageFiles
from routeprobe.data.records import Claim, Table
from routeprobe.data.sets import needed
from routeprobe.data.sets.cutting import cut_sets
from routeprobe.data.sets.needed import Marks, marks_of
from routeprobe.model.attention_maps import grid

FAMILIES = [*tiny_models.FAMILIES, *tiny_models.NEWER_FAMILIES]
CHART = make_prompt("A wins.", "wide.png")._replace(system="")
MARKS = Marks((200, 90), [(62, 40, 78, 85), (60, 28, 80, 36)], [(120, 20, 140, 85), (122, 8, 138, 16)])


@pytest.mark.parametrize("format", CHART_FORMATS)
def test_a_box_holds_the_pixels_of_its_mark_or_label_and_little_else(format, monkeypatch):
    """Each value is drawn again in a colour of its own, and found by that. The names say whose each one is."""
    rows = (("Oak", "80", "-12.5"), ("Elm", "-", "31"), ("Ash", "45", "7"), ("Fir", "20", "64"))
    spec = chart_spec(Table(columns=("Tree", "Now", "Gain"), rows=rows))
    boxes, figure = chart_boxes(spec, format), draw.chart_figure(spec, format)
    [axes], colours = figure.axes, {}
    for number, (row, column) in enumerate(boxes.values):
        cell, (mark, label) = spec.cells[row][column], ((250, 3, 10 * number + part) for part in (0, 5))
        colours[row, column] = mark, label
        [text] = (text for text in axes.texts if text.get_text() == cell.text)
        text.set(color=np.divide(label, 255), antialiased=False)
        for bar in (bar for bar in axes.patches if bar.get_height() == cell.value):
            bar.set(color=np.divide(mark, 255))
        for line in (line for line in axes.lines if line.get_marker() != "None" and cell.value in line.get_ydata()):
            x = line.get_xdata()[list(line.get_ydata()).index(cell.value)]
            axes.plot(x, cell.value, line.get_marker(), ms=8, color=np.divide(mark, 255))
    monkeypatch.setattr(draw, "chart_figure", lambda *_: figure)
    picture = Image.open(io.BytesIO(draw.chart_png(spec, format))).convert("RGB")
    assert picture.size == boxes.size
    assert len(boxes.values) == 7
    for place, pair in boxes.values.items():
        for box, colour, slack in zip(pair, colours[place], (3, 9), strict=True):
            ys, xs = (np.asarray(picture) == colour).all(2).nonzero()
            spare = np.array([xs.min() - box[0], ys.min() - box[1], box[2] - xs.max() - 1, box[3] - ys.max() - 1])
            assert 0 <= spare.min() <= spare.max() <= slack, (place, spare)


@pytest.fixture
def needed_values(monkeypatch):
    """Gives the values that each claim needs, with boxes that only say whose they are."""

    def boxes(spec, format):
        places = np.ndindex(len(spec.categories), len(spec.series))
        return ChartBoxes((1, 1), {place: ValueBoxes(place, place) for place in places})

    def of(claims):
        images = ImageFiles(None)
        drawn = [
            one.model_copy(update={"images": {"line_chart": images.drawn(one.table, "line_chart")}}) for one in claims
        ]
        return [own if isinstance(own, str) else set(own.needed) for own in marks_of(drawn, "line_chart")]

    monkeypatch.setattr(needed, "chart_boxes", boxes)
    return of


@pytest.mark.parametrize("skill", SET_SKILLS)
def test_a_drawn_claim_needs_the_values_that_it_names_or_all_that_it_ranges_over(skill, needed_values):
    claims = cut_sets([], 3, (4, 2), 0, skill).claims
    for claim, found in zip(claims, needed_values(claims), strict=True):
        spec = chart_spec(claim.table)
        [column] = (n for n, name in enumerate(spec.series) if name.removeprefix("Height") in claim.claim)
        named = [row for row, name in enumerate(spec.categories) if re.search(rf"\b{name}\b", claim.claim)]
        assert found == {(row, column) for row in (range(4) if skill in ("extreme", "count") else named)}


def test_a_users_claim_needs_the_values_that_differ_whatever_their_order(needed_values):
    def claims(*tables):
        made = [Table(columns=("Tree", "Height"), rows=[row.split() for row in rows]) for rows in tables]
        return [Claim(id=str(n), claim="", label="", group="g", table=table) for n, table in enumerate(made)]

    first = ["Oak 1", "Elm 2", "Ash 3"]
    assert needed_values(claims(first, ["Ash 3", "Oak 1", "Elm 9"])) == [{(1, 0)}, {(2, 0)}]
    assert needed_values(claims(first, first[::-1])) == [needed.NONE_NEEDED] * 2
    own = [claim.model_copy(update={"images": {"line_chart": "own.png"}}) for claim in claims(first, first)]
    assert marks_of(own, "line_chart") == [needed.NOT_DRAWN] * 2


def test_the_controls_take_as_many_tokens_and_at_most_half_are_needed():
    views, rng = grid(16, 4, 4), np.random.default_rng(0)
    tokens = mark_tokens(views, Marks((40, 40), [(0, 15, 10, 40)], [(30, 20, 40, 40)]), rng)
    ours, random, other = (set(chosen.tolist()) for chosen in tokens.blocked.values())
    assert (ours, len(random), len(other)) == ({4, 8, 12}, 3, 3)
    assert other > {11, 15}
    assert not ours & (random | other)
    assert tokens.hidden == pytest.approx({"needed": 1, "random": 0, "other": 0})
    wide = mark_tokens(views, Marks((40, 40), [(0, 0, 25, 40)], []), rng)
    assert set(wide.blocked["needed"].tolist()) == {token for token in range(16) if token % 4 < 2}
    assert wide.hidden == pytest.approx({"needed": 0.8, "random": 0.2})


def through_processor(plain, boxes, count):
    """The share of each token that the boxes fill, from the pixels that the processor gives for a picture of them."""

    def by_token(picture):
        inputs = plain.processor.image_processor(
            [[Image.fromarray(picture).convert("RGB")]], return_tensors="pt", **tiled_by_processor
        )
        pixels = inputs["pixel_values"].float()
        if kind.startswith("qwen"):
            return pixels.reshape(count, -1).mean(1)
        if kind == "gemma4":
            x, y = (inputs["image_position_ids"][0, : 4 * count] // 2).T
            return torch.zeros(count).index_add(0, y * (x.max() + 1) + x, pixels[0, : 4 * count].mean(1))
        tiles = pixels.flatten(0, -4).mean(1)
        side = round((tiles.numel() / count) ** 0.5) if kind != "llava_onevision" else 16
        return torch.nn.functional.avg_pool2d(tiles, side).flatten()

    kind, picture = plain.model.config.model_type, np.zeros(MARKS.size[::-1], np.uint8)
    tiled_by_processor = {"internvl": {"crop_to_patches": True}, "mistral3": {"patch_size": 16}}.get(kind, {})
    black, white = by_token(picture), by_token(picture + 255)
    for left, top, right, bottom in boxes:
        picture[top:bottom, left:right] = 255
    return ((by_token(picture) - black) / (white - black)).numpy()


def blocked_margin(plain, keys, start):
    def block(module, args, arguments):
        mask = arguments["attention_mask"].clone()
        mask[:, :, start:, keys] = torch.finfo(mask.dtype).min
        return args, arguments | {"attention_mask": mask}

    with ExitStack() as hooks:
        for layer in (plain.model.get_decoder().layers[number] for number in plain.attending):
            hooks.enter_context(layer.self_attn.register_forward_pre_hook(block, with_kwargs=True))
        return plain.margin(CHART)


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_attention_and_blocking_equal_a_plain_eager_pass(family, reader, tiny, images):
    own, plain = reader(family), PlainModel(tiny(family), images)
    encoded = own.encoder.encode(CHART)
    found = look_at_marks(own, encoded, MARKS, np.random.default_rng(0), CPU, Openings(own))
    places = np.flatnonzero(plain.inputs(CHART)["input_ids"][0] == plain.model.config.image_token_id)
    tokens = mark_tokens(own.family.views(own.encoder, encoded, len(places)), MARKS, np.random.default_rng(0))
    has_pixels, *covers = tokens.cover.numpy()
    for cover, boxes in zip(covers, (MARKS.needed, MARKS.other), strict=True):
        expected = through_processor(plain, boxes, len(places))
        if (
            family == "llava_onevision"
        ):  # The whole image, then 2 x 3 tiles less their padding, with a marker after each row.
            fine = expected[4:].reshape(2, 3, 2, 2).swapaxes(1, 2).reshape(4, 6)[1:3]
            expected = np.concatenate([expected[:4], np.pad(fine, [(0, 0), (0, 1)]).ravel()])
        # LLaVA's crop starts at a whole pixel, of which a token here has eight.
        np.testing.assert_allclose(cover, expected, atol=0.07 if family == "llava" else 0.04)
        assert cover.max() > 0.04

    shared = plain.processor.tokenizer.decode(plain.tokens(plain.answers[0])[: plain.shared_tokens()])
    layers = plain.model(**plain.inputs(CHART, shared), output_attentions=True).attentions
    for place, (start, stop) in {
        "claim": (encoded.claim.start, encoded.claim.stop),
        "last": (encoded.length - 1, None),
    }.items():
        weights = np.concatenate([layer[0, :, start:stop][..., places].mean(1) for layer in layers])
        for part, shares in zip(("image", "needed", "other"), (has_pixels, *covers), strict=True):
            np.testing.assert_allclose(found[f"attention/{place}/{part}"], weights @ shares, atol=1e-6)
        image, area = (found[f"attention/{place}/{part}"][-1] for part in ("image", "needed_area"))
        assert area / image == pytest.approx(covers[0].sum() / has_pixels.sum(), rel=1e-4)

    untouched = plain.margin(CHART)
    assert (found["margin"], found["margin_null"]) == pytest.approx((untouched, untouched), abs=2e-5)
    for kind, chosen in tokens.blocked.items():
        expected = blocked_margin(plain, places[chosen], places[-1] + 1)
        assert found[f"margin_blocked/{kind}"] == pytest.approx(expected, abs=2e-5), kind
    assert abs(found["margin_blocked/needed"] - untouched) > 1e-4
