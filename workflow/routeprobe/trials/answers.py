"""A response as the trials score it, to a claim or to a question."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from routeprobe.answers.kind import UNPARSED, AnswerKind, AnswerSettings
from routeprobe.answers.stated import StatedAnswer
from routeprobe.answers.thinking import after_thinking
from routeprobe.data.records import Claim
from routeprobe.questions.phrases import answering_part
from routeprobe.questions.rules import is_right
from routeprobe.questions.types import chosen_letter, is_right_in_substance
from routeprobe.store.activations import ClaimsView
from routeprobe.store.responses import follow_up_answers

_OPENING_WORD = re.compile(r"\W*([^\W\d]+)\s*(?:[.,:;!\n<]|\Z)")


class Answer(NamedTuple):
    """A response with its scores."""

    response: str
    given: str | None
    """What it answers: a claim's label, or the words that answer a question. None where it gives no answer."""
    is_right: bool
    """As the study scores it."""
    is_right_in_substance: bool
    is_cut: bool
    """Whether it ended at the token limit."""


def scored(kind: AnswerSettings, claim: Claim, response: str, stop_reason: str = "end", prompt: str = "") -> Answer:
    """The response to a claim or a question, scored. `prompt` is the chat text, which may open a think block."""
    said, is_cut = after_thinking(prompt, response) or "", stop_reason == "length"
    if isinstance(kind, AnswerKind):
        parsed = kind.parse(prompt, response)
        label = _label_meant(kind, said) if parsed is None else kind.names[kind.score(parsed, kind.code(claim.label))]
        return Answer(response, label, parsed is not None and label == claim.label, label == claim.label, is_cut)
    assert isinstance(kind, StatedAnswer)
    by_rule, in_substance = is_right(kind.rule, said, claim.stated), is_right_in_substance(said, claim.stated)
    letter = chosen_letter(said, claim.stated) if claim.options else None
    return Answer(response, letter or answering_part(said) or None, by_rule, in_substance, is_cut)


def answers_in(file: ClaimsView, claims: Mapping[str, Claim], kind: AnswerSettings) -> dict[str, Answer]:
    """The answers in a model's file, by id. Where a claim was followed up, that answer is the one in substance."""
    rows = zip(*(file.read(name).tolist() for name in ("claim_id", "response", "stop_reason", "prompt")), strict=True)
    answers = {id: scored(kind, claims[id], *said) for id, *said in rows}
    if isinstance(kind, AnswerKind):
        for id, code in zip(answers, follow_up_answers(file, kind).tolist(), strict=True):
            if code != UNPARSED and answers[id].given is None:
                label = kind.labels[code]
                answers[id] = answers[id]._replace(given=label, is_right_in_substance=label == claims[id].label)
    return answers


def are_alike(claim: Claim, one: Answer, other: Answer) -> bool:
    """Whether two responses give the same answer in substance."""
    if one.is_right_in_substance or other.is_right_in_substance:
        return one.is_right_in_substance == other.is_right_in_substance
    if one.given is None or other.given is None:
        return False
    stated = claim.stated._replace(options=(), also_right=())
    pairs = ((one.given, other.given), (other.given, one.given))
    return any(is_right_in_substance(said, stated._replace(answer=answer.rstrip("."))) for said, answer in pairs)


def _label_meant(kind: AnswerKind, said: str) -> str | None:
    """The label that a response opens with in other words than were asked for, such as `True.` for Supported."""
    opening = _OPENING_WORD.match(answering_part(said))
    return kind.label_spelled(opening[1]) if opening else None
