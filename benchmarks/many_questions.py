"""Each stage's time and memory in a study of 2,500 questions and in one of 25,000, with a scripted model."""

import io
import multiprocessing
import resource
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from tests import chromium
from tests.browsing import address_of

from benchmarks.browser_answers import wait_after
from benchmarks.harness import Bench, peak_gb, planned, require, snakemake, timed
from benchmarks.scripted_questions import Question, ScriptedModel, generated, write_split
from routeprobe.commands.explain import explain
from routeprobe.core.garbage import collect_rarely
from routeprobe.core.spreadsheet import read_csv
from routeprobe.data.prepare import Prepare, prepared_dataset
from routeprobe.extract.tasks import Link
from routeprobe.plan.steps import Step
from routeprobe.report.analyse import Analyse
from routeprobe.report.page import Page
from routeprobe.report.publish import Publish
from routeprobe.results.questions import QuestionResults
from routeprobe.trials.job import MeasureAndTry, ask_trials
from routeprobe.trials.records import Cause

SIZES = (2500, 25_000)
_LIBRARIES = ["routeprobe.results.style", "matplotlib.backends.backend_pdf"]
_Steps = dict[str, Step]


class Cost(NamedTuple):
    """What one stage took."""

    cpu: float
    gigabytes: float
    """The peak of its largest process."""


def many_questions(bench: Bench, sizes: tuple[int, int] = SIZES) -> Iterator[str]:
    """Yield a line for each stage. Needs 6 GB of disk."""
    costs = []
    for count in sizes:
        costs.append(_Study(folder := bench.scratch / f"questions-{count}", count).costs())
        shutil.rmtree(folder)
    yield f"{sizes[0]:,} and {sizes[1]:,} questions. The model's responses, states and replies are scripted."
    for stage, small in costs[0].items():
        large = costs[1][stage]
        yield (
            f"{stage}: {small.cpu:.1f} and {large.cpu:.1f} CPU s, {large.cpu / small.cpu:.1f} times; "
            f"{small.gigabytes:.2f} and {large.gigabytes:.2f} GB"
        )


class _Study:
    """One size. As in a real run, each job is a fork of a process that has imported the libraries."""

    def __init__(self, folder: Path, count: int) -> None:
        self._folder, self._output, self._count = folder, folder / "out", count
        self._costs: dict[str, Cost] = {}
        self._processes = multiprocessing.get_context("forkserver")
        self._processes.set_forkserver_preload([__name__, *_LIBRARIES])

    def costs(self) -> dict[str, Cost]:
        """Run every stage, and check its results against what was planted."""
        questions = generated(self._count)
        write_split(self._folder, list(questions.values()))
        self._stage("`routeprobe explain` on a log", explain, [Path("log.json")], Path("test"), "relaxed", Path("log"))
        _check_scores(self._folder / "log", questions)
        self._with_model()
        _check_scores(self._output, questions)
        _check_model(self._output, questions)
        self._costs["the report and the browser in Chromium"] = _browse(self._output, questions)
        return self._costs

    def _with_model(self) -> None:
        config = {
            "output": str(self._output),
            "dataset": {"source": "chartqa", "path": str(self._folder / "test")},
            "models": ["qwen2.5-vl-7b"],
            "probe": {"layers": [0]},
        }
        steps = self._stage("the first plan", _plan, config)
        self._stage("preparing", _run, _of_kind(steps, Prepare))
        self._stage("writing the model's files", _save, steps, self._count)
        self._stage("the trials", _try, steps, self._count)
        steps = self._stage("a plan with the answers and the trials", _plan, config)
        sections = _of_kind(steps, Analyse)
        self._stage("scoring", _count, _tasks(sections, Analyse)[0], "answers")
        self._stage("skills and cells", _count, _tasks(sections, Analyse)[0], "programs")
        for (path, step), task in zip(sections.items(), _tasks(sections, Analyse), strict=True):
            self._stage(f"the section {task.section_name}", _run, {path: step})
        self._stage("the report's page", _run, _of_kind(steps, Page))
        self._stage("publishing", _run, _of_kind(steps, Publish))
        printed = self._stage("Snakemake, with nothing to do", snakemake, config, self._folder)
        require("Nothing to be done" in printed, f"Snakemake found work in a finished study:\n{printed[:3000]}")

    def _stage(self, name: str, work: Callable[..., Any], *arguments: Any) -> Any:
        with ProcessPoolExecutor(1, self._processes) as pool:
            result, self._costs[name] = pool.submit(_measured, self._folder, work, *arguments).result()
        return result


def _measured(folder: Path, work: Callable[..., Any], *arguments: Any) -> tuple[Any, Cost]:
    collect_rarely()
    with chdir(folder), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        result, seconds = timed(work, *arguments)
    children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    return result, Cost(seconds.cpu, max(peak_gb("self"), children))


def _of_kind(steps: _Steps, kind: type) -> _Steps:
    return {path: step for path, step in steps.items() if isinstance(step.task, kind)}


def _tasks(steps: _Steps, kind: type) -> list[Any]:
    return [step.task for step in _of_kind(steps, kind).values()]


def _plan(config: dict[str, Any]) -> _Steps:
    return planned(config).steps


def _run(steps: _Steps) -> None:
    for path, step in steps.items():
        step.task.run(step.task.output / path)


def _save(steps: _Steps, count: int) -> None:
    """The diagnosis's drawn sets are left out. Their number does not depend on the questions."""
    links = {path: step for path, step in steps.items() if isinstance(step.task, Link) and not step.task.of.chosen_by}
    model = ScriptedModel(generated(count))
    for link in _tasks(links, Link):
        model.save(link.of)
    _run(links)


def _try(steps: _Steps, count: int) -> None:
    (job,) = _tasks(steps, MeasureAndTry)
    ask_trials(job.tried[0].open(prepared_dataset(job.output)), ScriptedModel(generated(count)), "scripted")


def _count(task: Analyse, what: str) -> int:
    return len(getattr(QuestionResults(task.output, task.study), what))


def _require_column(rows: Any, column: str, planted: Iterable[object]) -> None:
    require(rows[column].tolist() == list(planted), f"the column {column} is not what was planted")


def _check_scores(output: Path, questions: dict[str, Question]) -> None:
    faults = [one.fault for one in questions.values()]
    answers = read_csv(output / "tables/answers.csv").query("format == 'basic_chart'")
    _require_column(answers, "is_right", (fault is None for fault in faults))
    _require_column(answers, "is_right_in_substance", (fault in (None, Cause.FORM) for fault in faults))
    _require_column(read_csv(output / "tables/questions.csv"), "skill", (one.skill for one in questions.values()))
    (score,) = read_csv(output / "tables/result.csv").query("format == 'basic_chart'")["accuracy"]
    require(abs(score - faults.count(None) / len(faults)) < 1e-12, "the accuracy is not what was planted")


def _check_model(output: Path, questions: dict[str, Question]) -> None:
    errors = read_csv(output / "tables/errors.csv").query("format == 'basic_chart'")
    _require_column(errors, "cause", (one.fault for one in questions.values() if one.fault))
    probes = read_csv(output / "tables/label_probes.csv").dropna(subset="auroc")
    require(set(probes.query("auroc > 0.9")["format"]) == {"basic_chart"}, "the probes miss the planted states")


def _browse(output: Path, questions: dict[str, Question]) -> Cost:
    """Follow a cause from the report, search, and open the last question. CPU is the page's main thread."""
    misread = sum(one.fault is Cause.MISREAD for one in questions.values())
    with chromium.launched() as launched, chromium.new_page(launched) as page:
        page.set_default_timeout(300_000)
        cpu = wait_after(page, lambda: page.goto((output / "report.html").as_uri())).cpu

        def follow_link() -> None:
            page.locator("a[href$='cause=misread']").first.click()
            page.wait_for_selector("#count:has-text(' of ')")  # A large page is still being read after the click.

        cpu += wait_after(page, follow_link).cpu
        count = page.inner_text("#count")
        require(count == f"{misread} of {len(questions)} questions", f"the browser has {count!r}, and not {misread}")
        cpu += wait_after(page, lambda: page.fill("#search", "no such words")).cpu
        cpu += wait_after(page, lambda: page.goto(f"{address_of(output)}#question={[*questions][-1]}")).cpu
        require([*questions.values()][-1].text in page.inner_text("#content"), "the last question is not shown")
        processes = launched.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
        return Cost(cpu, max(peak_gb(process["id"]) for process in processes))
