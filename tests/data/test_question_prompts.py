"""What a model is shown for a question."""

import pytest

from routeprobe.config.parse import parse_settings
from routeprobe.data.prompts.building import build_prompts
from routeprobe.data.prompts.templates import load_template
from routeprobe.data.records import Claim, Dataset, Table
from routeprobe.questions.turning import letter_before_turning, turned

TABLE = Table(columns=("Tree", "Height", "Age"), rows=(("Oak", "12", "300"), ("Elm", "9", "80")))
AGE = Claim(id="a", claim="How old is {the} elm in Table 1?", label="80", group="g", table=TABLE)
AGE = AGE.model_copy(update={"images": {"basic_chart": "a.png"}, "further_images": {"basic_chart": ("b.png",)}})
CHOICE = AGE.model_copy(update={"claim": "Which?", "label": "C", "options": ("Elm", "Ash", "Oak")})
WORD = "\nAnswer the question with a single word."
LETTER = "\nAnswer with the option's letter from the given choices directly."


def shown(question, name, **config):
    settings = parse_settings({"dataset": {"source": "chartqa", "path": "charts"}} | config)
    condition = next(one for one in settings.conditions if one.name == name)
    dataset, template = Dataset(claims=[question], paired={"a"}, table_only={}), load_template(settings, condition)
    (prompt,) = build_prompts(dataset, [question], condition, template, settings.dataset, settings.answers)
    return "".join(text for _, text in prompt.parts), prompt


def test_a_question_is_shown_as_it_is_with_the_benchmarks_instruction():
    text, prompt = shown(AGE, "basic_chart")
    assert (text, prompt.system, prompt.images) == (AGE.claim + WORD, "", ("a.png", "b.png"))
    assert shown(AGE, "claim_only")[0] == text
    assert shown(AGE.model_copy(update={"hint": "In years."}), "claim_only")[0] == f"Context: In years.\n{text}"
    text, prompt = shown(AGE, "table")
    rows = "col : Tree | Height | Age\nrow 1 : Oak | 12 | 300\nrow 2 : Elm | 9 | 80"
    assert (text, prompt.images) == (f"Table Data:\n{rows}\n\n{AGE.claim}{WORD}", ())


@pytest.mark.parametrize(
    ("answer", "foil"), [("80", "300"), ("21", "9"), ("Elm", "Oak"), ("Age", "Height"), ("Yes", "No")]
)
def test_the_foil_is_a_neighbour_of_the_answer_in_every_format(answer, foil):
    table = TABLE if answer != "21" else TABLE.model_copy(update={"rows": TABLE.rows[1:]})
    question = AGE.model_copy(update={"label": answer, "table": table})
    assert {shown(question, name)[1].foil for name in ("table", "basic_chart", "claim_only")} == {foil}


def test_turning_gives_every_option_another_letter():
    text, prompt = shown(CHOICE, "basic_chart")
    assert (text, prompt.answer, prompt.foil) == (f"Which?\nA. Elm\nB. Ash\nC. Oak{LETTER}", "C", "A")
    text, prompt = shown(CHOICE, "basic_chart_turned")
    assert (text, prompt.answer, prompt.foil) == (f"Which?\nA. Oak\nB. Elm\nC. Ash{LETTER}", "A", "B")
    assert [letter_before_turning(letter, CHOICE.stated) for letter in "ABC"] == ["C", "A", "B"]
    assert turned(CHOICE.stated).question == "Which?"


def test_a_users_template_takes_the_question_and_one_for_claims_is_refused(tmp_path):
    path = tmp_path / "chart.txt"
    config = {"prompts": {"chart": str(path)}}
    path.write_text("Q: {question}\nA:\n")
    assert shown(CHOICE, "basic_chart", **config)[0] == "Q: Which?\nA. Elm\nB. Ash\nC. Oak\nA:"
    for text, message in {"Is {claim} true?": "needs {question} for {claim}", "Go.": "hold {question} once"}.items():
        path.write_text(text)
        with pytest.raises(ValueError, match=message):
            shown(AGE, "basic_chart", **config)
