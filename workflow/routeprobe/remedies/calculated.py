"""The answer that a response's arithmetic gives. Only the response and the question's own words decide it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from string import ascii_uppercase as LETTERS

from routeprobe.answers.kind import AnswerKind
from routeprobe.answers.thinking import after_thinking
from routeprobe.asking.responder import Reply
from routeprobe.questions.numbers import as_number
from routeprobe.questions.phrases import words_of
from routeprobe.questions.rules import TOLERANCE
from routeprobe.remedies.arithmetic import MAX_LENGTH, NotArithmetic, evaluate, written

_LAST_LINES = 20
_MARKUP = re.compile(r"</?[A-Za-z]+>|`|\\[\[\]()]|\\(?:left|right)|^\s*\*\*|\*\*\.?\s*$|\$(?![\d.])")
_LATEX = {r"\times": "*", r"\cdot": "*", r"\div": "/"}
_LABEL = re.compile(r".*[^\W\d]\**:\**")
_BOXED = re.compile(r"\\boxed\{(.*)\}")
_SPAN_OF_YEARS = re.compile(r"(?:19|20)(\d\d)(?:[-–/](\d\d)|[-–](?:19|20)(\d\d))")
_ASKS_YES_OR_NO = re.compile(r"\W*(?:is|are|was|were|do|does|did|has|have)\b(?!.*\b(?:what|which|how)\b)", re.I | re.S)
_ASKS_FOR_MORE = re.compile(r"\W*(?:(?:in|by|for) )?(?:what|which|how|who|when|where)\b", re.I)


def verdict_from(reply: Reply, kind: AnswerKind) -> str | None:
    """Return the response that a claim gets from the reply's last comparison, or None where it has none."""
    truths = (value for line in _lines(reply) for value in _values([line]) if isinstance(value, bool))
    return next((kind.prefix + kind.written(kind.labels[truth]) for truth in truths), None)


def answer_from(reply: Reply, question: str, options: Sequence[str]) -> str | None:
    """Return the answer from the reply's last expression that can answer the question, or None where it has none."""
    # What a model writes after `=` is its own result, which is what the remedy replaces.
    values = (value for line in _lines(reply) for value in _values(re.split(r"(?<![<>=])=(?!=)|≈", line)))
    answers = (_option(value, options) if options else _open_answer(value, question) for value in values)
    return next(filter(None, answers), None)


def _lines(reply: Reply) -> Iterator[str]:
    """From the last to the first, without markup. A line that the token limit cut may have lost digits."""
    lines = (after_thinking("", reply.text) or "").split("\n")
    lines = [line for line in lines[: -1 if reply.stop_reason == "length" else None] if line.strip()]
    for line in reversed(lines[-_LAST_LINES:]):
        # A list's dash can't be told from a minus.
        if len(line) <= 2 * MAX_LENGTH and not line.lstrip().startswith("- "):
            line = _MARKUP.sub("", _BOXED.sub(r"\1", line))
            for command, sign in _LATEX.items():
                line = line.replace(command, sign)
            yield (line[label.end() :] if (label := _LABEL.match(line)) else line).strip().removesuffix(".")


def _values(texts: Sequence[str]) -> Iterator[Fraction | bool]:
    for text in texts:
        years = _SPAN_OF_YEARS.fullmatch(text.strip())
        if not (years and years[1] < (years[2] or years[3])):
            with suppress(NotArithmetic):
                yield evaluate(text)


def _open_answer(value: Fraction | bool, question: str) -> str | None:
    if isinstance(value, bool):
        return None if _ASKS_FOR_MORE.match(question) else "Yes" if value else "No"
    return None if _ASKS_YES_OR_NO.match(question) else written(value)


def _option(value: Fraction | bool, options: Sequence[str]) -> str | None:
    """The letter of the option that says this truth, or that is nearest to this number and within the tolerance."""
    lettered = dict(zip(LETTERS, options, strict=False))
    if isinstance(value, bool):
        meant = [["yes"], ["true"]] if value else [["no"], ["false"]]
        return next((letter for letter, text in lettered.items() if words_of(text) in meant), None)
    numbers = {letter: number.value for letter, text in lettered.items() if (number := as_number(text))}
    misses = {letter: abs(number - float(value)) for letter, number in numbers.items()}
    near = [letter for letter, miss in misses.items() if miss <= TOLERANCE * abs(numbers[letter])]
    return min(near, key=misses.__getitem__, default=None)
