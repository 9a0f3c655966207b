"""A model under repairs as a `Responder`. A prompt is read once, and its repairs write as the rows of one batch."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

import torch
from torch import Tensor

from routeprobe.answers.kind import AnswerKind
from routeprobe.answers.thinking import after_thinking
from routeprobe.asking.responder import Failure, Reply, Request
from routeprobe.causal.sweep import tokens_from
from routeprobe.config.settings import GenerationSettings
from routeprobe.data.prompts.building import Prompt
from routeprobe.model.batching import alone, prepared_ahead, with_room
from routeprobe.model.cache import Context, Slots
from routeprobe.model.decoding import Decoder
from routeprobe.model.hooks import sources
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.model.sites import Site, SiteEdit
from routeprobe.model.tokens import Encoded
from routeprobe.repair.carried import Deployed
from routeprobe.repair.method import Scene
from routeprobe.repair.replay import first_changed, places_of

_NOT_FINITE = Failure("the model's logits were not finite under a repair", is_lasting=True)
_Edits = Sequence[SiteEdit]


class RepairedResponder:
    """Answers each request under the repair that it names. The model is loaded when the first one comes."""

    def __init__(
        self,
        load: Callable[[], tuple[Reader, Placement]],
        generation: GenerationSettings,
        repairs: Mapping[str, Deployed],
        kind: AnswerKind,
    ) -> None:
        """`kind` words the answer of a ceiling, which gives one in the model's place."""
        self._load, self._generation, self._repairs, self._kind = load, generation, repairs, kind

    def respond(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply | Failure]]:
        """Yield each request's place with what came of it. An image's prompts follow one another."""
        reader, placement = self._load()
        alike: dict[tuple[Prompt, int], list[int]] = defaultdict(list)
        for place, request in enumerate(requests):
            alike[request.prompt, request.max_new_tokens].append(place)
        asked = sorted(alike, key=lambda one: one[0].images)
        singly = [[row] for row in range(len(asked))]
        for (row,), (encoded,) in prepared_ahead(singly, lambda row: reader.encoder.encode(asked[row][0])):
            places, limit = alike[asked[row]], asked[row][1]
            repairs = [self._repairs[requests[place].repair] for place in places]
            generation = self._generation.model_copy(update={"max_new_tokens": limit})
            with torch.inference_mode():
                read = alone(partial(_ReadPrompt, reader, encoded, repairs, generation))
                replies = read.written(placement) | read.read_out(self._kind)
            yield from ((place, replies[number]) for number, place in enumerate(places))


class _ReadPrompt:
    """One prompt's plain pass, from which each repair goes on at the first token that it changes."""

    def __init__(
        self, reader: Reader, encoded: Encoded, repairs: Sequence[Deployed], generation: GenerationSettings
    ) -> None:
        self._reader, self._encoded, self._repairs, self._generation = reader, encoded, repairs, generation
        self._edits = {
            number: one.repair.edits(self._scene(one))
            for number, one in enumerate(repairs)
            if not one.repair.is_ceiling
        }
        hooks, self._last_states = reader.hooks, list[Tensor]()

        def keep(layer: int, states: Tensor) -> None:
            self._last_states.append(states[0, -1].to("cpu", torch.float32, copy=True))

        layers = None if len(self._edits) < len(repairs) else ()
        recording = hooks.record(sources(chain(*self._edits.values())))
        with recording as self._plain, hooks.visit(Site.LAYER_OUTPUT, keep, layers):
            self._context = reader.prefill(reader.collate([encoded]))[0]

    def read_out(self, kind: AnswerKind) -> dict[int, Reply | Failure]:
        """Return the ceilings' answers, by their places among the repairs."""
        replies: dict[int, Reply | Failure] = {}
        for number in (number for number in range(len(self._repairs)) if number not in self._edits):
            margin = self._repairs[number].repair.known_margin(torch.nan, torch.stack(self._last_states).numpy())
            assert margin is not None, "a ceiling gives its margin from the last token's states"
            replies[number] = Reply(kind.margin_texts[not margin > 0], "end", self._encoded.length, 0)
        return replies

    def written(self, placement: Placement) -> dict[int, Reply | Failure]:
        """Return the responses under the other repairs, by their places."""
        places, length = places_of(self._reader, self._encoded), self._encoded.length
        starts = {number: first_changed(edits, places) for number, edits in self._edits.items()}
        whole_rows = placement.batch_tokens // length if self._reader.pads else 1
        replies: dict[int, Reply | Failure] = {}
        for is_whole, most in ((False, placement.batch_size), (True, min(whole_rows, placement.batch_size))):
            if alike := [number for number, start in starts.items() if (start == 0) == is_whole]:
                write = partial(self._in_batches, [self._edits[n] for n in alike], min(map(starts.__getitem__, alike)))
                replies |= zip(alike, with_room(max(1, min(most, len(alike))), write), strict=True)
        return replies

    def _scene(self, deployed: Deployed) -> Scene:
        """The claim and the evidence are where `repaired` finds them. Where it can't, they are where they are."""
        reader, encoded = self._reader, self._encoded
        places = places_of(reader, encoded)
        found = deployed.landmarks and deployed.landmarks.locate(tuple(tokens_from(encoded, 0)))
        if found and found.claim and found.evidence:
            places = places._replace(claim=found.claim, evidence=found.evidence)
        return Scene(places, deployed.answer, len(reader.layers), reader.hooks.recurrent)

    def _in_batches(self, rows: Sequence[_Edits], start: int, size: int) -> list[Reply | Failure]:
        return [one for first in range(0, len(rows), size) for one in self._write(rows[first : first + size], start)]

    def _write(self, rows: Sequence[_Edits], start: int) -> Sequence[Reply | Failure]:
        try:
            return self._decode(rows, start)
        except FloatingPointError:
            return [_NOT_FINITE] if len(rows) == 1 else self._in_batches(rows, start, 1)

    def _decode(self, rows: Sequence[_Edits], start: int) -> list[Reply]:
        reader, encoded, count = self._reader, self._encoded, len(rows)
        plain = {point: [first.expand(count, *first.shape[1:])] for point, (first, *_) in self._plain.items()}
        with reader.hooks.edit(rows, plain):
            if start:
                context = self._context.branch(start, count)
                logits = context.read(tokens_from(encoded, start))
            else:
                context, logits = reader.prefill(reader.collate([encoded] * count))
            decoder = Decoder(reader, _FixedRows(context), self._generation, at_end=lambda slot, response: None)
            ended = decoder.start(range(count), [encoded] * count, logits)
            while decoder.running:
                ended += decoder.advance()
        # A reply is read without its chat template, which may have opened a think block.
        opening = "<think>" * (after_thinking(encoded.text, "") is None)
        return [
            Reply(opening + reader.encoder.decode(one.tokens), str(one.stop_reason), encoded.length, len(one.tokens))
            for one in sorted(ended, key=lambda one: one.row)
        ]


class _FixedRows(Slots):
    """A context's rows as slots to decode in. An edit belongs to a row, so none moves, and one that has ended idles."""

    def __init__(self, context: Context) -> None:
        self._context, self.count = context, len(context.tokens)
        self._rows = list(range(self.count))
        """By slot."""

    def move(self, source: int, target: int) -> None:
        self._rows[target] = self._rows[source]

    def step(self, tokens: Tensor) -> Tensor:
        rows, read = self._rows[: len(tokens)], self._context.tokens[:, -1:].clone()
        read[rows] = tokens
        return self._context.read(read)[rows]
