"""The parser, and the answers that a model's expressions give."""

import random
import re
from fractions import Fraction

import pytest

from routeprobe.answers.binary import BINARY, Binary
from routeprobe.asking.responder import Reply
from routeprobe.remedies.arithmetic import MAX_DEPTH, NotArithmetic, evaluate, written
from routeprobe.remedies.calculated import answer_from, verdict_from


def random_expression(rng, depth):
    if not depth:
        return rng.choice(["", "", "-"]) + str(rng.choice([rng.randrange(50), rng.randrange(1000) / 8]))
    one, other = (random_expression(rng, rng.randrange(depth)) for _ in range(2))
    return rng.choice(["{}", "({})", "abs({})"]).format(f"{one} {rng.choice('+-*/')} {other}")


def test_values_are_those_of_pythons_own_grammar():
    rng = random.Random(0)
    for text in (random_expression(rng, 4) for _ in range(400)):
        try:
            expected = eval(re.sub(r"[\d.]+", r"Fraction('\g<0>')", text))
        except ZeroDivisionError:
            with pytest.raises(NotArithmetic, match="zero"):
                evaluate(text)
        else:
            assert evaluate(text) == expected, text


@pytest.mark.parametrize(
    "text",
    [
        *("__import__('os').getpid()", "(1).__class__", "[1] * 9", "9**9**9", "9^9", "1e999 * 2", "7 // 2", "1 << 99"),
        *("", "12", "-12", "(12)", "1 +", "(1 + 2", "1 + 2)", "1 2 + 3", "abs 3 + 1", "1 < 2 < 3", "1,23 + 4", "٣ + 4"),
        *("1 / (2 - 2)", "9" * 19 + " + 1", "9999999999 * 9999999999", "1 / 9999999999 / 9999999999", "1+" * 300 + "1"),
        *("(" * (MAX_DEPTH + 1) + "1 + 1" + ")" * (MAX_DEPTH + 1), "-" * 300 + "1 + 1"),
    ],
)
def test_all_else_is_refused(text):
    with pytest.raises(NotArithmetic):
        evaluate(text)


def test_any_text_gives_an_answer_or_none():
    rng, pieces = random.Random(0), [*"0123456789.,+-*/()<>=%$x \n:`{}", "abs", r"\boxed{", "<think>", "2019"]
    replies = [Reply("".join(rng.choices(pieces, k=rng.randrange(9))), "end") for _ in range(3000)]
    answers = {answer_from(reply, "Tell me.", ()) for reply in [*replies, Reply("1+" * 10**6, "end")]} - {None}
    assert len(answers) > 10
    assert all(re.fullmatch(r"Yes|No|-?\d+(\.\d+)?", answer) for answer in answers)


@pytest.mark.parametrize(
    ("value", "text"),
    [(100, "100"), (0, "0"), ("-2.5", "-2.5"), ("100/3", "33.33"), ("2/3", "0.667"), ("1/7000", "0.000143")],
)
def test_numbers_are_written_as_answers(value, text):
    assert written(Fraction(value)) == text


@pytest.mark.parametrize(
    ("response", "answer"),
    [
        (" 0.1 + 0.2.", "0.3"),
        ("47% − 30%", "17"),
        ("$5,627 + $1,000", "6627"),
        ("Total = 12 + 30 = 43", "42"),
        ("Oak is 12 - 1.\n**Expression:** `(12 + 30) / 2`", "21"),
        (r"$\boxed{12 \times 3}$", "36"),
        ("```python\n12 x 3\n```", "36"),
        ("<ans> 2019-2010 </ans>", "9"),
        ("<think>1 + 1</think>2 + 2", "4"),
        *((text, None) for text in ("NONE", "42", "2019-2020", "2018/19", "<think>1 + 1", "5 > 3", "- 12 + 3")),
        ("print(1 + 1)", None),
    ],
)
def test_an_open_question_gets_the_value(response, answer):
    assert answer_from(Reply(response, "end"), "What is the total?", ()) == answer


def test_a_line_that_was_cut_is_not_worked_out():
    assert answer_from(Reply("12 + 3", "length"), "How many?", ()) is None
    assert answer_from(Reply("12 + 30\nSo the", "length"), "How many?", ()) == "42"


@pytest.mark.parametrize(
    ("response", "options", "answer"),
    [
        ("5 > 3", (), "Yes"),
        ("5 - 3 = 2 > 7", (), "No"),
        ("5 - 3", (), None),
        ("5 < 3", ("Yes", "No"), "B"),
        ("100 + 3", ("100", "104", "Oak"), "B"),
        ("100 + 30", ("100", "104"), None),
    ],
)
def test_other_questions_get_a_word_or_a_letter(response, options, answer):
    assert answer_from(Reply(response, "end"), "Is Oak taller?", options) == answer


@pytest.mark.parametrize("kind", [BINARY, Binary(supported="Yes", refuted="No", prefix="")])
@pytest.mark.parametrize(
    ("response", "label"),
    [("10 / 3 = 3.33", "Supported"), ("10 / 3 = 3.4", "Refuted"), ("2.6 = 3", "Refuted"), ("5 - 3", None)],
)
def test_a_claim_gets_the_truth_of_its_comparison(kind, response, label):
    verdict = verdict_from(Reply(response, "end"), kind)
    assert (verdict and kind.parse("", verdict)) == label
