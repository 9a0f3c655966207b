"""Ask a served model many things, a few at a time, and stop where asking on would be of no use."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from routeprobe.answers.thinking import THINKING_SWITCHES
from routeprobe.asking.replies import Replies
from routeprobe.asking.responder import Failure, Reply, Request, Unavailable
from routeprobe.config.models import ModelSettings
from routeprobe.config.settings import GenerationSettings
from routeprobe.served.messages import chat_messages

if TYPE_CHECKING:
    from routeprobe.served.server import Server

FAILURES_IN_A_ROW = 16
_ONE_SIZE = Failure("the server gives a larger image no more tokens", is_lasting=True)


def identity(entry: ModelSettings, generation: GenerationSettings) -> object:
    """All that decides a served model's reply besides the request, as JSON can hold it."""
    return ["served", entry.checkpoint, entry.origin, _own_parameters(entry, generation), generation.repetition_penalty]


def _own_parameters(entry: ModelSettings, generation: GenerationSettings) -> dict[str, Any]:
    """The entry's `request`, with `generation.thinking` under each name that a chat template may know it by."""
    if generation.thinking is None:
        return entry.request
    others, switches = entry.request.get("chat_template_kwargs"), dict.fromkeys(THINKING_SWITCHES, generation.thinking)
    return entry.request | {"chat_template_kwargs": (others if isinstance(others, dict) else {}) | switches}


def find_reply(replies: Replies, request: Request) -> Reply | Failure | None:
    """What came of a request. A reply to an enlarged image does not count if the server made that small again."""
    given, usual = replies.find(request), replies.find(request._replace(scale=1))
    if request.scale > 1 and isinstance(given, Reply) and isinstance(usual, Reply):
        return _ONE_SIZE if 0 < (given.prompt_tokens or 0) <= (usual.prompt_tokens or 0) else given
    return given


class ServedResponder:
    """A served model as a `Responder`. It contacts the server only once it is asked something."""

    def __init__(self, name: str, entry: ModelSettings, generation: GenerationSettings, images: Path) -> None:
        self._name, self._entry, self._generation, self._images = name, entry, generation, images

    def respond(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply | Failure]]:
        """Yield each request's place with what came of it. Those under way are yielded before an error is raised."""
        from routeprobe.served.server import Server, is_refusal

        waiting, concurrency = iter(_shuffled(requests)), self._entry.concurrency
        running: dict[Future[Reply | Failure], int] = {}
        stop: BaseException | None = None
        failures = 0
        with closing(Server(self._name, self._entry)) as server, ThreadPoolExecutor(concurrency) as pool:
            server.require_alive()
            while True:
                for place in islice(waiting, 0 if stop else concurrency - len(running)):
                    running[pool.submit(self._ask, server, requests[place])] = place
                if not running:
                    break
                try:
                    done = wait(running, return_when=FIRST_COMPLETED).done
                except KeyboardInterrupt as interrupt:
                    if stop:
                        raise
                    stop, done = interrupt, set()
                for future in done:
                    place = running.pop(future)
                    if error := future.exception():
                        stop = stop or error
                        continue
                    yield place, (given := future.result())
                    # A server may refuse every enlarged image, and no cause rests on those.
                    if isinstance(given, Failure) and requests[place].scale > 1 and is_refusal(given):
                        continue
                    failures = failures + 1 if isinstance(given, Failure) else 0
                    if isinstance(given, Failure) and failures >= FAILURES_IN_A_ROW:
                        stop = stop or Unavailable(
                            f"{self._name}: {failures} requests in a row got no answer, the last because "
                            f"{given.reason}. The answers so far are kept."
                        )
        if stop:
            raise stop

    def _ask(self, server: "Server", request: Request) -> Reply | Failure:
        from routeprobe.served.server import EMPTY

        messages, parameters = chat_messages(request, self._images), self._parameters(request)
        given = server.complete(messages, parameters)
        # The client takes an empty reply for a success, so that one retry is ours.
        return server.complete(messages, parameters) if given == EMPTY else given

    def _parameters(self, request: Request) -> dict[str, object]:
        # Some servers ignore the limit's newer name, and some models refuse the older.
        own = _own_parameters(self._entry, self._generation)
        takes_newer = "max_completion_tokens" in own or own.get("max_tokens", 0) is None
        ours: dict[str, object] = {"temperature": 0}
        ours["max_completion_tokens" if takes_newer else "max_tokens"] = request.max_new_tokens
        # It is not part of OpenAI's interface, so some servers refuse it.
        if self._generation.repetition_penalty != 1:
            ours["repetition_penalty"] = self._generation.repetition_penalty
        return {name: value for name, value in (ours | own).items() if value is not None}


def _shuffled(requests: Sequence[Request]) -> list[int]:
    """The requests' places. Those on one image stay together, so that the server's cache can serve them.

    The order is new each time, so that a stretch of requests which always fail can't stop every run at one place.
    """
    by_evidence: dict[object, list[int]] = defaultdict(list)
    for place, request in enumerate(requests):
        by_evidence[request.prompt.images or place].append(place)
    return [place for places in random.sample(list(by_evidence.values()), len(by_evidence)) for place in places]
