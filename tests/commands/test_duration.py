"""The pilot's estimate counts the work that a run will do. Its seconds are judged by the benchmark `check`."""

import json
import re

import pytest
from helpers import SHORT_PROMPTS, custom, inline_claims, run_models, tiny_config, write_json

from routeprobe.commands.pace import Pace


@pytest.fixture
def counted(command, tmp_path, monkeypatch):
    """`counted(config)` gives the sizes of the lots of requests that the estimate prices, and what was printed."""
    sizes, seconds = [], Pace.seconds

    def noting(pace, requests, encoded):
        sizes.append(len(requests))
        return seconds(pace, requests, encoded)

    def run(config):
        sizes.clear()
        return sizes, command("check", "--pilot", "--configfile", write_json(tmp_path / "study.yaml", config))

    monkeypatch.setattr(Pace, "seconds", noting)
    return run


def test_the_estimate_is_for_the_work_that_is_left(counted, tiny, tmp_path):
    claims = inline_claims(6)
    off = {"diagnosis": {"enabled": False}, "controls": {"enabled": False}, "chain_of_thought": False}
    config = tiny_config(tiny("llava"), tmp_path / "out", formats=["table"], prompts=SHORT_PROMPTS, **off)
    config["dataset"] = custom(tmp_path / "claims.json", claims)
    sizes, printed = counted(config)
    assert re.search(r"Time on this machine: about \d.*\n  tiny takes .* tokens read per second", printed)
    first = list(sizes)
    assert first == [6] * len(list((run_models(config) / "activations/tiny").glob("*.h5")))
    assert counted(config)[0] == []
    claims[0]["claim"] += " Surely."
    (tmp_path / "claims.json").write_text(json.dumps(claims))
    assert counted(config)[0] == [1] * len(first)
    sizes, printed = counted(config | {"remedies": {"enabled": True}, "errors": {"enabled": False}})
    assert sum(sizes[len(first) :]) == int(re.findall(r"The remedies ask tiny at most (\d+)", printed)[0])
