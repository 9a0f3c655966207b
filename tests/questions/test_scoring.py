"""The two scores of a response: the benchmark's rule, and what a careful reader would say."""

import json
from pathlib import Path

import pytest

from routeprobe.questions.rules import edit_distance, is_right
from routeprobe.questions.stated import Stated
from routeprobe.questions.types import answer_type, chosen_letter, foil, is_right_in_substance

LOG = Path(__file__).parents[3] / "shared/data/chartqa/logs/qwen2.5-vl-7b.json"
VALUE, WHICH, WHEN = "What is the value of oak in 2019?", "Which tree is the tallest?", "In which year did oak peak?"
EITHER = "Which is taller, oak or elm?"


@pytest.mark.parametrize(
    ("rule", "response", "answer", "expected"),
    [
        ("relaxed", " 104.9", "100", True),
        ("relaxed", "105.1", "100", False),
        ("relaxed", "12%", "0.12", True),
        ("relaxed", "12%", "12", False),
        ("relaxed", "0.0", "0", False),
        ("relaxed", "2016", "2019", True),
        ("relaxed", "yes", "Yes", True),
        ("relaxed", "Yes.", "Yes", False),
        ("exact", "12.0", "12", False),
        ("anls", "Silver  birch", "silver beech", True),
        ("anls", "oak", "elm", False),
    ],
)
def test_the_benchmarks_rules_keep_their_quirks(rule, response, answer, expected):
    assert is_right(rule, response, Stated(VALUE, answer)) == expected


def test_edit_distance():
    assert [edit_distance(*pair) for pair in [("kitten", "sitting"), ("", "oak"), ("flaw", "lawn")]] == [3, 3, 2]


ACCEPTED = [
    (VALUE, "47", ["47%", "47 percent", "It is 47.", "forty-seven", "Oak had 47 in 2019.", "**47**", "$47", "0.47"]),
    (VALUE, "5627", ["5,627", "5 627", "5,600 tonnes", "5.6k", "6,000 - 373 = 5,627", "Answer: 5627\nI read it."]),
    (VALUE, "7", ["It is seven.", "7 trees", "<ans> 7 </ans>", "The difference between 12 and 5 is 7."]),
    (VALUE, "0", ["0.0", "zero", "0%"]),
    (VALUE, "-1.6", ["−1.6", "minus 1.6"]),
    (VALUE, "1.4", ["1.4 billion"]),
    ("What share chose oak?", "0.6", ["60", "60%", ".6"]),
    ("What is the ratio of oak to elm?", "0.25", ["1:4", "1/4", "25%"]),
    ("How many trees were felled?", "2000", ["2,000", "1990"]),
    (WHEN, "2019", ["2019.", "It peaked in 2019.", "2019*"]),
    (WHICH, "Silver birch*", ["silver birch", "The tallest tree is Silver Birch.", "Silver birch is the tallest."]),
    (WHICH, "Oak (Europe)", ["Oak"]),
    (EITHER, "oak", ["Oak.", "Oak is taller than elm."]),
    ("Does it rise or fall?", "increasing", ["increase"]),
    ("What color is oak's bar?", "gray", ["Grey"]),
    ("Is oak taller?", "Yes", ["yes.", "Yes, it is not short.", "True"]),
    ("Which two trees tie?", "[Oak, Elm]", ["[Elm, Oak]", "Elm and oak.", "['Oak', 'Elm']", "oak, elm"]),
    ("Which two years tie?", "[2003,2009]", ["2009 and 2003"]),
]
REFUSED = [
    (VALUE, "47", ["", "52", "4.7", "-47", "It is not 47.", "47 or 60", "[47, 60]", "It is 30, 47 or 60."]),
    (VALUE, "0", ["0.04"]),
    (VALUE, "1", ["100"]),
    (VALUE, "2 million", ["2 billion"]),
    ("What is the price in dollars?", "0.6", ["60"]),
    (WHEN, "2019", ["2018", "2019 and 2020", "2019/20", "not 2019"]),
    (WHICH, "Oak", ["Elm", "Oak and elm", "Not oak", "Red oak", "Oak or elm"]),
    (EITHER, "oak", ["Elm is taller than oak.", "oak or elm"]),
    ("Which country leads?", "Austria", ["Australia"]),
    ("Which country leads?", "Iceland", ["Ireland"]),
    ("Which view leads?", "Favorable", ["Unfavorable"]),
    ("Which group leads?", "20 to 29 years", ["30 to 39 years"]),
    ("Is oak taller?", "Yes", ["No", "Yes or no", "Yesterday"]),
    ("Which two trees tie?", "[Oak, Elm]", ["Oak", "[Oak, Ash]", "Oak, Elm, Ash"]),
    ("Which two years tie?", "[1965, 1970]", ["[1967, 1970]"]),
]


@pytest.mark.parametrize(("question", "answer", "responses"), ACCEPTED)
def test_a_right_answer_in_another_form_is_right_in_substance(question, answer, responses):
    assert [one for one in responses if not is_right_in_substance(one, Stated(question, answer))] == []


@pytest.mark.parametrize(("question", "answer", "responses"), REFUSED)
def test_a_wrong_or_hedged_answer_is_not(question, answer, responses):
    assert [one for one in responses if is_right_in_substance(one, Stated(question, answer))] == []


@pytest.mark.parametrize(
    ("response", "letter"),
    [
        *((text, "B") for text in ["B", "b.", "(B)", "B. Elm", "Elm", "The answer is B.", "Option B", "It is elm."]),
        *((text, None) for text in ["", "A or B", "E", "A tree", "Oak and elm"]),
    ],
)
def test_a_choice_is_read_by_its_letter_or_its_text(response, letter):
    assert chosen_letter(response, Stated(WHICH, "B", ("Oak", "Elm", "Ash"))) == letter


@pytest.mark.parametrize(("question", "answer", "_"), ACCEPTED)
@pytest.mark.parametrize("cells", [(), ("Oak", "47", "2019", "Ash", "2018", "12%")])
def test_a_foil_is_a_wrong_answer_of_the_same_type(question, answer, _, cells):
    stated = Stated(question, answer)
    wrong = foil(stated, cells)
    assert not is_right_in_substance(wrong, stated)
    assert answer_type(stated._replace(answer=wrong)) is answer_type(stated)


@pytest.mark.skipif(not LOG.exists(), reason="ChartQA's logs are not in ../shared/data/chartqa")
def test_a_real_log_has_its_published_score():
    rows = [(row["prediction"], Stated(row["query"], row["answer"])) for row in json.loads(LOG.read_text())]
    scores = [(is_right("relaxed", *row), is_right_in_substance(*row), answer_type(row[1]).name) for row in rows]
    assert sum(by_rule for by_rule, _, _ in scores) == 2196  # 87.84% of 2,500
    assert 30 <= sum(in_substance and not by_rule for by_rule, in_substance, _ in scores) <= 36
    assert 31 <= scores.count((True, False, "year")) <= 35
