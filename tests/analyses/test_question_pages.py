"""The browser of a study of questions, opened from its files in Chromium."""

import re

import chromium
import h5py
import pytest
from browsing import COUNTS, HOSTILE, address_of, listed, write_outputs
from helpers import activations, custom, planned, run_models, run_tasks, tiny_config, write_json
from PIL import Image
from playwright.sync_api import expect

from routeprobe.analyses import outputs_of
from routeprobe.config.settings import MAIN
from routeprobe.core.spreadsheet import read_csv
from routeprobe.data.prepare import Prepare
from routeprobe.outputs.sections import QUESTION_BROWSER, QUESTION_SCORES
from routeprobe.results.questions import QuestionResults

pytestmark = pytest.mark.skipif(not chromium.EXECUTABLE, reason="chromium is not installed")
TABLE = {
    "table_column_names": ["Tree", "Share"],
    "table_content_values": [["Oak", "47"], ["Elm", "12"], [HOSTILE, "30"]],
}
QUESTIONS = [
    {"id": "read", "question": "What is the share of Oak?", "answer": "47", "image": "a.png", "topic": "trees"} | TABLE,
    {"id": "gap", "question": "What is the difference between Oak and Elm?", "answer": "35", "image": "a.png"} | TABLE,
    {"id": "year", "question": "In which year did it peak?", "answer": "2014", "image": ["a.png", "b.png"]},
    {"id": "pick", "question": HOSTILE, "answer": "B", "options": ["Ash", HOSTILE, "Yew"], "image": "b.png"},
    {"id": "bare", "question": "Is Elm below Oak?", "answer": "Yes"} | TABLE,
]
LOGGED = {"read": "47%", "gap": "35", "year": "2015", "pick": HOSTILE + "?"}


def config_in(folder, model, questions=QUESTIONS, **changes):
    for name, colour in [("a.png", "white"), ("b.png", "grey")]:
        Image.new("RGB", (112, 84), colour).save(folder / name)
    rows = [{"id": one["id"], "question": one["question"], "prediction": LOGGED[one["id"]]} for one in QUESTIONS[:4]]
    log = str(write_json(folder / "log.json", rows))
    dataset = custom(folder / "questions.json", questions)
    return tiny_config(model, folder / "out", dataset=dataset, responses={"log": log}, **changes)


def write_pages(config):
    """Write the browser and tables/answers.csv, and give their folder."""
    plan = planned(config)
    results = QuestionResults(plan.output, plan.studies[MAIN])
    outputs = outputs_of(QUESTION_BROWSER, results.settings)
    outputs += [one for one in outputs_of(QUESTION_SCORES, results.settings) if one.name == "answers"]
    return write_outputs(results, plan.output, outputs)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny):
    """A model with planted responses to its charts, and a log that lacks the last question."""
    config = config_in(tmp_path_factory.mktemp("question_pages"), tiny("qwen2_5_vl"), generation={"max_new_tokens": 1})
    run_models(config)
    with h5py.File(activations(config, "basic_chart"), "r+") as file:
        file["response"][:] = ["47", "Let me th", "2014", "B", "No"]
        file["stop_reason"][:] = ["end", "length", "end", "end", "end"]
        file["margin"][0], file["lens"][:, 0] = -1.5, [0, 1, -2, 3, -0.5]
    with h5py.File(activations(config, "basic_chart_turned"), "r+") as file:
        file["response"][:] = ["C"]
    return write_pages(config)


def test_the_counts_are_those_of_the_answers_file(page, folder):
    page.goto(address_of(folder))
    table = read_csv(folder / "tables/answers.csv").set_index("id")
    cells = dict(list(table.groupby(["model", "format"])))
    assert len(cells) == 5
    wanted = {}
    for (model, format), rows in cells.items():
        rule, substance = rows["is_right"], rows["is_right_in_substance"]
        kept = {"outcome=form": ~rule & substance, "outcome=passes": rule & ~substance}
        for score, column in [("rule", "is_right"), ("substance", "is_right_in_substance")]:
            kept |= {f"score={score}&outcome=right": rows[column], f"score={score}&outcome=wrong": ~rows[column]}
            for names in cells.keys() - {(model, format)}:
                here, there = rows[column].align(cells[names][column], join="inner")
                kept[f"score={score}&other=wrong:{':'.join(names)}"] = here & ~there
                kept[f"score={score}&other=right:{':'.join(names)}"] = ~here & there
        for link, is_kept in kept.items():
            wanted[f"#model={model}&format={format}&{link}"] = f"{is_kept.sum()} of {len(rows)} questions"
    assert dict(zip(wanted, page.evaluate(COUNTS, list(wanted)), strict=True)) == wanted


def test_a_question_shows_its_needed_cells_and_every_answer(page, folder):
    page.goto(address_of(folder) + "#question=gap")
    expect(page.locator(".data mark")).to_have_text(["47", "12"])
    expect(page.locator("main")).to_contain_text("Answer type: number · Skill: difference")
    chart = page.locator("section").first
    expect(chart).to_contain_text("The model's response (cut off)")

    page.click("#list li:first-child a")
    expect(page.locator(".stated")).to_have_text("Stated answer: 47")
    expect(page.locator("section h3")).to_have_text(
        ["tiny, Chart: right", "log, Chart: wrong only in form", "tiny, Table: wrong", "tiny, No evidence: wrong"]
    )
    expect(page.locator("section").nth(1).locator(".score")).to_have_text(
        ["By the relaxed rule: wrong", "In substance: right"]
    )
    expect(chart).to_contain_text("Margin of “47” against its foil, “12”-1.5 nats, in favour of the foil.")
    expect(chart.locator("details td:last-child")).to_have_text(["0", "+1", "-2", "+3", "-0.5"])
    expect(chart.locator(".heat")).to_be_visible()
    expect(chart).to_contain_text("What is the share of Oak?")
    page.evaluate("document.querySelectorAll('script').forEach(script => script.remove())")
    assert not re.search("claim|probe", page.text_content("body") + page.title().removeprefix("routeprobe"), re.I)


def test_options_several_images_and_text_that_stays_text(page, folder):
    page.goto(address_of(folder) + "#question=pick&format=basic_chart_turned")
    expect(page.locator("main h2")).to_have_text(HOSTILE)
    expect(page.locator(".options mark")).to_have_text(f"B. {HOSTILE}")
    expect(page.locator("section").first).to_contain_text(re.compile("turned: right.*here the stated answer is C"))
    expect(page.locator("section", has_text="log, Chart").locator("pre")).to_have_text(HOSTILE + "?")
    assert page.locator("img[src=x]").count() == 0

    page.goto(address_of(folder) + "#question=year")
    expect(page.locator("section").first).to_contain_text("No heat map: the question has several images.")
    expect(page.locator("main img")).to_have_count(2)
    expect(page.locator("main img").last).to_have_js_property("naturalWidth", 112)
    for words in ("This question has no table", "passes the rule though wrong", "this question from: tiny, Table."):
        expect(page.locator("main")).to_contain_text(words)


def test_a_log_has_one_format_and_may_lack_a_question(page, folder):
    page.goto(address_of(folder) + "#question=bare&format=table&other=wrong:log:basic_chart")
    expect(page.locator(".evidence")).to_contain_text("drawn from the table")
    page.select_option("#model", "log")
    expect(page.locator("#format")).to_have_value("basic_chart")
    expect(page.locator("#other")).to_have_value("")
    expect(page.locator("#format option[value=table]")).to_have_js_property("disabled", True)
    expect(page.locator("#ignored")).to_be_empty()
    expect(page.locator("#absence")).to_contain_text("there is no answer to it from log, Chart")
    page.goto(address_of(folder) + "#model=log&format=table")
    expect(page.locator("#ignored")).to_contain_text("format=table")


def test_the_filters_and_the_search_know_questions(page, folder):
    page.goto(address_of(folder))
    for link, ids in {
        "skill=difference": ["gap"],
        "type=choice": ["pick"],
        "column.topic=trees": ["read"],
        "outcome=cut": ["gap"],
        "search=yew": ["pick"],
        "search=b.png": ["year", "pick"],
    }.items():
        page.evaluate(COUNTS, [f"#{link}"])
        assert listed(page) == ids


def test_on_a_phone_a_study_without_a_model_names_the_chart_and_scrolls_to_the_cells(browser, tmp_path):
    long = {"table_content_values": [[f"Fir {n}", "1"] for n in range(40)] + TABLE["table_content_values"]}
    config = config_in(tmp_path, "unused", [QUESTIONS[0], QUESTIONS[1] | long, *QUESTIONS[2:]], models=[])
    run_tasks(planned(config), Prepare)
    with chromium.new_page(browser, **chromium.PHONE) as page:
        page.goto(address_of(write_pages(config)))
        page.tap("#list li:nth-child(2) a")
        expect(page.get_by_text("opens no image. The question is on a.png.")).to_be_in_viewport()
        expect(page.locator(".data mark").first).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") == chromium.PHONE["viewport"]["width"]
