"""One request to an OpenAI-compatible server, and what to make of its reply or its error."""

import os
from collections.abc import Mapping
from typing import Any

import openai

from routeprobe.asking.responder import Failure, Reply, Unavailable
from routeprobe.config.models import ModelSettings
from routeprobe.served.keys import read_key, without_key, without_traces

RETRIES = 4
EMPTY = Failure("the reply was empty")
_CUT_OFF = Failure("the reply reached generation.max_new_tokens before any answer", is_lasting=True)
_FILTERED = Failure("the server refused to answer, or filtered the reply", is_lasting=True)
_MALFORMED = Failure("the server's reply was no finished chat completion")
_ERROR = "the server answered with error {}"
_GREETING_SECONDS, _LONGEST_MESSAGE = 15, 300


class Server:
    """The server of one entry of the registry. Threads may share it."""

    def __init__(self, name: str, entry: ModelSettings) -> None:
        self._name, self._entry, self._has_replied = name, entry, False
        self._client = openai.OpenAI(
            base_url=entry.endpoint,
            # Each request says itself which key it carries. Without these, the client would take the environment's.
            api_key="unused",
            admin_api_key="",
            timeout=entry.timeout,
            max_retries=RETRIES,
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def close(self) -> None:
        """Close its connections."""
        self._client.close()

    def require_alive(self) -> int:
        """The status with which the server answers a free request for its list of models. It must answer something."""
        client = self._client.with_options(timeout=_GREETING_SECONDS, max_retries=1)
        headers = self._headers(read_key(self._name, self._entry))
        try:
            return client.models.with_raw_response.list(extra_headers=headers).status_code
        except openai.APIStatusError as error:
            return error.status_code  # Some servers have no such list, and some keys may not read it.
        except openai.APIConnectionError:
            raise Unavailable(
                f"{self._name}: no server answers at {self._entry.endpoint}. Start it, or correct "
                f"model_registry.{self._name}.endpoint."
            ) from None

    def complete(self, messages: list[Any], parameters: Mapping[str, object]) -> Reply | Failure:
        """What came of one request, after the client's retries. A fault that all would meet raises `Unavailable`."""
        key = read_key(self._name, self._entry)
        try:
            raw = self._client.chat.completions.with_raw_response.create(
                model=self._entry.checkpoint,
                messages=messages,
                extra_body=dict(parameters),
                extra_headers=self._headers(key),
            )
        except openai.APIStatusError as error:
            return self._refused(error, key)
        except openai.APIConnectionError as error:
            self.require_alive()
            is_late = isinstance(error, openai.APITimeoutError)
            return Failure(f"no reply came in {self._entry.timeout:g} seconds" if is_late else "the connection broke")
        self._has_replied = True
        try:
            return _read(raw.http_response.json(), key)
        except (ValueError, LookupError, TypeError, AttributeError):
            return _MALFORMED

    def _headers(self, key: str) -> dict[str, Any]:
        """The key, and nothing that the client takes from the environment for another server."""
        ambient = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
        if self._entry.api_key_variable != "OPENAI_API_KEY":
            ambient += ["OpenAI-Organization", "OpenAI-Project"]
        omitted = {name: openai.omit for name in ambient if name and name.lower() != "authorization"}
        return omitted | {"Authorization": f"Bearer {key}" if key else openai.omit}

    def _refused(self, error: openai.APIStatusError, key: str) -> Failure:
        name, entry, status = self._name, self._entry, error.status_code
        if status == 401:
            # Its message is not shown at all, as this is where servers repeat a key.
            raise Unavailable(
                f"{name}: {entry.endpoint} refused the key in {entry.api_key_variable} (401). Export the right one."
                if key
                else f"{name}: {entry.endpoint} wants a key (401). Export it, and give the variable's name as "
                f"model_registry.{name}.api_key_variable."
            ) from None
        body = error.body.get("message", error.body) if isinstance(error.body, Mapping) else error.body
        words = " ".join(str(body or "")[: 10 * _LONGEST_MESSAGE].split())
        said = without_traces("".join(filter(str.isprintable, words)), key)[:_LONGEST_MESSAGE]
        reason = _ERROR.format(status) + (f" ({said})" if said else "")
        if (status < 400 or status in (402, 403, 404, 405)) and not self._has_replied:
            raise Unavailable(
                f"{name}: {reason}. Check that it is at {entry.endpoint}, which mostly ends in /v1, that it serves "
                f"{entry.checkpoint!r}, and that the key may use that model."
            ) from None
        return Failure(reason)


def is_refusal(failure: Failure) -> bool:
    """Whether the server would not take what the request holds, as opposed to being busy, slow or broken."""
    return failure == _FILTERED or failure.reason.startswith(tuple(map(_ERROR.format, (400, 413, 422))))


def _read(completion: Any, key: str) -> Reply | Failure:
    choice, usage = completion["choices"][0], completion.get("usage") or {}
    text, finish = choice["message"].get("content") or "", choice.get("finish_reason")
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part["type"] == "text")
    if finish == "content_filter" or choice["message"].get("refusal"):
        return _FILTERED
    if finish in ("error", "abort"):
        return _MALFORMED
    thought = choice["message"].get("reasoning_content") or choice["message"].get("reasoning")
    if finish == "length" and not text.strip() and isinstance(thought, str):
        text = f"<think>{thought}"  # It counts as unparsed. Leaving it out would leave out the hardest claims.
    if not text.strip():
        return _CUT_OFF if finish == "length" else EMPTY
    counts = [count if isinstance(count := usage.get(f"{of}_tokens"), int) else None for of in ("prompt", "completion")]
    storable = text.encode(errors="replace").decode()
    return Reply(without_key(storable, key), "length" if finish == "length" else "end", *counts)
