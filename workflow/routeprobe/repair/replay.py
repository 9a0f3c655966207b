"""Read a prompt once, then run each trial from the first token and the first layer that it changes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from routeprobe.causal.knockout import routes
from routeprobe.causal.sweep import in_chunks, tokens_from
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Context, Reader
from routeprobe.model.tokens import Encoded
from routeprobe.repair.hooks import Repairing, before_layers
from routeprobe.repair.landmarks import Places
from routeprobe.repair.methods import AttentionBoost, BackPatching, Hooked, Readout, Repair, Steering, Threshold


def places_of(reader: Reader, encoded: Encoded) -> Places:
    return Places.of(tokens_from(encoded, 0), reader.encoder.image_token_id, encoded.claim, encoded.evidence)


class Replay:
    """One prompt's plain pass, with the states that trials of these repairs start from."""

    def __init__(self, reader: Reader, encoded: Encoded, repairs: Sequence[Repair], placement: Placement) -> None:
        self._reader, self._encoded, self._repairs, self._placement = reader, encoded, repairs, placement
        self._places, self._inputs = places_of(reader, encoded), reader.collate([encoded])
        self._prefix_length = len(reader.encoder.forced_answer.shared)
        self._starts = [self._start(repair) for repair in repairs]
        kept = {start[1] for start in self._starts if start}
        kept |= {repair.source for repair in repairs if isinstance(repair, BackPatching)}
        self._passes: dict[int, list[Tensor]] = defaultdict(list)
        last: list[Tensor] = []

        def keep(layer: int, positions: range, states: Tensor) -> None:
            if layer in kept:
                self._passes[layer].append(states)
            if not positions.start:
                last.append(states[0, -1].to(reader.model.device, torch.float32, copy=True))

        with before_layers(reader.model, keep):
            self._context, self.margin = self._read()
        self.last_states = torch.stack(last)

    def margins(self) -> Tensor:
        """Under each repair. The readout's is its probe's score."""
        margins = self.margin.repeat(len(self._repairs))
        together: dict[tuple[int, int], list[int]] = defaultdict(list)
        for place, (repair, start) in enumerate(zip(self._repairs, self._starts, strict=True)):
            if isinstance(repair, Threshold):
                margins[place] -= repair.cut
            elif isinstance(repair, Readout):
                margins[place] = float(repair.probe.score(np.asarray(self.last_states[repair.probe.layer].cpu())))
            elif isinstance(repair, BackPatching) and start:
                margins[place] = self._run(*start, torch.tensor([place]))[0]
            elif start:
                together[start].append(place)
        for (token, layer), places in together.items():
            run = partial(self._run, token, layer)
            margins[places] = in_chunks(torch.tensor(places), run, self._encoded, token, self._placement)
        return margins

    def _start(self, repair: Repair) -> tuple[int, int] | None:
        """The first token to run again and the number of layers to skip. None if nothing has to run."""
        match repair:
            case AttentionBoost():
                return routes(self._places)[repair.route][0].start, repair.first_layer - 1
            case Steering():
                return self._places.length - 1, repair.probe.layer
            case BackPatching() if self._places.image:
                # Only a pass over the whole prompt gives image tokens their family's masks and additions.
                return 0, repair.target
        return None

    def _read(self) -> tuple[Context, Tensor]:
        reader = self._reader
        context, logits = reader.prefill(self._inputs)
        return context, reader.close_answer(context, reader.open_answer(context) if self._prefix_length else logits)

    def _run(self, token: int, layer: int, chosen: Tensor) -> Tensor:
        reader, repairing = self._reader, Repairing(self._reader.model, self._prefix_length)
        repairs = [self._repairs[place] for place in chosen.tolist()]
        repairing.rows = [(repair, self._places) for repair in repairs if isinstance(repair, Hooked)]
        repairing.donors = {number: passes[0] for number, passes in self._passes.items()}
        # The prompt and the answers' prefix are read in one run of tokens, and each answer's ending in a pass after it.
        count = 1 + bool(self._prefix_length)
        opening, endings = torch.cat(self._passes[layer][:count], dim=1), iter(self._passes[layer][count:])

        def resume(number: int, positions: range, states: Tensor) -> Tensor | None:
            if number != layer:
                return None
            is_opening = positions.start < opening.shape[1]
            known = opening[:, positions.start : positions.stop] if is_opening else next(endings)
            return known.repeat(len(chosen), 1, 1)

        with _skipping(reader.layers, layer), before_layers(reader.model, resume), repairing.hooked():
            if not token:
                return self._read()[1]
            context = self._context.copies(len(chosen), token)
            for skipped in context.cache.layers[:layer]:
                skipped.keys = skipped.values = skipped.keys[:, :1, :, :1]
            return reader.margin(context, tokens_from(self._encoded, token))


class _Skipped(nn.Module):
    """Stands in for a layer. It computes nothing, but its cache has to grow, as masks are sized by it."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self._number = number

    def forward(self, states: Tensor, *args: Any, cache: Any, **arguments: Any) -> Tensor:
        own = cache.layers[self._number] if self._number < len(cache.layers) else None
        filler = states[:, None, :, :1].to(own.keys.device if own is not None and own.is_initialized else states.device)
        cache.update(filler, filler, self._number)
        return states


@contextmanager
def _skipping(layers: Any, count: int) -> Iterator[None]:
    real = list(layers[:count])
    try:
        for number in range(count):
            layers[number] = _Skipped(number)
        yield
    finally:
        for number, layer in enumerate(real):
            layers[number] = layer
