import pytest

from routeprobe import parse_answer
from routeprobe.answers.binary import BINARY, Binary

S, R = "Supported", "Refuted"


@pytest.mark.parametrize(
    ("response", "label"),
    [
        ("<ans> Supported </ans>", S),
        ("<ANS>**refuted**.</ANS>", R),
        ("<ans>_Supported_", S),
        ("<ans>\n[REFUTED]\n</ans>", R),
        ("<ans> Supported </ans> On reflection: <ans> Refuted </ans>", R),
        ("<ans> Refuted </ans> as in <ans> YOUR ANSWER </ans>", R),
        ("The claim is supported at first sight. <ans>Refuted</ans>", R),
        ("<ans> Not supported </ans>", R),
        ("<ans> unsupported </ans>", R),
        ("<ans>The claim is supported.</ans>", S),
        ("<ans>YOUR ANSWER: Supported</ans>", S),
        ("<ans>Label - Refuted</ans>", R),
        ("<ans> Supported <ans>", S),
        ("<ans> YOUR ANSWER </ans>", None),
        ("<ans> YOUR ANSWER </ans> Refuted", R),
        ("<ans> Supported or Refuted </ans>", None),
        ("<ans> Supported/Refuted </ans>", None),
        ("<ans> Not refuted </ans>", None),
        ("<ans> Partially supported </ans>", None),
        (" Refuted.", R),
        ("Supported, because A is larger.", S),
        ("So the claim is not supported by the table.", R),
        ("The claim isn't supported.", R),
        ("The claim cannot be supported.", R),
        ("**Final answer:** Supported", S),
        ("The label for this claim is 'Refuted'.", R),
        ("Therefore, the claim is **supported**.", S),
        ("The data does not support the claim.", R),
        ("The chart refutes the claim.", R),
        ("The label can be Supported or Refuted.", None),
        ("We must see whether the claim is supported by the chart. First,", None),
        ("Is it so that the claim is supported?", None),
        ("The claim is supported. The claim is refuted.", None),
        ("The claim is neither supported nor refuted.", None),
        ("I don't think the claim is supported.", None),
        ("There is no evidence to support the claim.", None),
        ("Supported languages include Thai.", None),
        ("", None),
        (" 1.", None),
    ],
)
def test_parse_answer(response, label):
    assert parse_answer(response) == label


@pytest.mark.parametrize(
    "response",
    [
        "Not one of the many bars in this rather crowded chart can be said to support the claim.",
        "The table fails to support the claim.",
        "The evidence is insufficient to support the claim.",
        "The chart lacks the detail needed to support the claim.",
        "We would need last year's figures to support the claim.",
        "Nothing in the table, or in its caption, supports the claim.",
        "None of the values in the last three columns of the table supports the claim.",
        "The data hardly supports the claim.",
        "The claim is barely supported.",
        "The claim is far from supported.",
        "The claim is anything but supported.",
        "The claim is supported by none of the rows.",
        "The claim is supported only for 2020.",
        "The claim is supported for oak, but not for elm.",
        "It would be a mistake to say that the claim is supported.",
        "It is wrong to say: the claim is supported.",
        "I doubt the claim is supported.",
        "The author believes the claim is supported.",
        "The opposite claim is supported.",
        "The table supports the claim's opposite.",
        "The table contradicts rather than supports the claim.",
        "At first glance, the claim is supported.",
        "For the claim to hold, we need data that supports the claim.",
        "Although the chart supports the claim for oak, elm is lower.",
        "The chart supports the claim for oak. However, elm is lower.",
        "The claim is supported. Wait, 12 is under 19.",
        "The data supports the claim about oak. Overall the claim is false.",
        "The claim is not\nsupported.",
        "Supported: No",
        '{"supported": false}',
        "Support: 47",
        "The claim is supported in 2 of 5 years.",
        "The claim is supported when oak is taller. Here it is shorter.",
        "There is nothing here, as far as I see, which supports the claim.",
        "Criteria:\n- Supported: the table agrees with the claim.\nOak is 3 and",
        "'The claim is supported' is false.",
        "<ans>Supported</ans> Wait, I misread it. The claim is refuted.",
        "The claim is supported. <ans> No </ans>",
        "<ans>Supported</ans> Hmm. <ans>Not enough information</ans>",
        "<ans>Refuted</ans>, not <ans>Supported</ans>",
        "If oak is taller, I answer <ans>Supported</ans>. Oak is",
        "<ans>\\boxed{\\text{Not supported}}</ans>",
    ],
)
def test_a_denial_or_a_draft_is_never_read_as_support(response):
    assert parse_answer(response) in (R, None)


@pytest.mark.parametrize(
    "response",
    [
        "There is no figure in any of the rows or columns to refute the claim.",
        "The table fails to refute the claim.",
        "Nothing that I can see in the whole of this chart refutes the claim.",
        "It is hard to argue that the claim is not supported.",
        "The claim is not unsupported.",
        "The claim is not only supported, it is understated.",
        "The claim is refuted by nothing here.",
        "One might think the claim is refuted.",
        "The claim is refuted. Actually, the claim is true.",
        "The table does not support or refute the claim.",
        "Refuted: false",
        "Reply with <ans>Supported</ans> or <ans>Refuted</ans>.",
    ],
)
def test_a_denied_refutation_is_never_read_as_one(response):
    assert parse_answer(response) in (S, None)


@pytest.mark.parametrize(
    ("response", "label"),
    [
        ("Oak is not taller than elm, so the claim is refuted.", R),
        ("Since no bar is higher, the claim is supported.", S),
        ("The claim is supported because no other bar is higher.", S),
        ("There is no evidence to support the claim. Therefore, the claim is refuted.", R),
        ("The claim is refuted. There is no evidence to support the claim.", R),
        ("The claim is refuted. If oak were 9, the claim would be supported.", R),
        ("Based on the table, the claim that oak is not the tallest is supported.", S),
        ('The claim "Oak may reach 9.5 m. Elm does not." is refuted by the chart.', R),
        ("Thus we conclude that the claim is supported by the data.", S),
        ("The data in the table clearly supports the claim.", S),
        ("Oak is 7 and elm is 5, which supports the claim.", S),
        ("The claim is supported. Wait, no.\n\n**Final Answer:**\nRefuted", R),
        ("The claim is supported. Wait, no. Final answer: Refuted", R),
        ("### Conclusion\n**Supported**", S),
        ('{"label": "Refuted"}', R),
        ("<ans>Refuted</ans> Row 1 supports the claim, but row 2 does not.", R),
        ("The claim is supported. <ans> True </ans>", S),
        ("<ans>Supported</ans> <ans> Supp", S),
        ("If we compare the rows, oak is taller, so the answer is <ans>Supported</ans>", S),
        ("Supported\n\nOak is 5. However, elm is close.", S),
        ("<ans>Refute</ans>", R),
        ("<ans>not-supported</ans>", R),
        ("<Supported>", S),
        ("$\\boxed{Refuted}$", R),
        ("\\[ \\boxed{\\textbf{\\text{Supported}}} \\]", S),
        ("<ans> \\boxed{\\mathrm{Refuted}} </ans>", R),
        ("\\boxed{<ans>Supported</ans>}", S),
        ("\\boxed{\\text{Not\\ supported}}", R),
        ("The gap is \\boxed{12}. The claim is refuted.", R),
        ("So it is <|begin_of_box|>Refuted<|end_of_box|>.", R),
        ("<ans><|begin_of_box|>Supported<|end_of_box|></ans>", S),
        ("<answer>Oak is lower. <|begin_of_box|>Refuted<|end_of_box|></answer>", R),
        ("<think>Say <ans>Supported</ans>? Hmm.</think> Refuted.", R),
        ("The claim is supported, I guess.\n</think>\n\nThe claim is refuted.", R),
        ("<think>a</think> Supported <think>b</think> Refuted", R),
        ("[THINK]Refuted.[/THINK]Supported.", S),
        ("◁think▷Refuted.◁/think▷Supported.", S),
        ("<think>\n\n</think>\n\n<ans>Supported</ans>", S),
        ("<think>So the claim is supported. <ans>Supported</ans> Let me", None),
        ("<think><ans>Supported</ans></think>", None),
    ],
)
def test_reasoning_and_boxes(response, label):
    assert parse_answer(response) == label


@pytest.mark.parametrize(
    ("words", "response", "label"),
    [
        ("Yes/No", "Yes.", S),
        ("Yes/No", "No, Oak is shorter.", R),
        ("Yes/No", "<ans> yes </ans>", S),
        ("Yes/No", "**Yes**, there is no taller tree.", S),
        ("Yes/No", "Yes, no tree is taller.", S),
        ("Yes/No", "No, the claim is not supported.", R),
        ("Yes/No", "No. However, elm is close.", R),
        ("Yes/No", "Oak is 4 and elm is 6. The answer is no.", R),
        ("Yes/No", "Oak is 6 and elm is 4.\nYes", S),
        ("Yes/No", "There is no taller tree.", None),
        ("Yes/No", "No tree is taller.", None),
        ("Yes/No", "No-one knows.", None),
        ("Yes/No", "No. 5 is the tallest tree", None),
        ("Yes/No", "The answer is no longer clear.", None),
        ("Yes/No", "Of those asked, 40% said yes.", None),
        ("Yes/No", "Is oak 4? Yes. Is elm 3? No.", None),
        ("Yes/No", "I add 4 and 6. Yes, that is 10. Next", None),
        ("Yes/No", "No, wait, oak is taller.", None),
        ("Yes/No", "Yes, the claim is false.", None),
        ("Yes/No", "Yes and no.", None),
        ("Yes/No", "No, not at all.", R),
        ("Yes/No", "Yes, not at all.", None),
        ("Yes/No", "No. It is not.", R),
        ("Yes/No", "Yes. It is.", S),
        ("Yes/No", "<ans>Supported</ans>", None),
        ("True/False", "The claim is false.", R),
        ("True/False", "The statement is not true.", R),
        ("True/False", "False. Oak is lower.", R),
        ("True/False", "It is true that oak is 4.", None),
        ("True/False", "True positives are higher.", None),
        ("Correct/Incorrect", "Incorrect", R),
        ("Correct/Incorrect", "The correct answer is: Incorrect.", R),
        ("Correct/Incorrect", "The claim is correct.", S),
        ("Entailed/Not entailed", "<ans>not_entailed</ans>", R),
        ("Entailed/Not entailed", "The claim isn't entailed.", R),
        ("Entailed/Not entailed", "Entailed.", S),
        ("Not refuted/Refuted", "The claim is not refuted.", S),
        ("Refuted/Supported", "<ans>Refuted</ans>", S),
        ("Bestätigt/Nicht bestätigt", "Antwort: NICHT BESTÄTIGT", R),
        ("Да/Нет", "Нет, дуб ниже.", R),
        ("支持/不支持", "答案：不支持。", R),
        ("支持/不支持", "<ans>支持</ans>", S),
        ("हाँ/नहीं", "<ans>नहीं</ans>", R),
        ("1/0", "<ans>0</ans>", R),
        ("1/0", "1. Oak is 0.5 and elm is 1.5.", None),
        ("A/B", "Answer: B", R),
        ("A/B", "A tree is taller.", None),
        ("✓/✗", "✗", R),
    ],
)
def test_the_users_own_words(words, response, label):
    assert parse_answer(response, *words.split("/")) == label


@pytest.mark.parametrize("words", [("Yes", "yes"), ("", "No")])
def test_words_that_cant_be_told_apart_are_refused(words):
    with pytest.raises(ValueError, match="two different words"):
        parse_answer("Yes", *words)


@pytest.mark.parametrize(
    ("prompt", "response", "label"),
    [
        ("assistant\n<think>\n", "So far the claim is fine. <ans>Supported</ans> Next I", None),
        ("assistant\n<think>\n", "<ans>Supported</ans></think><ans>Refuted</ans>", R),
        ("assistant\n<think>\n\n</think>\n\n", "<ans>Supported</ans>", S),
        ("Reason inside <think> tags.\nassistant\n", "<ans>Supported</ans>", S),
    ],
)
def test_the_prompt_shows_whether_the_template_opened_a_block(prompt, response, label):
    assert BINARY.parse(prompt, response) == label


@pytest.mark.parametrize(
    ("prefix", "response", "label"),
    [
        ("Urteil: ", "Eiche ist 4.\n**Urteil**: Nein", R),
        ("Answer: ", "Answer: Ja\nOops.\nAnswer: Nein, 4 < 6.", R),
        ("=> ", "4 < 6 => ja", S),
        ("Answer: ", "Answer: Ja oder Nein", None),
        ("", "Ja.", S),
    ],
)
def test_the_answer_may_follow_the_users_prefix(prefix, response, label):
    assert Binary(supported="Ja", refuted="Nein", prefix=prefix).parse("", response) == label
