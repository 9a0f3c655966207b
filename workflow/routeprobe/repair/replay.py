"""Read a prompt once, then run each trial from the first token and the first layer that it changes."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain

import torch
from torch import Tensor

from routeprobe.causal.sweep import in_chunks, tokens_from
from routeprobe.model.cache import Context, skipping
from routeprobe.model.hooks import sources
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.model.sites import Site, SiteEdit
from routeprobe.model.tokens import Encoded
from routeprobe.repair.landmarks import Places
from routeprobe.repair.method import Answer, Repair, Scene


def places_of(reader: Reader, encoded: Encoded) -> Places:
    """Return where the prompt's image, claim and evidence are."""
    return Places.of(tokens_from(encoded, 0), reader.encoder.image_token_id, encoded.claim, encoded.evidence)


def answer_tokens(reader: Reader) -> Answer:
    """Return where the reader's two forced answers part."""
    shared, (own, foil) = reader.encoder.forced_answer
    return Answer(prefix_length=len(shared), supported=own[0], refuted=foil[0])


def first_changed(edits: Sequence[SiteEdit], places: Places) -> int:
    """Return the first of a prompt's tokens that has to be read again under these edits."""
    token = min([places.length - 1, *(edit.tokens.start for edit in edits)])
    # Only a pass over the whole prompt gives image tokens their family's masks and additions.
    return 0 if token <= max(places.image, default=0) else token


class Replay:
    """One prompt's plain pass, with the states that trials of these repairs start from.

    `margin` is the plain one, (1,), and `last_states` are the last token's, (layers + 1, width).
    """

    def __init__(self, reader: Reader, encoded: Encoded, repairs: Sequence[Repair], placement: Placement) -> None:
        self._reader, self._encoded, self._repairs, self._placement = reader, encoded, repairs, placement
        self._scene = Scene(
            places_of(reader, encoded), answer_tokens(reader), len(reader.layers), reader.hooks.recurrent
        )
        self._inputs, self._edits = reader.collate([encoded]), [repair.edits(self._scene) for repair in repairs]
        resumed = {(Site.LAYER_OUTPUT, self._start(edits)[1]) for edits in self._edits if edits}
        hooks, last = reader.hooks, []

        def keep(layer: int, states: Tensor) -> None:
            if not hooks.positions.start:
                last.append(states[0, -1].to(reader.model.device, torch.float32, copy=True))

        with hooks.record(resumed | sources(chain(*self._edits))) as self._plain, hooks.visit(Site.LAYER_OUTPUT, keep):
            self._context, self.margin = self._read()
        self.last_states = torch.stack(last)

    def margins(self) -> Tensor:
        """Return the margin under each repair."""
        margins, plain = self.margin.repeat(len(self._repairs)), (self.margin.item(), self.last_states.cpu().numpy())
        together: dict[tuple[int, int], list[int]] = defaultdict(list)
        for place, (repair, edits) in enumerate(zip(self._repairs, self._edits, strict=True)):
            if (known := repair.known_margin(*plain)) is not None:
                margins[place] = known
            elif edits:
                together[self._start(edits)].append(place)
        for (token, layer), places in together.items():
            rows, run = [self._edits[place] for place in places], partial(self._run, token, layer)
            if token:
                margins[places] = in_chunks(rows, run, self._encoded.length, token, self._placement)
            else:
                margins[places] = torch.cat([run([edits]) for edits in rows])
        return margins

    def _start(self, edits: Sequence[SiteEdit]) -> tuple[int, int]:
        """The first token to run again, and the number of layers to skip."""
        layers = [
            edit.layer if edit.site is Site.LAYER_OUTPUT else edit.layer - 1
            for edit in edits
            if edit.site is not Site.LOGITS
        ]
        return first_changed(edits, self._scene.places), min([self._reader.skippable, *layers])

    def _read(self) -> tuple[Context, Tensor]:
        """Read the whole prompt, and each of its tokens once."""
        context, logits = self._reader.prefill(self._inputs)
        answer, branch = self._reader.encoder.forced_answer, context.branch()
        return context, answer.margin(branch.read(answer.shared) if answer.shared else logits, branch.peek)

    def _run(self, token: int, layer: int, rows: Sequence[Sequence[SiteEdit]]) -> Tensor:
        reader, hooks, passes = self._reader, self._reader.hooks, self._plain[Site.LAYER_OUTPUT, layer]
        # The prompt and the answers' prefix are one run of tokens, and each answer's ending is a pass after it.
        count = 2 if self._scene.answer.prefix_length else 1
        opening, endings = torch.cat(list(passes[:count]), dim=1), iter(passes[count:])

        def resume(number: int, states: Tensor) -> Tensor:
            start, stop = hooks.positions.start, hooks.positions.stop
            return (opening[:, start:stop] if start < opening.shape[1] else next(endings)).repeat(len(rows), 1, 1)

        resuming = hooks.visit(Site.LAYER_OUTPUT, resume, [layer])
        with skipping(reader.layers, layer), resuming, hooks.edit(rows, self._plain):
            if not token:
                return self._read()[1]
            return reader.margin(self._context.branch(token, len(rows)), tokens_from(self._encoded, token))
