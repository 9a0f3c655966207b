"""The causes, for a scripted model whose every reply is known."""

import pytest

from routeprobe.asking.responder import Failure, Reply
from routeprobe.config.conditions import BASIC_CHART
from routeprobe.config.parse import parse_settings
from routeprobe.core.errors import InputError
from routeprobe.data.prompts.trial_templates import load_trial_templates
from routeprobe.data.records import NO_TABLE, Claim, Dataset, Table
from routeprobe.data.sets.cutting import cut_sets
from routeprobe.data.sources.synthetic import generate_claims
from routeprobe.questions.programs import NeededCell
from routeprobe.trials.answers import scored
from routeprobe.trials.procedure import Procedure, sample_of
from routeprobe.trials.programs import program_of
from routeprobe.trials.readings import gives_answer, reading_in
from routeprobe.trials.requests import Requests

TREES = Table(columns=("Tree", "Height"), rows=(("Oak", "104"), ("Elm", "100"), ("Ash", "30")))
SHOWN = {"group": "g", "table": TREES, "images": {"basic_chart": "chart.png"}}
GAP = Claim(id="gap", claim="What is the difference between Oak and Elm?", label="4", **SHOWN)
TALLER = Claim(id="taller", claim="Oak is taller than Elm.", label="Supported", **SHOWN)
QUESTIONS, CLAIMS = {"dataset": {"source": "chartqa", "path": "unused"}}, {"dataset": {"source": "synthetic"}}


def explain(claim, response, config=QUESTIONS, stop_reason="end", known=None, **script):
    """The explained answer, and each request's system message and text. `script` replies by the kind of request."""
    settings, asked = parse_settings(config), []
    script = {"Oak": "104", "Elm": "100", "table": claim.label, "readings": "7", "alone": "9", "large": "9"} | script

    def look_up(request):
        prompt = request.prompt
        asked.append((prompt.system, "".join(text for _, text in prompt.parts)))
        if table := prompt.text_of("table"):
            kind = "table" if "Oak | 104\nrow 2 : Elm | 100" in table else "readings"
        elif prompt.text_of("claim") == claim.claim:
            kind = "large" if prompt.image else "alone"
        else:
            kind = next((name for name in ("Oak", "Elm") if name in prompt.text_of("claim")), "written")
        return script[kind] if isinstance(script[kind], tuple) else Reply(script[kind], "end")

    requests = Requests(settings, load_trial_templates(settings), Dataset(claims=[], paired=set(), table_only={}))
    known = {name: {claim.id: scored(settings.answers, claim, text)} for name, text in (known or {}).items()}
    answer = scored(settings.answers, claim, response, stop_reason)
    return Procedure(settings, requests, known, look_up).explain(claim, BASIC_CHART, answer), asked


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ({}, "not combined"),
        ({"table": "8"}, "reasoning"),
        ({"Oak": "107"}, "misread"),  # Within 5% of the value, but the difference is then 7.
        ({"Oak": "107", "table": "8"}, "misread and reasoning"),
        ({"Oak": "114", "Elm": "110"}, "not combined"),  # The answer still follows.
        ({"Oak": "The value of Oak is 104."}, "not combined"),
        ({"Oak": "Blue"}, "misread"),
        ({"Oak": "Yes", "Elm": "Yes"}, "unexplained"),
        ({"Oak": Reply("107", "length")}, "misread"),
        ({"Oak": Reply("10", "length")}, "unexplained"),
        ({"Oak": Reply("104 7 30 2", "length")}, "not combined"),
        ({"Oak": Reply("It is 104. Elm has 1", "length")}, "not combined"),
        ({"Oak": Reply("The value of Oak is 10", "length")}, "unexplained"),
    ],
)
def test_the_reading_and_the_table_decide_the_cause(script, cause):
    assert explain(GAP, "7", **script)[0].cause == cause


@pytest.mark.parametrize(
    ("column", "from_table", "cause"),
    [("Height", "8", "unexplained"), ("Height", "4", "not combined"), ("Blue", "8", "reasoning")],
)
def test_a_table_that_lacks_the_questions_colour_shows_no_fault_in_reasoning(column, from_table, cause):
    table = TREES.model_copy(update={"columns": ("Tree", column)})
    asked = GAP.model_copy(update={"claim": "What is the difference between Oak and Elm in blue?", "table": table})
    found, _ = explain(asked, "7", table=from_table)
    assert (found.cause, "colour" in found.missing) == (cause, cause == "unexplained")


def test_a_misreading_is_blamed_on_its_cell_and_put_into_the_table():
    found, _ = explain(GAP, "7", Oak="107")
    assert [(cell.value, cell.reading, cell.is_right) for cell in found.cells] == [
        ("104", "107", False),
        ("100", "100", True),
    ]
    assert "Oak | 107\nrow 2 : Elm | 100\nrow 3 : Ash | 30" in found.trials["from_readings"].exchanges[0].prompt
    assert found.repeats_answer is True


@pytest.mark.parametrize("failed", ["Oak", "table"])
@pytest.mark.parametrize("reply", [Failure("the server timed out"), Reply("<think>Let me see", "length")])
def test_a_request_without_an_answer_is_never_a_wrong_trial(failed, reply):
    found, _ = explain(GAP, "7", **{failed: reply})
    assert found.cause == "unexplained"
    assert ("timed out" if isinstance(reply, Failure) else "token limit") in found.missing
    assert found.trials["read" if failed == "Oak" else "from_table"].outcome == "not made"


def test_answers_that_the_study_has_are_not_asked_again():
    found, asked = explain(GAP, "7", known={"table": "It is four.", "claim_only": "4"})
    assert [found.trials[name].outcome for name in ("from_table", "from_readings", "without_evidence")] == ["right"] * 3
    assert len(asked) == 3  # Two cells, and the larger image.


@pytest.mark.parametrize(
    ("script", "cause", "missing"),
    [
        ({"written": "Oak 104, Elm 100", "readings": "4"}, "not combined", ""),
        ({"written": "Oak 107, Elm 100"}, "unexplained", "own transcription was wrong too"),
        ({"written": "4", "readings": "4"}, "unexplained", "holds no values"),
    ],
)
def test_a_transcription_stands_in_for_a_missing_table(script, cause, missing):
    found, _ = explain(GAP.model_copy(update={"table": NO_TABLE}), "7", **script)
    assert found.cause == cause
    assert missing in found.missing


def test_enlarging_can_be_left_out():
    found, asked = explain(
        GAP, "7", QUESTIONS | {"errors": {"enlarge": False}}, known={"table": "4", "claim_only": "4"}
    )
    assert (found.cause, found.trials["enlarged"].outcome, len(asked)) == ("not combined", "not made", 2)


def test_cells_that_share_their_labels_are_not_asked_for():
    table = Table(columns=TREES.columns, rows=(("Oak", "104"), ("Oak", "100")))
    found, _ = explain(GAP.model_copy(update={"claim": "What is the sum?", "label": "204", "table": table}), "7")
    assert (found.cause, found.missing) == ("unexplained", "a cell that it needs shares its labels with another")


def write(folder, **texts):
    for name, text in texts.items():
        (folder / name).write_text(text)
    return {name: str(folder / name) for name in texts}


def test_the_users_templates_are_used_even_where_the_table_is_no_format(tmp_path):
    prompts = write(tmp_path, chart="see {question}", table="{table} so {question}", claim_only="guess {question}")
    prompts |= write(tmp_path, read="value {cell} ?", system="be brief")
    _, asked = explain(GAP, "7", QUESTIONS | {"prompts": prompts, "formats": ["basic_chart"]})
    table = "Table Data:\ncol : Tree | Height\nrow 1 : Oak | 104\nrow 2 : Elm | 100\nrow 3 : Ash | 30"
    wanted = {"see value Oak ?", "see value Elm ?", f"{table} so {GAP.claim}", f"guess {GAP.claim}", f"see {GAP.claim}"}
    assert set(asked) == {("be brief", text) for text in wanted}


def test_a_read_prompt_needs_its_placeholder(tmp_path):
    with pytest.raises(InputError, match=r"prompts\.read: .* one question with \{cell\}"):
        explain(GAP, "7", QUESTIONS | {"prompts": write(tmp_path, read="How high is {question}?")})


@pytest.mark.parametrize(
    ("texts", "read"),
    [
        ({}, "What is the value of Oak?\nAnswer the question with a single word."),
        (
            {"chart": "{claim} Supported or Refuted?", "read": "{cell}?"},
            "Oak?\nAnswer the question with a single word.",
        ),
        ({"chart": "see {claim}", "read": "{cell}?"}, "see Oak?"),
    ],
)
def test_a_claims_cells_are_asked_for_freely(tmp_path, texts, read):
    found, asked = explain(TALLER, "Refuted", CLAIMS | {"prompts": write(tmp_path, **texts)}, Oak="99")
    assert asked[0] == ("", read)
    assert found.cause == "misread"


@pytest.mark.parametrize(
    ("response", "stop_reason", "in_substance", "missing"),
    [
        ("True.", "end", True, ""),
        ("No idea", "end", False, "no answer"),
        ("First, the", "length", False, "token limit"),
    ],
)
def test_an_unparsed_verdict_is_form_only_where_it_means_the_label(response, stop_reason, in_substance, missing):
    answer = scored(parse_settings(CLAIMS).answers, TALLER, response, stop_reason)
    assert (answer.is_right, answer.is_right_in_substance) == (False, in_substance)
    if missing:
        found, asked = explain(TALLER, response, CLAIMS, stop_reason)
        assert (found.cause, asked) == ("unexplained", [])
        assert missing in found.missing


def test_every_generated_claim_has_cells_whose_values_in_the_twin_give_the_other_verdict():
    claims, kind = generate_claims(160, seed=3), parse_settings(CLAIMS).answers
    claims += cut_sets([one.table for one in claims], 6, (2, 2), 0).claims + cut_sets([], 6, (4, 1), 0).claims
    for start in range(0, len(claims), 4):
        four = claims[start : start + 4]
        for claim in four:
            twin, program = next(one.table for one in four if one.table != claim.table), program_of(claim, kind)
            assert program, claim.claim
            assert "gap" not in program.formula
            assert not gives_answer(program, [twin.rows[row][column] for row, column in program.places]), claim.claim


@pytest.mark.parametrize(
    ("words", "label", "skill"),
    [
        ("Oak is taller than Elm.", "Supported", "compare"),
        ("Ash is above 50.", "Refuted", "read"),
        ("Oak minus Elm is 4.", "Supported", "difference"),
        ("The number of values above 50 is 3.", "Refuted", "count"),
        ("Elm is the tallest.", "Refuted", "extreme"),
        ("In our second trial, Elm does not outperform Oak.", "Supported", "compare"),
        ("Oak significantly outperforms Elm.", "Supported", None),
        ("Oak is taller than Elm.", "Refuted", None),
        ("Oak is not taller than Ash.", "Supported", None),
        ("Watering improves the height.", "Refuted", None),
        (
            "As we had hoped at the outset, Oak is taller than Elm, which shows that it likes the soil.",
            "Supported",
            None,
        ),
    ],
)
def test_only_a_plain_claim_has_a_program(words, label, skill):
    program = program_of(TALLER.model_copy(update={"claim": words, "label": label}), parse_settings(CLAIMS).answers)
    assert (program and program.skill) == skill


@pytest.mark.parametrize(
    ("said", "value", "reading"),
    [
        ("47%", "47", "47"),
        ("0.47", "47%", "47%"),
        ("60", "0.6", "0.6"),
        ("52", "47%", "52%"),
        ("1.4 million", "1400000", "1400000"),
        ("5,627.", "5627", "5627"),
        ("In 2019 it was seven.", "7", "7"),
        ("not 47", "47", "no single number"),
        ("47 or 48", "47", "47 or 48"),
    ],
)
def test_a_reading_is_put_in_the_tables_unit(said, value, reading):
    assert reading_in(said, NeededCell("2019", "Share", value), "What is the value of 2019?") == reading


def test_neighbouring_years_are_different_answers():
    table = Table(columns=("Year", "Sales"), rows=(("2018", "50"), ("2019", "51")))
    question = Claim(id="q", claim="Which year has the highest sales?", label="2019", group="g", table=table)
    program = program_of(question, parse_settings(QUESTIONS).answers)
    assert gives_answer(program, ["40", "60"])
    assert not gives_answer(program, ["52", "51"])


def test_the_sample_is_of_right_answers_and_outlasts_a_reordering():
    settings = parse_settings(QUESTIONS)
    answers = {str(n): scored(settings.answers, GAP, "4" if n % 5 else "7") for n in range(500)}
    sample = sample_of(answers, settings)
    assert len(sample) == 40
    assert all(int(id) % 5 for id in sample)
    assert sample == sample_of(dict(reversed(answers.items())), settings)
