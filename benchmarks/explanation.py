"""What the trials cost beside a plain batched evaluation, with a third of the answers wrong.

The model does all the work. Only the outcomes are scripted: every third answer counts as wrong, and every cell as
misread, after which most is asked.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from benchmarks.harness import MODEL, Bench, planned, require, run_tasks, timed
from benchmarks.loops import fair_loop
from benchmarks.workloads import QWEN_SCALED, random_qwen
from routeprobe.asking.responder import Failure, Reply, Request, Responder
from routeprobe.data.prepare import Prepare
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.prompts.table_text import table_text
from routeprobe.data.sources.synthetic import generate_claims
from routeprobe.extract.job import ModelJob
from routeprobe.extract.tasks import Fetch
from routeprobe.model.attention import IMPLEMENTATION
from routeprobe.trials.job import MeasureAndTry, ask_trials
from routeprobe.trials.local import LocalResponder

_NEW_TOKENS = 6
_CHARTQA_PIXELS = 800 * 557


def explanation(bench: Bench, count: int = 15) -> Iterator[str]:
    """Time `count` questions, each on a chart of its own, so that the evaluation gains nothing from sharing."""
    questions = _questions(count)
    path, folder = bench.scratch / "questions.json", bench.scratch / "qwen"
    path.write_text(json.dumps([record for record, _ in questions]))
    wording = "What is the value of? Answer the question with a single word."
    texts = [Prompt("", 1, "", True, wording, (("claim", text),), None) for _, text in questions]
    for part in random_qwen(QWEN_SCALED, texts, _CHARTQA_PIXELS, "cpu", "float32"):
        part.save_pretrained(folder)
    config = {
        "dataset": {"source": "custom", "path": str(path)},
        "model_registry": {"qwen": {"checkpoint": str(folder)}},
        "formats": ["basic_chart"],
        "answers": {"rule": "relaxed"},
        "generation": {"max_new_tokens": _NEW_TOKENS},
        "extraction": {"device": "cpu"},
        "errors": {"sample": max(1, count // 15)},  # A tenth of the right answers, as in a large study.
    }
    for model, title in (("qwen", "Qwen2.5-VL-7B's shape scaled down"), (MODEL, "SmolVLM-256M without tiles")):
        yield f"{title}: {_measured(config | {'models': [model], 'output': str(bench.scratch / f'out-{model}')})}"


def _measured(config: dict[str, Any]) -> str:
    plan, job = planned(config), ModelJob()
    run_tasks(plan, Prepare, Fetch)
    (answered,) = next(step.task.tried for step in plan.steps.values() if isinstance(step.task, MeasureAndTry))
    chart, dataset = answered.runs[0], plan.dataset
    assert dataset
    (reader, placement), (prompts,) = job.reader(chart), chart.prompts(dataset)
    plain = reader.model, reader.encoder
    fair_loop(*plain, prompts[:1], 1, 1, onednn=True)  # Reads the weights from disk.
    theirs, baseline = timed(lambda: fair_loop(*plain, prompts, _NEW_TOKENS, placement.batch_size, onednn=True))

    reader.model.set_attn_implementation({"text_config": IMPLEMENTATION, "vision_config": "sdpa"})
    _, answering = timed(lambda: [job.measure(run, "benchmark") for run in answered.runs])
    trials = answered.open(dataset)
    answers = trials.answers[chart.condition.name]
    require([one.response for one in answers.values()] == [row["response"] for row in theirs], "the responses differ")
    for place, (id, answer) in enumerate(answers.items()):
        answers[id] = answer._replace(given="1", is_right=place % 3 > 0, is_right_in_substance=place % 3 > 0)
    responder = _Misreading(LocalResponder(lambda: job.reader(chart), chart.settings.generation))
    _, trying = timed(ask_trials, trials, responder, chart.model)
    explained = trials.explained(chart.condition).values()
    made = ("read", "from_table", "from_readings", "enlarged")
    require(all(one.trials[name].outcome != "not made" for one in explained for name in made), "a trial was not made")
    return (
        f"a plain batched evaluation of {len(prompts)} questions {baseline}; routeprobe's answers and states "
        f"{answering}; {responder.count} requests of the trials {trying}. The trials are "
        f"{trying.cpu / baseline.cpu:.2f}x the evaluation, and {(answering.cpu + trying.cpu) / baseline.cpu:.2f}x "
        "with the answers"
    )


class _Misreading:
    """Lets the model write as many tokens as for an answer, and then says that it gave a wrong number."""

    def __init__(self, responder: Responder) -> None:
        self._responder, self.count = responder, 0

    def respond(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply | Failure]]:
        self.count += len(requests)
        for place, given in self._responder.respond([one._replace(max_new_tokens=_NEW_TOKENS) for one in requests]):
            yield place, Reply("1.5", "end") if isinstance(given, Reply) else given


def _questions(count: int) -> list[tuple[dict[str, Any], str]]:
    """Questions that take turns at needing one cell, two and a whole column, each with all of its text."""
    questions = []
    for number, claim in enumerate(generate_claims(4 * count, seed=0)[::4]):
        table = claim.table
        column, (first, one, *_), (second, other, *_) = table.columns[1], *table.rows[:2]
        gap, highest = abs(float(one) - float(other)), max(table.rows, key=lambda row: float(row[1]))[0]
        question, answer = (
            (f"What is the value of {first} for {column}?", one),
            (f"What is the difference between {first} and {second} for {column}?", f"{gap:.1f}"),
            (f"Which {table.columns[0].lower()} has the highest value for {column}?", highest),
        )[number // 3 % 3]
        record = {"question": question, "answer": answer}
        record |= {"table_column_names": table.columns, "table_content_values": table.rows}
        questions.append((record, f"{question}\n{table_text(table, '')}"))
    return questions
