"""SmolVLM-256M behind `transformers serve`, beside the same weights run here."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from benchmarks.harness import MODEL, Bench, planned, require, run_tasks
from routeprobe.asking.responder import Unavailable
from routeprobe.config.models import REGISTRY, ModelSettings
from routeprobe.config.settings import MAIN
from routeprobe.data.prepare import Prepare
from routeprobe.extract.tasks import Fetch, Link, Measure
from routeprobe.model.loading.checkpoints import fetch_weights
from routeprobe.results.errors import explanations
from routeprobe.results.questions import QuestionResults
from routeprobe.served.server import Server

_TABLES = [{"Oak": 42, "Elm": 17, "Fir": 68}, {"Rome": 9, "Oslo": 31, "Lima": 24}, {"Tea": 55, "Milk": 80, "Cola": 12}]
_SECONDS_TO_START = 300


def served(bench: Bench) -> Iterator[str]:
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        yield "not measured, as `transformers serve` needs `pip install fastapi uvicorn`"
        return
    weights, questions = _untiled_copy(bench.scratch / "untiled"), bench.scratch / "served.json"
    questions.write_text(json.dumps(list(_questions())))
    with _serving(weights) as entry:
        config = {
            "output": str(bench.scratch / "served"),
            "dataset": {"source": "custom", "path": str(questions)},
            "answers": {"rule": "relaxed"},
            "models": [MODEL, "served"],
            "model_registry": {"served": entry.model_dump()},
            "extraction": {"device": "cpu"},
            "generation": {"max_new_tokens": 8},
            "errors": {"enabled": False},
        }
        run_tasks(both := planned(config), Prepare, Fetch, Measure, Link)
        results = QuestionResults(both.output, both.studies[MAIN])
        # The local model's Enlarged trial takes many tiles, and minutes.
        alone = planned(config | {"models": ["served"], "errors": {"sample": 0}})
        run_tasks(alone, Prepare, Measure, Link)
    here, there = ([one for one in results.answers if one.model == name] for name in config["models"])
    pairs = [pair for one, other in zip(here, there, strict=True) for pair in zip(one.said, other.said, strict=True)]
    same = sum(one.strip() == other.strip() for one, other in pairs)
    yield f"{same} of {len(pairs)} responses are the local model's, on charts, on tables and with no evidence"
    require(same == len(pairs), f"the local and the served responses are {pairs}")
    wrong = [one for found in explanations(QuestionResults(alone.output, alone.studies[MAIN])) for one in found.wrong]
    yield f"the causes of its {len(wrong)} wrong answers: {', '.join(sorted(one.cause for one in wrong))}"


def _questions() -> Iterator[dict[str, object]]:
    for values in _TABLES:
        rows, first = [[name, str(value)] for name, value in values.items()], next(iter(values))
        table = {"table_column_names": ["Name", "Value"], "table_content_values": rows}
        yield {"question": f"What is the value of {first}?", "answer": str(values[first])} | table
        yield {"question": "Which has the lowest value?", "answer": min(values, key=values.__getitem__)} | table


def _untiled_copy(folder: Path) -> Path:
    """The model's folder, with the registry's image options in its processor, as a server takes none."""
    folder.mkdir()
    for path in filter(Path.is_file, fetch_weights(MODEL, REGISTRY[MODEL]).iterdir()):
        if path.name == "preprocessor_config.json":
            (folder / path.name).write_text(json.dumps(json.loads(path.read_text()) | REGISTRY[MODEL].image))
        else:
            (folder / path.name).symlink_to(path.resolve())
    return folder


@contextmanager
def _serving(weights: Path) -> Iterator[ModelSettings]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    entry = ModelSettings(checkpoint=str(weights), endpoint=f"http://127.0.0.1:{port}/v1", concurrency=2)
    options = ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", str(weights), *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            _wait_for(entry, process)
            yield entry
        finally:
            process.terminate()


def _wait_for(entry: ModelSettings, process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _SECONDS_TO_START
    with closing(Server("served", entry)) as server:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(Unavailable):
                server.require_alive()
                return
            time.sleep(2)
    raise SystemExit("`transformers serve` did not start")
