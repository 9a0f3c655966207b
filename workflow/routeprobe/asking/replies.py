"""Every reply that a model has given, kept by what it was asked, so that nothing is asked twice."""

import json
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from tqdm import tqdm

from routeprobe.asking.responder import Failure, Reply, Request, Responder, Unavailable
from routeprobe.core import layout
from routeprobe.core.digests import file_digest
from routeprobe.core.files import digest
from routeprobe.core.locks import in_turn
from routeprobe.data.image_files import DRAWN_PREFIX

FOLDER = "replies"


class Replies:
    """One model's replies in an output folder. Each job adds lines to a file of its own, so a kill cuts at most one."""

    def __init__(self, output: Path, identity: object) -> None:
        """`identity` is all that decides a reply besides its request, as JSON can hold it: the weights and decoding."""
        self.folder = output / FOLDER / digest(identity)
        self._image_digest = cache(partial(_image_digest, output / layout.IMAGES))
        self._known = self._read()

    def find(self, request: Request) -> Reply | Failure | None:
        """What came of the request, or None if it was never made."""
        by_limit, limit = self._known.get(self._key(request), {}), request.max_new_tokens
        if isinstance(by_limit.get(limit), Reply):
            return by_limit[limit]
        # A reply that ended by itself is the same under any limit that leaves room for it.
        for its_limit, given in by_limit.items():
            if isinstance(given, Reply) and given.stop_reason == "end" and _fits(given, its_limit, limit):
                return given
        return by_limit.get(limit)

    def missing(self, requests: Sequence[Request]) -> list[Request]:
        """The distinct requests that have neither a reply nor a lasting failure."""
        distinct = {(self._key(request), request.max_new_tokens): request for request in requests}
        return [request for request in distinct.values() if not _is_settled(self.find(request))]

    def ask(self, responder: Responder, requests: Sequence[Request], title: str = "") -> list[Reply | Failure]:
        """Return what came of each request. The responder gets the missing ones, and is left alone if none is."""
        if self.missing(requests):
            with in_turn(self.folder / "lease", "Another job is asking this model. Waiting for it."):
                self._known = self._read()
                if missing := self.missing(requests):
                    self._add_if_possible(responder, missing, title)
        return [self.find(request) or Failure("it was not asked") for request in requests]

    def _add_if_possible(self, responder: Responder, requests: list[Request], title: str) -> None:
        """A finished study does not need its server again for the few requests that failed."""
        have_all_failed = all(map(self.find, requests))
        try:
            self._add(responder, requests, title)
        except Unavailable as error:
            if not have_all_failed:
                raise
            print(f"routeprobe: the requests that failed before stay unanswered. {error}", flush=True)

    def count_interrupted(self) -> int:
        """How many jobs have had a request fail that may succeed when it is made again. It never falls."""
        return sum(b'"is_lasting": false}' in path.read_bytes() for path in self.folder.glob("*.jsonl"))

    def _add(self, responder: Responder, requests: list[Request], title: str) -> None:
        with (self.folder / f"{uuid.uuid4().hex}.jsonl").open("w", buffering=1) as file:
            for place, given in tqdm(responder.respond(requests), title, len(requests), unit="request", mininterval=2):
                key, limit = self._key(requests[place]), requests[place].max_new_tokens
                self._known.setdefault(key, {})[limit] = given
                file.write(json.dumps({"key": key, "limit": limit, **given._asdict()}) + "\n")

    def _key(self, request: Request) -> str:
        prompt = request.prompt
        text, images = "".join(text for _, text in prompt.parts), list(map(self._image_digest, prompt.images))
        return digest([prompt.system, text, images, float(request.scale), *filter(None, [request.repair])])

    def _read(self) -> dict[str, dict[int, Reply | Failure]]:
        """By the request's key, and then by its limit on tokens."""
        known: dict[str, dict[int, Reply | Failure]] = {}
        for line in (line for path in sorted(self.folder.glob("*.jsonl")) for line in path.read_bytes().splitlines()):
            # A line that was cut short or damaged is asked again.
            with suppress(ValueError, TypeError, KeyError, AttributeError):
                fields = json.loads(line)
                by_limit, limit = known.setdefault(fields.pop("key"), {}), fields.pop("limit")
                if not _is_settled(by_limit.get(limit)):
                    by_limit[limit] = Failure(**fields) if "reason" in fields else Reply(**fields)
        return known


def _image_digest(folder: Path, name: str) -> str:
    """A hash of the image's bytes. For one that is not there, its name, which for all but drawings is that hash."""
    return file_digest(folder / name) if name.startswith(DRAWN_PREFIX) and (folder / name).exists() else Path(name).stem


def _fits(reply: Reply, its_limit: int, limit: int) -> bool:
    return its_limit < limit or (reply.response_tokens or limit) < limit


def _is_settled(given: Reply | Failure | None) -> bool:
    return given.is_lasting if isinstance(given, Failure) else given is not None
