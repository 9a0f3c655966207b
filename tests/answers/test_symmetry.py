"""Each response is read alike with either answer word in it. Otherwise the parser would favour one label."""

import pytest

from routeprobe import parse_answer

PAIRS = [("Supported", "Refuted"), ("Yes", "No"), ("True", "False")]
READ = [
    # An "if" that sets the answer no condition
    "I will see if elm is lower by reading both bars: <ans> @ </ans>",
    "The question is if 7 exceeds 9, and the answer is \\boxed{@}",
    "If we compare 7 with 9, the label is <ans>@</ans>",
    "If it held, elm would be 9, but it is 7: <ans>@</ans>",
    "Even if elm is left out, <ans>@</ans>",
    "The chart suggests otherwise: <ans>@</ans>",
    "To see if elm is lower, I read both bars, and the claim is @.",
    # A chart's own words
    "In May the line is flat, and the claim is @.",
    "The claim is @, May is the highest month.",
    "Since Partial and Maybe are the largest groups, the answer is @.",
    "@, the wait time is 4 minutes.",
    "@. Support for the plan is 40%.",
    # Any heading
    "Result: @",
    "Elm is 7.\nFinding: @, elm is lower.",
    "Elm is 7.\n\nOverall assessment: **@**",
    "Elm is 7.\n**My judgement** - @",
    '{"outcome": "@", "why": "elm is 7"}',
    "Row 1: #\nRow 2: @\nSo the claim is @.",
    "The claim is #. Wait.\nFinal ruling:\n@",
    # Any reason
    "@, only elm is under 9.",
    "@, only in 2019 was it lower.",
    "@, half of the bars are red.",
    "@, elm is not the tallest.",
    "@, elm is taller, not ash.",
    "@, neither bar reaches 9.",
    "@, all fell except elm.",
    "@, it rose when prices fell.",
    "@, elm leads, but only by 2.",
    "@, but it is close.",
    "@ - none of the others is as high.",
    "The claim is @ by the fact that elm is not 9.",
    "The claim is @. However, ash is close.",
    "- The claim is # for elm\n- Ash is 3\nThus the claim is @.",
]
UNREAD = [
    "Step 1: @\nStep 2: Oak is",
    "Were oak taller, I would answer <ans> @ </ans>",
    "Had oak been taller, the answer would be @.",
    "If elm is lower, the answer is: <ans>@</ans>",
    "Now if elm were lower I would write \\boxed{@}",
    "If so, <ans>@</ans>",
    "It would be <ans>@</ans> if elm were lower.",
    "The claim is not <ans>@</ans>",
    "First impression: @",
    "@, or maybe not.",
    "@, if you count elm.",
    "Unless elm is lower, <ans>@</ans>",
    "If elm is lower, <ans>#</ans>; otherwise <ans>@</ans>",
    "If elm is lower, then the claim is @.",
    "Suppose elm is 9, so the claim is @.",
    "I must see whether elm is 9 and the claim is @.",
    "The claim may be @.",
    "It might be that elm is 9 and the claim is @.",
    "Example: @",
    "Wrong reply: @",
    "Row 1: #\nRow 2: @",
    "@, but only for elm.",
    "@, only in part.",
    "@, partly.",
    "@, if elm counts.",
    "@, except for elm.",
    "@, but I may be wrong.",
    "@; however, only in 2019.",
    "The claim is @ for elm. However, ash differs.",
    "@?",
]


def read_both_ways(response, words):
    filled = (response.replace("@", said).replace("#", other) for said, other in (words, words[::-1]))
    return [parse_answer(text, *words) for text in filled]


@pytest.mark.parametrize("response", READ)
def test_a_clear_answer_is_read_whichever_it_is(response):
    for words in PAIRS:
        assert read_both_ways(response, words) == ["Supported", "Refuted"], words


@pytest.mark.parametrize("response", UNREAD)
def test_a_qualified_answer_is_unparsed_whichever_it_is(response):
    for words in PAIRS:
        assert read_both_ways(response, words) == [None, None], words


def test_any_two_responses_in_a_row_are_read_alike_with_the_words_exchanged():
    exchanged = {"Supported": "Refuted", "Refuted": "Supported", None: None}
    for first, second in zip(READ + UNREAD, UNREAD + READ, strict=True):
        for words in PAIRS[:2]:
            one, other = read_both_ways(f"{first}\n{second}", words)
            assert other == exchanged[one], (first, second, words)
