"""The report on a log, read in Chromium as its user would read it."""

import hashlib
import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from helpers import planned, run_questions, run_tasks, table_of, write_json
from report_page import LAPTOP, PHONE, first_screen, needs_chromium, opened, visible_links

from routeprobe.config.parse import read_settings
from routeprobe.config.settings import MAIN
from routeprobe.core.spreadsheet import read_csv
from routeprobe.data.prepare import Prepare
from routeprobe.report.page import REPORT
from routeprobe.results.questions import QuestionResults

pytestmark = needs_chromium
HOSTILE = "<img src=x onerror=alert(1)> & {{ x }}?"
# Of 21 questions, 14 are right, 4 are wrong only in form, and 3 are wrong years that pass.
SAID = [("47", "47")] * 14 + [("47", "47%")] * 4 + [("2014", "2015")] * 3
CONFIG = {"output": "out", "models": [], "responses": {"mine": "logs/my log.json"}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("log")
    rows = [
        {"id": number, "question": HOSTILE, "image": f"{number // 2}.png", "answer": answer, "prediction": response}
        for number, (answer, response) in enumerate(SAID)
    ]
    write_json(folder / "logs/my log.json", [*rows, rows[0]])
    with chdir(folder):
        run_questions(CONFIG)
    return folder


@pytest.fixture(scope="module")
def page(folder):
    with opened(folder / "out" / REPORT) as tab:
        yield tab


def test_the_first_screen_and_the_summary_give_both_scores(page, folder):
    with chdir(folder):
        summary = planned(CONFIG).steps[REPORT].task.summary()
    row = read_csv(folder / "out/tables/result.csv").iloc[0]
    for text in (first_screen(page, LAPTOP), first_screen(page, PHONE), summary):
        assert "mine on 21 questions about 11 charts" in text
        assert "my log.json" in text
        assert f"by the rule “relaxed”: 80.95% (95% interval {100 * row['accuracy_low']:.1f} to" in text
        assert "in substance: 85.71%" in text
        assert "fails 4 answers for form alone, and passes 3 wrong ones (years: 3)" in text
        assert "22 rows" in text, "the notice on the repeated row"


def test_the_page_speaks_of_questions_and_of_no_model_run(page):
    page.set_viewport_size(PHONE)
    visible_links(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    text = page.inner_text("body").replace(page.inner_text("#settings"), "")
    assert not re.search(r"\bclaims?\b(?!\.html)", text)
    assert not re.search("revision|checkpoint|Hardware|Hidden state", text)
    assert {"The rule “relaxed”", "In substance", "Group", "Log", "Skill"} <= set(page.locator("dt").all_inner_texts())
    assert HOSTILE in page.inner_text("#table-left_out")


def test_the_run_is_repeated_from_the_pages_text(page, folder, tmp_path, monkeypatch):
    shutil.copytree(folder / "logs", tmp_path / "logs")
    monkeypatch.chdir(tmp_path)
    visible_links(page)
    assert hashlib.sha256(Path("logs/my log.json").read_bytes()).hexdigest()[:16] in page.inner_text("ol")
    Path("study.yaml").write_text(page.inner_text("#settings"))
    plan = run_tasks(planned(read_settings(["study.yaml"], []).model_dump(mode="json")), Prepare)
    again = table_of(QuestionResults(plan.output, plan.studies[MAIN]), "result").iloc[0]
    first, names = read_csv(folder / "out/tables/result.csv").iloc[0], ["n", "accuracy", "accuracy_low"]
    assert again[names].tolist() == pytest.approx(first[names].tolist())
