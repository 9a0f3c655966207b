"""The browser of 10,000 explained answers in Chromium, beside one plain page that holds them all."""

import html
import json
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tests import chromium
from tests.browsing import address_of, write_outputs

from benchmarks.harness import Bench, Seconds, planned, require, run_tasks
from routeprobe.analyses.browser.questions import DECLARED
from routeprobe.config.settings import MAIN
from routeprobe.data.prepare import Prepare
from routeprobe.results.errors import explanations
from routeprobe.results.questions import QuestionResults
from routeprobe.trials.records import Cause, Exchange, Explained, Outcome, Trial, TrialName

_ANSWERS, _TREES = 10_000, ["Oak", "Elm", "Ash", "Fir", "Pine", "Birch", "Maple", "Cedar"]
_CAUSES = [Cause.MISREAD, Cause.NOT_COMBINED, Cause.REASONING, Cause.MISREAD_AND_REASONING]


def answers(bench: Bench) -> Iterator[str]:
    """The page's size and the wait after each action. Every answer is wrong and has every trial, which weighs most."""
    results = _results(bench.scratch / "browser-answers")
    (found,) = explanations(results)
    found = found._replace(wrong=[_with_trials(answer, number) for number, answer in enumerate(found.wrong)])
    folder = write_outputs(results, results.output, [replace(DECLARED[0], explained=lambda _: [found])])
    (folder / "plain.html").write_text(_plain_page(found.wrong))
    with chromium.launched() as launched, chromium.new_page(launched) as page:
        page.set_default_timeout(300_000)
        actions: dict[str, Callable[[], Any]] = {
            "open": lambda: page.goto(address_of(folder)),
            "filter by cause": lambda: page.select_option("#cause", Cause.MISREAD),
            "another answer": lambda: page.click("#list li:last-child a"),
            "save as CSV": partial(_save, page, _ANSWERS // len(_CAUSES)),
            "search": lambda: page.fill("#search", "no such words"),
            "a link to the last answer": lambda: page.goto(f"{address_of(folder)}#question={_ANSWERS - 1}"),
        }
        waits = {name: wait_after(page, action) for name, action in actions.items()}
        require(page.inner_text("#count") == f"{_ANSWERS} of {_ANSWERS} questions", "the page lacks answers")
        require(page.locator(".trial").count() == len(TrialName), "the answer lacks trials")
        plain = wait_after(page, lambda: page.goto((folder / "plain.html").as_uri()))
    listed = ", ".join(f"{action} {seconds}" for action, seconds in waits.items())
    yield f"{_ANSWERS:,} explained answers: {(folder / 'claims.html').stat().st_size / 1e6:.1f} MB; {listed}"
    yield f"one plain page of them opens in {plain}, which is {plain.cpu / waits['open'].cpu:.1f} times the CPU"


def wait_after(page: Any, action: Callable[[], Any]) -> Seconds:
    """The time until the list, and the whole of any open claim, are on the screen. CPU is the page's main thread."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    start = time.perf_counter()
    action()
    page.wait_for_function("!document.querySelector('[aria-busy]')")
    page.evaluate("new Promise(painted => requestAnimationFrame(() => setTimeout(painted)))")
    wall = time.perf_counter() - start
    metrics = {one["name"]: one["value"] for one in session.send("Performance.getMetrics")["metrics"]}
    session.detach()
    return Seconds(metrics["TaskDuration"], wall)


def _results(folder: Path) -> QuestionResults:
    """A study of a log, with two questions on each table."""
    rng, rows = random.Random(0), []
    for _ in range(_ANSWERS // 2):
        table = [[tree, str(height)] for tree, height in zip(_TREES, rng.sample(range(10, 99), 8), strict=True)]
        evidence = {"table_column_names": ["Tree", "Height"], "table_content_values": table}
        for tree, height in rng.sample(table, 2):
            rows.append(
                {"id": str(len(rows)), "question": f"What is the height of {tree}?", "answer": height} | evidence
            )
    folder.mkdir()
    (folder / "questions.json").write_text(json.dumps(rows))
    log = [{"id": row["id"], "question": row["question"], "prediction": "0"} for row in rows]
    (folder / "log.json").write_text(json.dumps(log))
    dataset = {"source": "custom", "path": str(folder / "questions.json")}
    plan = planned(
        {
            "output": str(folder / "out"),
            "models": [],
            "dataset": dataset,
            "responses": {"log": str(folder / "log.json")},
        }
    )
    run_tasks(plan, Prepare)
    return QuestionResults(plan.output, plan.studies[MAIN])


def _with_trials(answer: Explained, number: int) -> Explained:
    """Made-up trials, with prompts as long as those that hold such a table."""
    prompt = "".join(f"row {row} : {tree} | {number}\n" for row, tree in enumerate(_TREES)) + answer.question
    trials = dict.fromkeys(TrialName, Trial(Outcome.WRONG, (Exchange(prompt, str(number), True),)))
    cells = tuple(cell._replace(reading=str(number), is_right=False) for cell in answer.cells)
    return answer._replace(cause=_CAUSES[number % len(_CAUSES)], trials=trials, cells=cells)


def _plain_page(wrong: list[Explained]) -> str:
    """A folded block for each answer, which is the lightest page that needs no script."""
    blocks = (
        f"<details><summary>{html.escape(answer.question)} {answer.stated} {answer.response} {answer.cause}</summary>"
        + "".join(
            f"<pre>{html.escape(one.prompt)}</pre><pre>{one.response}</pre>"
            for trial in answer.trials.values()
            for one in trial.exchanges
        )
        + "</details>"
        for answer in wrong
    )
    return "<!DOCTYPE html>" + "\n".join(blocks)


def _save(page: Any, count: int) -> None:
    with page.expect_download() as started:
        page.click("#save")
    require(len(started.value.path().read_text().splitlines()) == 1 + count, "the saved file lacks answers")
