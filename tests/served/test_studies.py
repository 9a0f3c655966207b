"""Whole studies with served models, alone and beside others."""

import re
import subprocess
import sys
import threading

import pytest
from helpers import custom, inline_claims, planned, run_models, run_tasks, table_of, tiny_config, write_json
from mock_server import error
from PIL import Image

from routeprobe.analyses import outputs_of, provenance
from routeprobe.config.settings import MAIN
from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.data.prepare import Prepare
from routeprobe.extract.tasks import Measure
from routeprobe.outputs.sections import CONTROLS, DIAGNOSIS, PAPER
from routeprobe.plan.planner import Plan
from routeprobe.results.questions import QuestionResults
from routeprobe.results.results import Results

COUNT = 6


def entry(server, **changes):
    return {"checkpoint": "its-name", "endpoint": server.endpoint} | changes


@pytest.fixture
def questions(server, tmp_path):
    """Question n has the answer 10n + 10, and a chart of its own."""
    rows = []
    for n in range(COUNT):
        Image.new("RGB", (8, 8), (n, 0, 0)).save(tmp_path / f"{n}.png")
        values = [[f"R{n}", f"{10 * n + 10}"], ["Other", "3"]]
        asked = {"id": f"q{n}", "question": f"What is the score of R{n}?", "answer": f"{10 * n + 10}"}
        rows.append(
            asked | {"image": f"{n}.png", "table_column_names": ["Name", "Score"], "table_content_values": values}
        )
    return {
        "output": str(tmp_path / "out"),
        "dataset": custom(tmp_path / "questions.json", rows),
        "models": ["served"],
        "model_registry": {"served": entry(server)},
        "controls": {"bootstrap": 100},
        "errors": {"enabled": False},
    }


def number_in(seen):
    return int(re.search(r"R(\d)", seen.text)[1])


def right_answer(seen):
    return str(10 * number_in(seen) + 10)


def answered(config):
    """The results after one run of the jobs that ask."""
    plan = run_tasks(planned(config), Prepare, Measure)
    return (QuestionResults if plan.settings.asks_questions else Results)(plan.output, plan.studies[MAIN])


def on_charts(results, name):
    return table_of(results, name).query("format == 'basic_chart'")


def test_an_unanswered_question_is_left_out_until_a_later_run_gets_its_answer(server, questions):
    faults = {0: error(500), 1: "", 2: "999"}
    server.reply = lambda seen: faults.get(number_in(seen), right_answer(seen)) if seen.images else "0"
    results = answered(questions)
    assert on_charts(results, "answers")["id"].tolist() == ["q2", "q3", "q4", "q5"]
    assert on_charts(results, "result")[["n", "wrong"]].to_numpy().tolist() == [[4, 1]]
    assert re.search(r"Chart \(2 of 6\).*error 500.*empty.*asks 2 of them again", " ".join(provenance.notices(results)))
    server.take()
    faults.clear()
    assert on_charts(answered(questions), "answers")["is_right"].tolist() == [True, True, False, True, True, True]
    assert sorted(map(number_in, server.take())) == [0, 1]
    assert not planned(questions).runs.missing


def test_a_format_without_one_answer_fails_its_job(server, questions):
    server.reply = lambda seen: error(400, "no images here") if seen.images else "1"
    with pytest.raises(InputError, match="Chart: no request got an answer: 6 requests.*no images here"):
        run_models(questions)


def test_check_counts_the_requests_that_a_run_makes_and_makes_none(server, questions, command, tmp_path):
    def counted(config):
        printed = command("check", "--configfile", write_json(tmp_path / "study.json", config))
        assert not server.seen
        return int(re.search(r"Requests to served: (\d+)", printed)[1])

    fewer = questions | {"formats": ["table"]}
    for config, wanted in ((fewer, 2 * COUNT), (questions, COUNT), (questions, 0)):
        assert counted(config) == wanted
        run_models(config)
        assert len(server.take()) == wanted


def test_check_says_what_would_stop_a_run(server, questions, command, tmp_path, monkeypatch):
    questions["model_registry"]["served"]["api_key_variable"] = "MY_KEY"
    arguments = "check", "--configfile", write_json(tmp_path / "study.json", questions)
    assert "MY_KEY is not set" in command(*arguments)
    monkeypatch.setenv("MY_KEY", "wrong")
    server.greeting_status = 401
    assert "refuses the key in MY_KEY" in command(*arguments)
    server.stop()
    assert "no server answers" in command(*arguments)


def test_a_pilot_is_not_paid_for_again(server, questions, command, tmp_path):
    server.reply = right_answer
    printed = command("check", "--pilot", "--configfile", write_json(tmp_path / "study.json", questions))
    assert "8 of 8 answers are right" in printed
    run_models(questions)
    assert len(server.seen) == 3 * COUNT


def test_a_killed_job_loses_no_reply_and_imports_no_torch(server, questions, tmp_path):
    run_tasks(plan := planned(questions), Prepare)
    marker, step = next(item for item in plan.steps.items() if isinstance(item[1].task, Measure))
    step.task.runs[0].settings.model_registry["served"] = step.task.runs[0].entry.model_copy(update={"concurrency": 1})
    tasks, fifth = write_json(tmp_path / "tasks.json", {"steps": {marker: step.as_json()}}), threading.Event()
    server.reply = lambda seen: ((len(server.seen) == 5 and (fifth.set(), job.wait(30))) and "") or "7"
    without_torch = (
        "import runpy, sys; sys.modules['torch'] = None; runpy.run_module('routeprobe.job', None, '__main__')"
    )
    with subprocess.Popen([sys.executable, "-c", without_torch, tasks, marker]) as job:
        assert fifth.wait(60)
        job.kill()
    server.reply = lambda seen: "7"
    run_models(questions)
    assert len(server.seen) == 3 * COUNT + 1


def test_on_a_cluster_a_server_is_asked_from_the_submitting_host_and_nothing_is_fetched(questions):
    plan = Plan(planned(questions | {"errors": {"enabled": True}}).settings, has_gpu_nodes=True)
    jobs = [name for name, step in plan.steps.items() if isinstance(step.task, Measure)]
    assert {name.split("/")[1] for name in jobs} == {layout.ASKED.split("/")[1]}
    assert not plan.targets()["downloads"]
    assert not [path for step in plan.steps.values() for path in step.inputs if path.startswith("models/")]


def test_served_claims_are_compared_on_those_that_both_answered(server, tmp_path):
    def reply(seen):
        is_first = seen.body["model"] == "first"
        if not is_first and "above 0" in seen.text:
            return ""
        return "Supported" if "above" in seen.text and (is_first or "above 1" not in seen.text) else "Refuted"

    server.reply = reply
    registry = {name: entry(server, checkpoint=name) for name in ("first", "second")}
    claims = custom(tmp_path / "claims.json", inline_claims(10))
    config = {"output": str(tmp_path), "dataset": claims, "formats": ["table"], "diagnosis": {"enabled": False}}
    results = answered(config | {"models": list(registry), "model_registry": registry})
    assert table_of(results, "result")[["n", "accuracy"]].to_numpy().tolist() == [[10, 1], [9, 8 / 9]]
    comparison = table_of(results, "comparison")
    assert comparison["measure"].tolist() == ["accuracy"] * 2
    assert comparison["difference"].iloc[1] == pytest.approx(-1 / 9)
    assert table_of(results, "predictions")["margin"].isna().all()
    assert not outputs_of(DIAGNOSIS, results.settings) + outputs_of(CONTROLS, results.settings)
    assert {one.name for one in outputs_of(PAPER, results.settings)} == {"model_accuracy", "provenance"}


def test_beside_a_local_model_only_that_one_is_probed(server, tmp_path):
    claims = custom(tmp_path / "claims.json", inline_claims(10))
    config = tiny_config("org/tiny", tmp_path, models=["served", "tiny"], dataset=claims)
    config["model_registry"]["served"] = entry(server)
    study = planned(config).studies[MAIN]
    assert set(study.activations["served"]) == {"table", "basic_chart", "claim_only", "basic_chart_cot"}
    assert [list(files) for files in (study.probes, study.sets, study.without_served().activations)] == [["tiny"]] * 3


def test_the_trials_find_a_planted_cause_and_a_failed_one_is_not_made(server, questions, command, tmp_path):
    def reply(seen):
        n, is_reading = number_in(seen), "score of" not in seen.text
        if not seen.images:
            return error(500) if n == 2 else "999" if n == 1 or "999" in seen.text else right_answer(seen)
        return "999" if n == 0 or (n < 3 and not is_reading) else right_answer(seen)

    server.reply, config = reply, questions | {"errors": {"sample": 0}, "formats": ["basic_chart"]}
    printed = command("check", "--configfile", write_json(tmp_path / "study.json", config))
    errors = on_charts(answered(config), "errors")
    assert errors["cause"].tolist() == ["misread", "reasoning", "unexplained"]
    assert errors["from_table"].tolist() == ["right", "wrong", "not made"]
    # The mock counts as many tokens for an image of any size.
    assert set(errors["enlarged"]) == {"not made"}
    distinct = {repr(seen.body) for seen in server.seen}
    assert 2 * COUNT < len(distinct) <= int(re.search(r"so at most (\d+)", printed)[1])
