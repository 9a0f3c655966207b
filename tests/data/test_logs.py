"""Logs are read in each evaluator's form, and a row is matched to a question or reported, never guessed."""

import json

import pandas as pd
import pytest
from helpers import write_json

from routeprobe.config.parse import parse_settings
from routeprobe.data.logs import matching
from routeprobe.data.logs.joining import join_logs
from routeprobe.data.logs.rows import read_log
from routeprobe.data.records import Claim

BARS, TALLEST = "How many bars are there?", "Which tree is the tallest?"
QUESTIONS = [
    Claim(id=f"q{number}", claim=text, label=answer, group=chart, images={"basic_chart": f"png/{chart}.png"})
    for number, (chart, text, answer) in enumerate(
        [("a", BARS, "4"), ("b", BARS, "4"), ("c", BARS, "7"), ("a", TALLEST, "Oak")]
    )
]


def matched(tmp_path, rows):
    found = matching.match(read_log(write_json(tmp_path / "log.json", rows)), QUESTIONS)
    return {id: row.response for id, row in found.by_id.items()}, [reason for _, reason in found.left_out]


def row(question, prediction, **more):
    return {"question": question, "prediction": prediction, **more}


def test_the_chart_tells_equal_wordings_apart_in_any_order(tmp_path):
    rows = [row(BARS, "3", imgname="c.png"), row(BARS.upper(), "2", imgname="x\\b.png"), row(BARS, "1", imgname="a")]
    assert matched(tmp_path, rows) == ({"q2": "3", "q1": "2", "q0": "1"}, [])


@pytest.mark.parametrize(
    ("rows", "responses", "reasons"),
    [
        ([row(BARS, "7", answer="7.0")], {"q2": "7"}, []),
        ([row(BARS, "4", id="q1")], {"q1": "4"}, []),
        ([{"id": "q3", "prediction": "Elm"}], {"q3": "Elm"}, []),
        ([row(f"Look closely.\n{TALLEST}\nUse one word.", "Elm")], {"q3": "Elm"}, []),
        ([row(BARS, "4", answer="4", index=1)], {}, [matching.SEVERAL_QUESTIONS]),
        ([row("Which is the oldest?", "Oak")], {}, [matching.NOT_THERE]),
        ([row(TALLEST, "Oak", imgname="z.png")], {}, [matching.OTHER_CHART]),
        ([row(TALLEST, "Oak", answer="Elm")], {}, [matching.OTHER_ANSWER]),
        ([row(TALLEST, "Oak", index=1), row(TALLEST, "Oak", index=9)], {}, [matching.SEVERAL_ROWS] * 2),
        ([row(TALLEST, "Oak", index=1), row(TALLEST, "Oak", index=1)], {"q3": "Oak"}, [matching.REPEAT]),
        ([row(TALLEST, "Oak", imgname="a"), row(TALLEST, "Elm", imgname="a")], {}, [matching.CONFLICT] * 2),
    ],
)
def test_a_row_is_matched_or_left_out_with_the_reason(tmp_path, rows, responses, reasons):
    assert matched(tmp_path, rows) == (responses, reasons)


def test_each_evaluators_form_gives_the_same_row(tmp_path):
    prompt = f"{TALLEST}\nA. Oak\nB. Elm\nAnswer with the option's letter from the given choices directly."
    sample = {"doc_id": 0, "target": "B", "input": prompt}
    (tmp_path / "new.jsonl").write_text(json.dumps(sample | {"filtered_resps": "A"}) + "\n")
    (tmp_path / "list.jsonl").write_text(json.dumps(sample | {"filtered_resps": ["A"]}) + "\n")
    document = {"question": TALLEST, "choices": ["Oak", "Elm"], "answer": 1}
    write_json(tmp_path / "old.json", {"args": {}, "logs": [{"doc": document, "target": "B", "resps": [["A"]]}]})
    sheet = pd.DataFrame([row(TALLEST, "A", index=1, A="Oak", B="Elm", C=None, answer="B")])
    sheet.to_excel(tmp_path / "kit.xlsx", index=False)
    sheet.to_csv(tmp_path / "plain.csv", sep=";")
    read = [one for path in tmp_path.iterdir() for one in read_log(path)]
    assert [(one.question, one.options, one.answers, one.response) for one in read] == 5 * [
        (TALLEST, ("Oak", "Elm"), ("B",), "A")
    ]


def joined(tmp_path, **logs):
    paths = {name: str(write_json(tmp_path / f"{name}.json", rows)) for name, rows in logs.items()}
    return join_logs(parse_settings({"models": [], "responses": paths}), [])


def test_without_a_dataset_each_log_keeps_all_its_rows_and_shares_those_that_are_sure(tmp_path):
    full = [row(one.claim, one.label, answer=one.label, imgname=one.group) for one in [*QUESTIONS, QUESTIONS[3]]]
    part = [row(BARS, "9", answer="7"), row(BARS, "8", answer="4")]
    questions, logs, _ = joined(tmp_path, part=part, full=full)
    assert [one.group for one in questions] == ["a", "b", "c", "a", "a", "question 6"]
    assert (len(logs["full"].responses), logs["part"].responses) == (5, {"3": "9", "6": "8"})


def test_a_log_whose_own_score_differs_from_the_rule_is_noted(tmp_path):
    *_, notes = joined(tmp_path, one=[row(BARS, "102", answer="100", exact_match=0.0, imgname="a")])
    assert ["differs from the rule `relaxed` on 1 row" in note for note in notes] == [True]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([row(BARS, "4", answer="4"), {"question": BARS}], "row 2: has no 'prediction'"),
        ([row(BARS, "4")], "row 1: the log has no 'answer' here. Name the dataset"),
        ([{"prediction": "4"}], "row 1: has neither a 'question' nor an 'id'"),
        ([], "holds no answers"),
    ],
)
def test_a_bad_log_is_refused_with_the_row_and_the_cause(tmp_path, rows, message):
    with pytest.raises(ValueError, match=message):
        joined(tmp_path, one=rows)
