"""Run the prompts of counterbalanced sets beside their twins, which have the same claim and the other evidence."""

import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from routeprobe.causal.sweep import in_chunks, tokens_from
from routeprobe.data.prompts.building import Prompt
from routeprobe.extract.measure import require_finite
from routeprobe.model.batching import alone, prepared_ahead
from routeprobe.model.cache import Context, skipping
from routeprobe.model.hooks import Point
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.model.sites import Site, SiteEdit
from routeprobe.model.tokens import Encoded
from routeprobe.store.activations import MeasuredRows

Measured = dict[str, Tensor]
MeasureTwins = Callable[[Encoded, Encoded], Sequence[Measured]]
"""Gives each of two twins its values, by dataset name."""


class Patch(NamedTuple):
    """Values that a run takes from its twin's."""

    site: Site
    layer: int
    tokens: range
    part: range | None = None


class Reading:
    """A prompt of which `context` has read the opening, and one plain pass over the rest and the forced answer."""

    def __init__(
        self, reader: Reader, encoded: Encoded, context: Context, placement: Placement, points: Sequence[Point] = ()
    ) -> None:
        """The pass keeps each layer's states, and the values at `points`."""
        self.reader, self.encoded, self.context, self._placement = reader, encoded, context, placement
        self.tokens = range(context.length, sys.maxsize)
        """The positions after the opening."""
        self._rest = tokens_from(encoded, context.length)
        with reader.hooks.record([*every_state(reader), *points]) as self.plain:
            self.margin = self.margin_after(context.branch())[0]

    def margin_after(self, opening: Context) -> Tensor:
        """Return the margin of each row of a branch of the context, (rows,)."""
        return self.reader.margin(opening, self._rest)

    def patched(self, twin: Self, rows: Sequence[Sequence[Patch | SiteEdit]]) -> Tensor:
        """Return the margin under each row's patches from the twin and its other edits, (rows,)."""
        untouched = [min(edit.layer - (edit.site is not Site.LAYER_OUTPUT) for edit in row) for row in rows]

        def edit_for(one: Patch | SiteEdit) -> SiteEdit:
            if isinstance(one, SiteEdit):
                return one
            return SiteEdit(one.site, one.layer, one.tokens, twin.replay(one), one.part)

        def run(chunk: Sequence[int]) -> Tensor:
            edits, opening = [list(map(edit_for, rows[row])) for row in chunk], self.context.branch(rows=len(chunk))
            with self.resumed(untouched[chunk[0]]), self.reader.hooks.edit(edits):
                return self.margin_after(opening)

        # Rows that start at like depths run together, so that they skip the most layers.
        order = sorted(range(len(rows)), key=untouched.__getitem__)
        return self.in_chunks(order, run)[np.argsort(order).tolist()]

    def in_chunks(self, variants: Sequence[int], run: Callable[[Sequence[int]], Tensor]) -> Tensor:
        """Return `run`'s results joined, where each variant reads the rest of the prompt once."""
        return in_chunks(variants, run, self.encoded.length, self.context.length, self._placement)

    @contextmanager
    def resumed(self, layer: int) -> Iterator[None]:
        """Start one margin's passes from the plain states at this layer, or at the last that the model allows."""
        layer = min(layer, self.reader.skippable)
        passes = iter(self.plain[Site.LAYER_OUTPUT, layer])

        def resume(number: int, states: Tensor) -> Tensor:
            return next(passes).to(states.device).repeat(len(states), 1, 1)

        with skipping(self.reader.layers, layer), self.reader.hooks.visit(Site.LAYER_OUTPUT, resume, [layer]):
            yield

    def replay(self, patch: Patch) -> Callable[[Tensor], Tensor]:
        """Return a change that gives another run this one's plain values, for the passes of one margin.

        Positions are matched from the end, since the twin's evidence may take more tokens.
        """
        passes, hooks = iter(self.plain[patch.site, patch.layer]), self.reader.hooks
        part = slice(None) if patch.part is None else slice(patch.part.start, patch.part.stop)

        def change(old: Tensor) -> Tensor:
            values = next(passes)[0]
            stop = len(values) - max(0, hooks.positions.stop - patch.tokens.stop)
            return values[stop - len(old) : stop, part].to(old.device)

        return change


def every_state(reader: Reader) -> list[Point]:
    """Return the points of the states at layer 0 and after each layer."""
    return [(Site.LAYER_OUTPUT, layer) for layer in range(len(reader.layers) + 1)]


class Openings:
    """Reads prompts to the end of their evidence. It keeps the last two, since a set's claims share its charts."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._kept: dict[object, Context] = {}

    def __call__(self, encoded: Encoded) -> Context:
        key = encoded.prompt.images, tuple(tokens_from(encoded, 0)[: encoded.evidence.stop])
        if key not in self._kept:
            self._kept = dict(list(self._kept.items())[-1:])
            self._kept[key] = self._reader.prefill(self._reader.collate([encoded]))[0].branch(encoded.evidence.stop)
        return self._kept[key]


def sets_in(prompts: Sequence[Prompt]) -> list[list[int]]:
    """Return each group's rows. In a whole set, the first two are twins, and so are the last two."""
    groups = defaultdict(list)
    for row, prompt in enumerate(prompts):
        groups[prompt.group].append(row)
    return [sorted(rows, key=lambda row: prompts[row].text_of("claim")) for rows in groups.values()]


def measure_sets(
    reader: Reader, prompts: Sequence[Prompt], measure: MeasureTwins, done: Collection[int]
) -> MeasuredRows:
    """Yield each set that is not `done` with what `measure` gives for its twins, or only that it has none."""
    remaining = [rows for rows in sets_in(prompts) if rows[0] not in done]
    for rows, batch in prepared_ahead(remaining, lambda row: reader.encoder.encode(prompts[row])):
        if len(batch) != 4 or not (_are_twins(*batch[:2]) and _are_twins(*batch[2:])):
            yield rows, {"has_twin": np.zeros(len(rows), bool)}
            continue
        # Not inference mode, whose tensors can't take part in a gradient.
        with torch.no_grad():
            found = [one for twins in (batch[:2], batch[2:]) for one in alone(partial(measure, *twins))]
        shared = [name for name in found[0] if all(name in one for one in found)]
        measurements = {name: np.stack([one[name].cpu().numpy() for one in found]) for name in shared}
        require_finite(measurements, batch)
        yield rows, measurements | {"has_twin": np.ones(len(rows), bool)}


def _are_twins(one: Encoded, other: Encoded) -> bool:
    """Whether they differ in evidence and label, and have the same tokens from there on to exchange states between."""
    shown = [(encoded.prompt.images, encoded.prompt.text_of("table")) for encoded in (one, other)]
    rests = [tokens_from(encoded, encoded.evidence.stop) for encoded in (one, other)]
    return shown[0] != shown[1] and one.prompt.label != other.prompt.label and rests[0] == rests[1] != []
