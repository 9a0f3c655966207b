"""A model on this machine as a `Responder`. It uses the study's own engine, so requests share their openings."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from routeprobe.answers.thinking import after_thinking
from routeprobe.asking.responder import Failure, Reply, Request
from routeprobe.config.settings import GenerationSettings
from routeprobe.extract.claim_pass import forced_length
from routeprobe.extract.measure import measure_prompts
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.trials.enlarging import enlarging_options

_TOO_LONG = Failure("the prompt and its response pass the model's context", is_lasting=True)
_ONE_SIZE = Failure("the model's processor can't give this image more pixels", is_lasting=True)
_REFUSED = Failure("the model's tokenizer or processor refused the prompt", is_lasting=True)


class LocalResponder:
    """Answers requests in batches. The model is loaded when the first one comes."""

    def __init__(self, load: Callable[[], tuple[Reader, Placement]], generation: GenerationSettings) -> None:
        self._load, self._generation = load, generation
        self._readers: dict[float, Reader] = {}

    def respond(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply | Failure]]:
        """Yield each request's place with what came of it, as its response ends."""
        if not self._readers:
            self._readers[1], self._placement = self._load()
        alike: dict[tuple[float, int], list[int]] = defaultdict(list)
        for place, request in enumerate(requests):
            if isinstance(limit := self._limit(request), Failure):
                yield place, limit
            else:
                alike[request.scale, limit].append(place)
        for (scale, limit), places in alike.items():
            for row, reply in self._generate(self._reader(scale), [requests[place] for place in places], limit):
                lacked_room = reply.stop_reason == "length" and limit < requests[places[row]].max_new_tokens
                yield places[row], _TOO_LONG if lacked_room else reply

    def _generate(self, reader: Reader, requests: list[Request], limit: int) -> Iterator[tuple[int, Reply]]:
        prompts, generation = (
            [one.prompt for one in requests],
            self._generation.model_copy(update={"max_new_tokens": limit}),
        )
        for rows, measured in measure_prompts(reader, prompts, generation, self._placement):
            said = (measured[name].tolist() for name in ("response", "stop_reason", "tokens/total", "tokens/generated"))
            for row, text, *rest in zip(rows, *said, strict=True):
                # A reply is read without its chat template, which may have opened a think block.
                is_thinking = after_thinking(reader.encoder.text(prompts[row]), "") is None
                yield row, Reply("<think>" * is_thinking + text, *rest)

    def _limit(self, request: Request) -> int | Failure:
        """The tokens that the response may take, which are fewer than asked for where the context is short."""
        reader, prompt = self._reader(request.scale), request.prompt
        try:
            (length,), (usual,) = reader.encoder.lengths([prompt]), self._readers[1].encoder.lengths([prompt])
            forced = forced_length([reader.encoder.forced(prompt)])
        except Exception as error:  # A tokenizer raises a bare Exception for a word that it lacks.
            if isinstance(error, OSError | MemoryError):
                raise
            return _REFUSED if request.scale == 1 else _ONE_SIZE
        if request.scale != 1 and length <= usual:
            return _ONE_SIZE
        context = getattr(reader.model.config.get_text_config(), "max_position_embeddings", None)
        room = context - length if context else request.max_new_tokens + forced
        return _TOO_LONG if room < max(1, forced) else min(room, request.max_new_tokens)

    def _reader(self, scale: float) -> Reader:
        if scale not in self._readers:
            usual = self._readers[1]
            options = enlarging_options(usual.encoder.image_option, scale)
            self._readers[scale] = Reader(usual.model, usual.encoder.enlarged(scale, options))
            self._readers[scale].fast_paths = usual.fast_paths
        return self._readers[scale]
