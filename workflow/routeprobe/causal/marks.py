"""Where the text after a drawn chart looks, and what it does to the margin to keep it from the needed marks."""

import json
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from routeprobe.causal.floor import null_edits
from routeprobe.causal.mark_tokens import MarkTokens, mark_tokens
from routeprobe.causal.twins import Measured, Openings, Reading, measure_sets, sets_in
from routeprobe.core.errors import InputError
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.sets.needed import Marks
from routeprobe.model.attention import observing_heads
from routeprobe.model.attention_maps import View, attention_map
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.model.sites import Site, SiteEdit
from routeprobe.model.tokens import Encoded
from routeprobe.store.activations import MeasuredRows, Measurements
from routeprobe.store.saved_work import Batches

NO_VIEWS = "It is unknown which pixels each of this model's image tokens shows, at least under its image options."
NO_TWINS = "A set's twins show the same chart or differ in the text after it, such as a caption."


def measure_marks(
    prompts: Sequence[Prompt],
    marks: Sequence[Marks | str],
    seed: int,
    reader: Reader,
    placement: Placement,
    saved: Batches,
) -> MeasuredRows:
    """Yield the sets that are not yet saved. `marks` has each prompt's, or why they are unknown."""
    done, openings = saved.rows(), Openings(reader)
    known = {prompt.claim_id: own for prompt, own in zip(prompts, marks, strict=True) if isinstance(own, Marks)}
    sets = {prompts[rows[0]].group: (number, rows) for number, rows in enumerate(sets_in(prompts))}
    for _, rows in sets.values():
        if isinstance(why := marks[rows[0]], str) and rows[0] not in done:
            yield rows, _left_out(rows, why)
            done.update(rows)

    def both_ways(*twins: Encoded) -> list[Measured]:
        # A chart's two claims get the same random tokens, so that a shift towards one label cancels.
        draw = [seed, 7, sets[twins[0].prompt.group][0]]
        one, other = (
            look_at_marks(reader, twin, known[twin.prompt.claim_id], np.random.default_rng(draw), placement, openings)
            for twin in twins
        )
        if not (one and other):
            return [{}, {}]
        return [one | {"margin_twin": other["margin"]}, other | {"margin_twin": one["margin"]}]

    for rows, measured in measure_sets(reader, prompts, both_ways, done):
        if "margin" in measured:
            boxes = [json.dumps(known[prompts[row].claim_id]._asdict()) for row in rows]
            yield rows, measured | {"boxes": np.array(boxes)}
        else:
            yield rows, _left_out(rows, NO_VIEWS if measured["has_twin"].all() else NO_TWINS)


def _left_out(rows: Sequence[int], why: str) -> Measurements:
    return {"has_twin": np.zeros(len(rows), bool), "left_out": np.full(len(rows), why)}


def look_at_marks(
    reader: Reader, encoded: Encoded, marks: Marks, rng: np.random.Generator, placement: Placement, openings: Openings
) -> Measured:
    """Return one prompt's values by dataset name, or none where the model's views of the image are unknown."""
    places = (encoded.inputs["input_ids"][0] == reader.encoder.image_token_id).nonzero()[:, 0]
    if not (views := reader.family.views(reader.encoder, encoded, len(places))):
        return {}
    if encoded.image_size != marks.size:
        raise InputError(f"{encoded.prompt.image} is not the chart that is drawn here. Delete it and run again.")
    tokens, start = mark_tokens(views, marks, rng), int(places[-1]) + 1
    opening, stop = openings(encoded).branch(start), encoded.length + len(reader.encoder.forced_answer.shared)
    lookers = {"claim": encoded.claim, "last": range(encoded.length - 1, stop)}
    layers: list[Measured] = []

    def keep(weights: Tensor) -> None:
        # A margin's first pass reads up to the label. Any further ones read the labels.
        if len(layers) < len(reader.hooks.attending):
            seen = weights[0][..., places.to(weights.device)].cpu()
            rows = {name: slice(max(0, own.start - start), max(0, own.stop - start)) for name, own in lookers.items()}
            found = {name: _attention(seen[:, own], tokens, views) for name, own in rows.items()}
            layers.append({f"attention/{name}/{part}": found[name][part] for name in found for part in found[name]})

    with observing_heads(keep, slice(start - stop, None)):
        reading = Reading(reader, encoded, opening, placement)
    rows = [_blocking(reading, places[chosen]) for chosen in tokens.blocked.values()]
    null, *blocked = reading.patched(reading, [null_edits(reader, start), *rows])
    found = {name: torch.cat([layer[name] for layer in layers]) for name in layers[0]}
    found |= {"margin": reading.margin, "margin_null": null, "layers": torch.tensor(reader.hooks.attending)}
    found |= {
        "tokens/image": tokens.cover[0].sum().long(),
        "tokens/blocked": torch.tensor(len(tokens.blocked["needed"])),
    }
    for (kind, share), margin in zip(tokens.hidden.items(), blocked, strict=True):
        found |= {f"margin_blocked/{kind}": margin, f"hidden_share/{kind}": torch.tensor(share)}
    return found


def _attention(weights: Tensor, tokens: MarkTokens, views: Sequence[View]) -> Measured:
    """One layer's measures by head, from weights of (heads, queries, image tokens). Each is a mean over the queries.

    `needed_area` is what `needed` would be if each query spread its attention evenly over the tokens that it can see,
    since a sliding window may hide some.
    """
    weights, queries = weights * tokens.cover[0], max(weights.shape[1], 1)
    is_visible = weights.sum(0) > 0
    even = weights.sum(2, keepdim=True) * is_visible / is_visible.sum(1, keepdim=True).clamp(min=1)
    weights, even = weights.sum(1) / queries, even.sum(1) / queries
    (image, needed, other), (_, needed_area, other_area) = (tokens.cover @ one.T for one in (weights, even))
    shares = {"image": image, "needed": needed, "needed_area": needed_area, "other": other, "other_area": other_area}
    return shares | {"map": _maps(weights, views)[None]}


def _maps(weights: Tensor, views: Sequence[View]) -> Tensor:
    """Each head's attention over the picture, at half a heat map's resolution and as bytes up to its own peak."""
    least = torch.finfo(weights.dtype).tiny
    cells = attention_map(views, weights / weights.amax(1, keepdim=True).clamp(min=least)).float()
    cells = torch.nn.functional.avg_pool2d(cells, 2)
    return (255 * (cells / cells.amax((1, 2), keepdim=True).clamp(min=least))).round().byte()


def _blocking(reading: Reading, keys: Tensor) -> list[SiteEdit]:
    """The edits that keep all tokens after the image from these positions, in each layer that attends."""
    change = partial(_hide, keys)
    return [SiteEdit(Site.ATTENTION_BIAS, layer, reading.tokens, change) for layer in reading.reader.hooks.attending]


def _hide(keys: Tensor, bias: Tensor) -> Tensor:
    return bias.index_fill(1, keys.to(bias.device), torch.finfo(bias.dtype).min)
