"""What is sent to a server, what is made of its replies, and where its key goes."""

import base64
import io
import threading
import time
from collections import Counter

import pytest
from helpers import make_prompt
from mock_server import completion, error
from PIL import Image

from routeprobe.asking.replies import Replies
from routeprobe.asking.responder import Failure, Reply, Request, Unavailable
from routeprobe.config.models import ModelSettings
from routeprobe.config.parse import parse_settings
from routeprobe.config.settings import GenerationSettings
from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.served import server as client
from routeprobe.served.responder import FAILURES_IN_A_ROW, ServedResponder, identity

KEY = "sk-Zq81xW0rTTmv55Kd9Lp3"
GENERATION = GenerationSettings()


@pytest.fixture
def ask(server, tmp_path):
    """Asks through the store, as a new job would."""

    def ask(*claims, limit=16, image=None, scale=1, **changes):
        entry = ModelSettings(**{"checkpoint": "its-name", "endpoint": server.endpoint} | changes)
        responder = ServedResponder("served", entry, GENERATION, tmp_path / layout.IMAGES)
        requests = [Request(make_prompt(str(claim), image), limit, scale) for claim in claims]
        return Replies(tmp_path, identity(entry, GENERATION)).ask(responder, requests)

    return ask


def written(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file()).decode(errors="replace")


def test_a_request_is_greedy_and_takes_the_entrys_parameters(server, ask):
    assert ask("a") == [Reply("7", "end", 20, 2)]
    messages = [{"role": "system", "content": "You verify claims."}, {"role": "user", "content": "Check 'a' now."}]
    assert server.take()[0].body == {"model": "its-name", "messages": messages, "temperature": 0, "max_tokens": 16}
    ask("a", request={"max_tokens": None, "temperature": "null", "top_p": "0.5"})
    assert server.take()[0].body == {
        "model": "its-name",
        "messages": messages,
        "max_completion_tokens": 16,
        "top_p": 0.5,
    }


def test_an_image_goes_as_it_is_unless_it_is_clear_or_enlarged(server, ask, tmp_path):
    (folder := tmp_path / layout.IMAGES).mkdir(parents=True)
    Image.new("RGBA", (6, 4), "red").save(folder / "solid.png")
    Image.new("RGBA", (6, 4), (0, 0, 0, 0)).save(folder / "clear.png")
    for name, scale in (("solid.png", 1), ("clear.png", 1), ("solid.png", 2)):
        ask("a", image=name, scale=scale)
    solid, clear, large = (base64.b64decode(seen.images[0].split(",")[1]) for seen in server.take())
    assert solid == (folder / "solid.png").read_bytes()
    assert Image.open(io.BytesIO(clear)).getpixel((0, 0)) == (255, 255, 255)
    assert Image.open(io.BytesIO(large)).size == (12, 8)


def test_the_server_has_as_many_requests_at_once_as_allowed_and_no_more(server, ask):
    together = threading.Barrier(3, timeout=20)
    server.reply = lambda seen: (together.wait(), time.sleep(0.02), seen.text)[-1]
    assert [reply.text for reply in ask(*range(9), concurrency=3)] == [f"Check '{n}' now." for n in range(9)]
    assert server.most_at_once == 3


def test_a_rate_limit_a_timeout_and_an_empty_reply_are_tried_again(server, ask):
    first = {"busy": lambda: error(429), "slow": lambda: time.sleep(3) or "late", "empty": lambda: " "}
    server.reply = lambda seen: first.pop(seen.text.split("'")[1], lambda: "7")()
    assert [reply.text for reply in ask(*first, timeout=1)] == ["7"] * 3


def test_what_keeps_failing_is_no_reply_and_only_that_is_asked_again(server, ask):
    replies = {
        "fine": "7",
        "busy": error(429),
        "long": error(400, "too long"),
        "empty": completion(None),
        "no choice": (200, {"choices": []}),
        "page": (200, "<html>"),
        "aborted": completion("7", "abort"),
        "thinking": completion("", "length"),
        "filtered": completion("I", "content_filter"),
    }
    server.reply = lambda seen: replies[seen.text.split("'")[1]]
    assert [type(one) for one in ask(*replies)] == [Reply] + [Failure] * 8
    assert Counter(seen.text for seen in server.take())["Check 'busy' now."] == 1 + client.RETRIES
    server.reply = lambda seen: "8"
    assert [getattr(one, "text", None) for one in ask(*replies)] == ["7", *"888888", None, None]
    assert len(server.take()) == 6


def test_a_finished_request_outlives_edits_that_do_not_change_it(server, ask):
    server.reply = lambda seen: completion("7", "length" if "cut" in seen.text else "stop")
    ask("whole", "cut", "whole")
    assert len(server.take()) == 2
    ask("whole", "cut", concurrency=2, timeout=9, endpoint=f"{server.endpoint}/")
    ask("whole", "cut", revision=server.endpoint, endpoint=f"{server.endpoint}/moved")
    assert not server.take()
    ask("whole", "cut", limit=32)
    assert [seen.text for seen in server.take()] == ["Check 'cut' now."]
    for other in ({"checkpoint": "other"}, {"endpoint": f"{server.endpoint}/other"}, {"limit": 1}):
        ask("whole", **other)
        assert len(server.take()) == 1


def test_replies_under_way_are_kept_when_the_key_is_revoked(server, ask):
    together = threading.Barrier(4, timeout=20)
    server.reply = lambda seen: (together.wait(), error(401) if "'0'" in seen.text else time.sleep(0.1) or "7")[-1]
    with pytest.raises(Unavailable, match="wants a key"):
        ask(*range(4))
    server.take()
    server.reply = lambda seen: "7"
    ask(*range(4))
    assert [seen.text for seen in server.take()] == ["Check '0' now."]


@pytest.mark.parametrize(
    ("reply", "message", "most"),
    [
        (error(401), "wants a key", 2),
        (error(404, "no such model"), "no such model.*serves 'its-name'", 2),
        (error(307), "error 307", 2),
        (error(400, "bad parameter"), "in a row.*bad parameter", FAILURES_IN_A_ROW + 1),
    ],
)
def test_a_fault_that_every_request_meets_stops_the_asking(server, ask, reply, message, most):
    server.reply = lambda seen: reply
    with pytest.raises(Unavailable, match=message):
        ask(*range(200), concurrency=2)
    assert len(server.seen) <= most


def test_refused_enlarged_images_do_not_stop_the_asking_but_empty_replies_do(server, ask, tmp_path):
    (folder := tmp_path / layout.IMAGES).mkdir(parents=True)
    Image.new("RGB", (6, 4), "red").save(folder / "red.png")
    claims = range(FAILURES_IN_A_ROW + 4)
    server.reply = lambda seen: error(413, "too large")
    given = ask(*claims, image="red.png", scale=2, concurrency=1)
    assert given == [Failure("the server answered with error 413 (too large)")] * len(claims)
    server.reply = lambda seen: ""
    with pytest.raises(Unavailable, match="in a row"):
        ask(*range(100, 200), image="red.png", scale=2)


def test_a_dead_server_stops_new_work_but_not_a_finished_study(server, ask):
    server.reply = lambda seen: "7" if "fine" in seen.text else ""
    before = ask("fine", "empty")
    server.stop()
    assert ask("fine", "empty") == before
    with pytest.raises(Unavailable, match=f"no server answers at {server.endpoint}"):
        ask("fine", "new")


def test_only_the_named_key_is_sent_as_it_is_at_the_time(server, ask, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"authorization: Bearer {KEY}\nX-Api-Key: {KEY}")
    ask("a")
    assert "Authorization" not in server.seen[0].headers
    monkeypatch.setenv("MINE", "first\n")
    server.reply = lambda seen: monkeypatch.setenv("MINE", "second") or "7"
    ask("b", "c", api_key_variable="MINE", concurrency=1)
    assert [seen.headers["Authorization"] for seen in server.seen[1:]] == ["Bearer first", "Bearer second"]
    assert KEY not in "".join(map(str, [*(seen.headers for seen in server.seen), *server.greetings]))
    with pytest.raises(Unavailable, match="UNSET_KEY is not set"):
        ask("d", api_key_variable="UNSET_KEY")


def test_a_key_that_the_server_repeats_is_written_nowhere(server, ask, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("MINE", KEY)
    echo = f"bad header 'Bearer {KEY}', or {KEY[:5]}***{KEY[-4:]}."
    replies = {"said": f"It is {KEY}.", "400": error(400, echo), "500": (500, {"detail": [echo]})}
    server.reply = lambda seen: replies[seen.text.split("'")[1]]
    shown = [ask(*replies, api_key_variable="MINE")]
    for status in (401, 403):
        replies["stop"] = error(status, echo)
        with pytest.raises(Unavailable) as raised:
            ask("stop", api_key_variable="MINE")
        assert raised.value.__suppress_context__
        shown.append(raised.value)
    everything = repr([shown, capsys.readouterr(), written(tmp_path)])
    assert "bad header" in everything
    assert KEY[:5] not in everything
    assert KEY[-4:] not in everything


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"api_key_variable": KEY}, "never the key"),
        ({"api_key": KEY}, "unknown setting"),
        ({"endpoint": f"http://me:{KEY}@localhost/v1"}, "no user, password or query"),
        ({"endpoint": f"http://localhost/v1?key={KEY}"}, "no user, password or query"),
        ({"endpoint": "localhost:8000"}, "an address such as"),
        ({"endpoint": None, "api_key_variable": "MINE"}, "has no `endpoint`"),
        ({"adapter": "lora"}, "the server's to choose"),
        ({"request": {"stream": True}}, "can't set stream"),
    ],
)
def test_a_faulty_entry_is_refused_without_showing_a_key(changes, message):
    entry = {"checkpoint": "name", "endpoint": "http://localhost/v1"} | changes
    with pytest.raises(InputError, match=message) as raised:
        parse_settings({"models": ["served"], "model_registry": {"served": entry}})
    assert KEY not in str(raised.value)
