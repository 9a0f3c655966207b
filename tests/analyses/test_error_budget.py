"""The error budget of scripted models whose every wrong answer has a planted cause, from the tables to the pages."""

import csv
import io
import re
from collections import Counter

import pandas as pd
import pytest
from browsing import COUNTS, HOSTILE, address_of, listed, write_outputs
from helpers import custom, planned, results_of, run_models, run_tasks, table_of, write_json, write_report
from mock_server import serving
from PIL import Image
from playwright.sync_api import expect
from report_page import needs_chromium, visible_links

from routeprobe.analyses import outputs_of
from routeprobe.analyses.errors import opening
from routeprobe.analyses.errors.figure import draw
from routeprobe.config.settings import MAIN
from routeprobe.core.spreadsheet import as_csv, read_csv
from routeprobe.data.prepare import Prepare
from routeprobe.outputs.sections import BROWSER, QUESTION_BROWSER
from routeprobe.report.page import REPORT
from routeprobe.results.questions import QuestionResults

BOTH = "misread and reasoning"
# By question, its cause or None for a right answer. The last one has no table.
PLANTED = {
    "first": ["misread"] * 6 + ["reasoning"] * 3 + ["not combined"] * 2 + ["form"] + [None] * 7 + ["unexplained"],
    "second": [None] * 4 + ["misread", BOTH] + ["reasoning"] * 3 + [None] * 9 + ["form", None],
}
COUNT = len(PLANTED["first"])
MISREAD_THOUGH_RIGHT = 12
FORMULAS = ["=1+1", " @x", "-2", "-2+3", "\tx", 'a "b",\nc', "＝1", "+1", "-1,200.5%", HOSTILE]


def question(n):
    table = {
        "table_column_names": ["Tree", "Height"],
        "table_content_values": [[f"Oak{n}", f"{40 + n}"], ["Elm", "10"]],
    }
    asked = f"What is the difference between Oak{n} and Elm?" if n % 4 else f"What is the sum of Oak{n} and Elm?"
    row = {"id": f"q{n}", "question": asked, "answer": stated(n), "image": f"{n // 2}.png", "group": f"g{n // 2}"}
    return row | (table if n < COUNT - 1 else {})


def stated(n):
    return str(30 + n if n % 4 else 50 + n)


def scripted(seen):
    if not (named := re.search(r"Oak(\d+)", seen.text)):
        return "10"
    n = int(named[1])
    cause = PLANTED[seen.body["model"]][n]
    if "value of" in seen.text:
        return "900" if cause in ("misread", BOTH) or n == MISREAD_THOUGH_RIGHT else str(40 + n)
    if seen.images:
        return {None: stated(n), "form": f"It is {stated(n)}."}.get(cause, "7")
    if "Height" not in seen.text:
        return HOSTILE
    return "7" if cause in ("reasoning", BOTH) or "900" in seen.text else stated(n)


def served_study(folder, server, rows, models, **changes):
    for n in range(COUNT):
        Image.new("RGB", (8, 8), (n, 0, 0)).save(folder / f"{n}.png")
    return {
        "output": str(folder / "out"),
        "dataset": custom(folder / "data.json", rows),
        "models": models,
        "model_registry": {name: {"checkpoint": name, "endpoint": server.endpoint} for name in models},
        "formats": ["basic_chart"],
        "controls": {"bootstrap": 200},
    } | changes


def question_results(config):
    plan = planned(config)
    return QuestionResults(plan.output, plan.studies[MAIN])


def log_results(folder, responses):
    rows = [{"id": n, "question": "How many?", "answer": "5", "prediction": one} for n, one in enumerate(responses)]
    config = {"output": str(folder), "models": [], "responses": {"log": str(write_json(folder / "log.json", rows))}}
    run_tasks(planned(config), Prepare)
    return question_results(config)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    with serving(scripted) as server:
        config = served_study(tmp_path_factory.mktemp("budget"), server, list(map(question, range(COUNT))), [*PLANTED])
        run_models(config)
    return config


@pytest.fixture(scope="module")
def output(config):
    return write_report(config)


def test_the_counts_are_the_planted_ones_and_add_up_to_the_wrong_answers(output):
    budget, by_skill = (read_csv(output / f"tables/{name}.csv") for name in ("error_budget", "error_budget_by_skill"))
    for model, causes in PLANTED.items():
        rows, wanted = budget[budget["model"] == model].set_index("cause"), Counter(filter(None, causes))
        assert len(rows) == 6
        assert rows["count"][rows["count"] > 0].to_dict() == wanted
        assert rows["share"].tolist() == pytest.approx((rows["count"] / wanted.total()).tolist())
        assert by_skill[by_skill["model"] == model].groupby("cause")["count"].sum().to_dict() == rows["count"].to_dict()
    answers = read_csv(output / "tables/answers.csv").query("format == 'basic_chart'")
    assert budget["count"].sum() == (~answers["is_right"]).sum()
    sums = by_skill.query("model == 'first' and skill == 'sum' and count > 0")
    assert dict(zip(sums["cause"], sums["count"], strict=True)) == {"misread": 2, "reasoning": 1}
    for table in (budget, by_skill):
        assert table.eval("share_low <= share <= share_high and share_low < share_high").all()


def test_the_trials_failures_are_counted_on_wrong_and_on_right_answers(output):
    rows = read_csv(output / "tables/error_trials.csv").query("model == 'first'").set_index("trial")
    counts = rows[["wrong_tried", "wrong_failed", "right_tried", "right_failed"]]
    assert counts.loc["read"].tolist() == [11, 6, 7, 1]
    assert counts.loc["from_table"].tolist() == [11, 3, 7, 0]
    assert rows.loc["read", "fails_on_right"] == pytest.approx(1 / 7)


def test_a_second_model_fixes_some_causes_and_adds_others(output):
    rows = read_csv(output / "tables/error_changes.csv").set_index("cause")
    assert rows["fixed"][rows["fixed"] > 0].to_dict() == {"form": 1, "misread": 4, "not combined": 2, "unexplained": 1}
    assert rows["added"][rows["added"] > 0].to_dict() == {"form": 1}
    assert (rows.loc["misread", "to_other_cause"], rows.loc[BOTH, "from_other_cause"]) == (1, 1)
    assert rows.eval("count == baseline_count - fixed + added - to_other_cause + from_other_cause").all()
    assert rows.loc["misread", "difference"] == pytest.approx(-5 / COUNT)
    assert rows.eval("difference_low < difference_high").all()


@needs_chromium
def test_the_report_opens_with_the_budget_and_what_would_gain_most(page, config, output):
    page.goto((output / REPORT).as_uri())
    for text in (page.inner_text("header"), planned(config).steps[REPORT].task.summary()):
        sentence = (
            "first: Of its 13 wrong answers to 20 questions, 6 misread a value, 3 failed in reasoning, 2 did not "
            "combine values that it can read, 1 failed only in form and 1 went unexplained."
        )
        assert text.index(sentence) < text.index("Accuracy")
        assert "Most to gain: reading the values rightly, up to 30.0 points" in text
        assert "Most to gain: working the answer out from the right values, up to 15.0 points" in text
        assert "second against first, Chart: It fixed 8 wrong answers (4 “misread”," in text
        assert "little" not in text
    assert page.locator("figure").first.get_attribute("id") == "figure-error_budget"


@needs_chromium
def test_each_count_links_to_that_many_answers(page, output):
    page.goto((output / REPORT).as_uri())
    visible_links(page)
    links = page.eval_on_selector_all("a[href*='claims.html#']", "all => all.map(one => [one.hash, one.innerText])")
    counts = {link: text.split()[0] for link, text in links if "[" not in text}
    assert {re.sub("=[^&]*", "", link) for link in counts} == {
        f"#model&format&cause{k}" for k in ("", "&skill", "&other")
    }
    assert {link for link, _ in links if "failed=" not in link} == set(counts)
    counts |= {next(link for link, _ in links if "outcome=right&failed=read" in link): "1"}
    page.goto(address_of(output))
    assert page.evaluate(COUNTS, list(counts)) == [f"{count} of {COUNT} questions" for count in counts.values()]


@needs_chromium
def test_an_answers_page_shows_its_readings_its_trials_and_its_cause(page, output):
    page.goto(f"{address_of(output)}#model=first&cause=misread&skill=difference")
    assert listed(page) == ["q1", "q2", "q3", "q5"]
    expect(page.locator(".evidence img")).to_have_js_property("naturalWidth", 8)
    expect(page.locator(".stated")).to_have_text("Stated answer: 31")
    expect(page.locator(".given")).to_have_text("Given by first, Chart: 7 (wrong)")
    expect(page.locator(".cause")).to_contain_text(
        'Cause: misread. The model misreads Oak1 as "900" in place of 41, and answers rightly from the true table. '
        "Given its own readings as a table, it gives this same answer."
    )
    own = page.locator("section").first
    readings = ["Oak1", "Height", "41", "900", "misread", "Elm", "Height", "10", "10", "accepted"]
    expect(own.locator(".readings td")).to_have_text(readings)
    expect(own.locator(".exchange > :last-child pre")).to_have_text(["900", "10", "31", "7", HOSTILE])
    expect(own.locator(".trial").nth(4)).to_contain_text("Enlarged: not made, because")
    expect(own.locator(".trial").nth(2)).to_contain_text(re.compile(r"its readings: wrong.*Oak1 \| 900", re.S))
    assert page.locator("img[src=x]").count() == 0


@needs_chromium
def test_the_saved_view_is_the_errors_table(page, output):
    page.goto(f"{address_of(output)}#model=second&outcome=wrong")
    with page.expect_download() as started:
        page.click("#save")
    columns = ["model", "format", "id", "cause", "read", "from_table", "from_readings", "without_evidence", "enlarged"]
    wanted = read_csv(output / "tables/errors.csv").query("model == 'second'")[columns]
    assert read_csv(started.value.path())[columns].to_dict("records") == wanted.to_dict("records")


@needs_chromium
def test_the_saved_file_guards_text_as_the_tables_do(page, tmp_path):
    results = log_results(tmp_path, FORMULAS)
    browser = outputs_of(QUESTION_BROWSER, results.settings)
    page.goto(address_of(write_outputs(results, tmp_path, browser)))
    with page.expect_download() as started:
        page.click("#save")
    texts = started.value.path().read_text(), as_csv(pd.DataFrame({"response": results.answers[0].responses}))
    saved, wanted = ([row["response"] for row in csv.DictReader(io.StringIO(text))] for text in texts)
    assert saved == wanted
    assert {"'=1+1", "-2", "'-2+3"} <= set(saved)


def test_a_log_has_only_form_and_is_told_how_to_get_more(tmp_path):
    results = log_results(tmp_path, ["5", "five", "6", "7"])
    budget = table_of(results, "error_budget")
    assert dict(zip(budget["cause"], budget["count"], strict=True)) == {"form": 1, "unexplained": 2}
    (finding,) = opening.findings(results)
    assert "More may lie in the 2 with no sure cause" in finding.details[0]
    assert "errors.stand_ins" in finding.details[1]


def test_with_no_wrong_answer_there_is_nothing_to_explain(tmp_path):
    results = log_results(tmp_path, ["5", "5"])
    budget = table_of(results, "error_budget")
    assert budget["count"].sum() == 0
    assert budget["share"].isna().all()
    (finding,) = opening.findings(results)
    assert finding.statement == "It gave no wrong answer to 2 questions, so there is nothing to explain."
    assert "no wrong answer" in draw(results).axes[0].texts[0].get_text()


@pytest.mark.parametrize(
    ("fails", "notice", "advice"),
    [
        ("Height", "“reasoning” and “misread and reasoning” say little: the model fails every table", "the form"),
        ("value of", "misreads a value for 7 of 7 sampled right answers", "the form"),
    ],
)
def test_a_cause_whose_trial_always_fails_says_little_and_is_not_recommended(tmp_path, fails, notice, advice):
    with serving(lambda seen: "777" if fails in seen.text else scripted(seen)) as server:
        run_models(config := served_study(tmp_path, server, list(map(question, range(COUNT))), ["first"]))
    results = question_results(config)
    assert notice in " ".join(opening.notices(results))
    assert advice in next(opening.findings(results)).details[0]
    budget = table_of(results, "error_budget")
    assert set(budget["cause"][(budget["says_little"] == "") & (budget["count"] > 0)]) == {"form", "unexplained"}


def test_a_model_that_is_right_from_most_tables_in_a_sentence_is_not_said_to_fail_them(tmp_path):
    def reply(seen):
        n = int(named[1]) if (named := re.search(r"Oak(\d+)", seen.text)) else None
        if n is None or "value of" in seen.text:
            return "10" if n is None else str(40 + n)
        return f"It is {stated(n) if n > 1 and (seen.images or 'Height' in seen.text) else 7}."

    with serving(reply) as server:
        run_models(config := served_study(tmp_path, server, list(map(question, range(8))), ["first"]))
    budget = table_of(question_results(config), "error_budget").query("count > 0")
    assert budget[["cause", "count", "says_little"]].to_numpy().tolist() == [["form", 6, ""], ["reasoning", 2, ""]]


@needs_chromium
def test_a_model_that_calls_every_claim_true_is_no_better_than_a_guess(page, tmp_path):
    """Its right answers pass every trial, so only the comparison with a guess shows it."""
    table = {"table_column_names": ["Tree", "Height"], "table_content_values": [["Oak", "40"], ["Elm", "10"]]}
    claims = [
        {"id": f"c{n}", "claim": f"Oak has a {word} Height than Elm.", "label": label} | table
        for n, (word, label) in enumerate([("higher", "Supported"), ("lower", "Refuted")] * 3)
    ]
    with serving(lambda seen: {"Oak": "40", "Elm": "10"}.get(value_asked(seen), "<ans> Supported </ans>")) as server:
        changes = {"errors": {"enabled": True}, "chain_of_thought": False, "diagnosis": {"enabled": False}}
        run_models(config := served_study(tmp_path, server, claims, ["yes"], **changes))
    results = results_of(config)
    assert table_of(results, "error_budget").set_index("cause")["count"]["reasoning"] == 3
    assert "“reasoning” says little: from the true table the model is right about 50%" in next(opening.notices(results))
    page.goto(f"{address_of(write_outputs(results, tmp_path, outputs_of(BROWSER, results.settings)))}#cause=reasoning")
    assert listed(page) == ["c1", "c3", "c5"]
    page.select_option("#skill", "compare")
    expect(page.locator(".cause")).to_contain_text("answers wrongly even from the true table")
    expect(page.locator(".readings td:nth-child(4)")).to_have_text(["40", "10"])


def value_asked(seen):
    return (asked := re.search(r"value of (\w+)", seen.text)) and asked[1]
