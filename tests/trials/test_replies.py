"""The store of replies."""

import pytest

from routeprobe.asking.replies import Replies
from routeprobe.asking.responder import Failure, Reply, Request
from routeprobe.data.prompts.building import Prompt


def request(text, id="id", image=None):
    return Request(Prompt(id, 1, "group", True, "", (("claim", text),), image), 4)


class Echo:
    def __init__(self, **special):
        self.asked, self.special = [], special

    def respond(self, requests):
        for place, one in enumerate(requests):
            self.asked.append(text := one.prompt.text_of("claim"))
            if self.special.get(text) is KeyboardInterrupt:
                raise KeyboardInterrupt
            yield place, self.special.get(text, Reply(text.upper(), "end"))


def test_a_request_is_known_by_its_content_and_its_model(tmp_path):
    echo = Echo()
    Replies(tmp_path, "one").ask(echo, [request("a"), request("b"), request("a", "other")])
    again = [request("b", "moved"), request("a", image="0f.png"), request("a")._replace(scale=2)]
    assert [one.text for one in Replies(tmp_path, "one").ask(echo, again)] == ["B", "A", "A"]
    assert echo.asked == ["a", "b", "a", "a"]
    assert Replies(tmp_path, "two").find(request("a")) is None


def test_a_kill_loses_at_most_the_line_that_was_being_written(tmp_path):
    requests, echo = list(map(request, "abc")), Echo()
    with pytest.raises(KeyboardInterrupt):
        Replies(tmp_path, "one").ask(Echo(c=KeyboardInterrupt), requests)
    (path,) = tmp_path.rglob("*.jsonl")
    path.write_bytes(path.read_bytes()[:-9])
    assert [one.text for one in Replies(tmp_path, "one").ask(echo, requests)] == ["A", "B", "C"]
    assert echo.asked == ["b", "c"]


def test_only_a_passing_failure_is_asked_again(tmp_path):
    requests, echo, refused = list(map(request, "ab")), Echo(), Failure("too long", is_lasting=True)
    Replies(tmp_path, "one").ask(Echo(a=Failure("timed out"), b=refused), requests)
    assert Replies(tmp_path, "one").ask(echo, requests) == [Reply("A", "end"), refused]
    assert (echo.asked, Replies(tmp_path, "one").count_interrupted()) == (["a"], 1)
