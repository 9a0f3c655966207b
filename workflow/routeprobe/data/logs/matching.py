"""Match a log's rows to questions. A row is matched only where nothing that it says leaves room for doubt."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from routeprobe.data.logs.rows import LogRow, image_stem
from routeprobe.data.records import Claim
from routeprobe.questions.numbers import as_number
from routeprobe.questions.phrases import words_of

NOT_THERE = "the dataset has no such question"
OTHER_CHART = "the dataset asks this of another chart"
OTHER_ANSWER = "the dataset states another answer or other options for this question"
SEVERAL_QUESTIONS = "several of the dataset's questions fit it, and the log does not say which is meant"
SEVERAL_ROWS = "other rows fit the same question, and the log does not say which is about the dataset's chart"
CONFLICT = "another row gives the same question a different response"
REPEAT = "it repeats an earlier row"


class Matches(NamedTuple):
    """What became of a log's rows."""

    by_id: dict[str, LogRow]
    """By question id."""
    left_out: list[tuple[LogRow, str]]
    """The other rows, each with the reason."""


def match(rows: Sequence[LogRow], questions: Sequence[Claim]) -> Matches:
    """The row that answers each question. The log may be a part of the questions, or more, in any order."""
    index, found = _Index(questions), Matches({}, [])
    by_fit: dict[tuple[str, ...], list[LogRow]] = defaultdict(list)
    for row in rows:
        fitting = index.fitting(row)
        if isinstance(fitting, str):
            found.left_out.append((row, fitting))
        else:
            by_fit[fitting].append(row)
    for ids, rivals in by_fit.items():
        # Several ids here are one question that the dataset holds several times, so their order decides nothing.
        free = [id for id in ids if id not in found.by_id]
        # Rows that name one chart are about one question. Otherwise only their ids and numbers could say so.
        distinct = {row.image or (row.id, row.number) for row in rivals}
        is_too_many = len(rivals) > len(free)
        if is_too_many and len(distinct) > max(1, len(free)):
            found.left_out.extend((row, SEVERAL_ROWS) for row in rivals)
            continue
        if is_too_many and len({row.response for row in rivals}) > 1:
            found.left_out.extend((row, CONFLICT) for row in rivals)
            continue
        found.by_id.update(zip(free, rivals, strict=False))
        found.left_out.extend((row, REPEAT) for row in rivals[len(free) :])
    places = {row.place: number for number, row in enumerate(rows)}
    found.left_out.sort(key=lambda pair: places[pair[0].place])
    return found


class _Index:
    def __init__(self, questions: Sequence[Claim]) -> None:
        self._by_id = {question.id: question for question in questions}
        self._images = {question.id: {image_stem(one) for one in question.images.values()} for question in questions}
        self._by_wording: dict[str, list[Claim]] = defaultdict(list)
        self._by_chart: dict[tuple[str, str], list[Claim]] = defaultdict(list)
        for question in questions:
            for wording in {_wording(question.claim), _wording(question.with_hint)}:
                self._by_wording[wording].append(question)
                for image in self._images[question.id]:
                    self._by_chart[wording, image].append(question)

    def fitting(self, row: LogRow) -> tuple[str, ...] | str:
        """The ids of the one question that the row fits, or why there is none."""
        if not row.question:
            fitting = [self._by_id[row.id]] if row.id in self._by_id else []
        else:
            wording = next(filter(self._by_wording.__contains__, _wordings(row.question)), "")
            fitting = self._by_chart.get((wording, row.image)) or self._by_wording.get(wording, [])
        if not fitting:
            return NOT_THERE
        if row.image and not (fitting := [one for one in fitting if self._may_show(one, row.image)]):
            return OTHER_CHART
        if not (fitting := [one for one in fitting if _states_the_same(row, one)]):
            return OTHER_ANSWER
        fitting = [one for one in fitting if one.id == row.id] or fitting
        if len({(one.group, one.label, one.options, *sorted(self._images[one.id])) for one in fitting}) > 1:
            return SEVERAL_QUESTIONS
        return tuple(one.id for one in fitting)

    def _may_show(self, question: Claim, image: str) -> bool:
        """A dataset whose images lie inside its file has no names to compare."""
        names = {name for name in self._images[question.id] if not name.endswith(">")}
        return not names or image in names


def _wording(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def _wordings(text: str) -> list[str]:
    """The text, then its parts that may be the question where an evaluator has put lines before or after it."""
    lines = text.split("\n")[:40]
    parts = ["\n".join(lines[start:end]) for start in range(len(lines)) for end in range(len(lines), start, -1)]
    longest_first = sorted(parts, key=len, reverse=True)
    return [_wording(part.removeprefix("Question:")) for part in [text, *longest_first]]


def _states_the_same(row: LogRow, question: Claim) -> bool:
    if row.options and question.options and list(map(words_of, row.options)) != list(map(words_of, question.options)):
        return False
    known = [question.label, *question.also_right]
    if question.options:
        known.append(question.options[question.stated.letters.index(question.label)])
    return not row.answers or any(_is_same(answer, one) for answer in row.answers for one in known)


def _is_same(one: str, other: str) -> bool:
    """A spreadsheet writes 0.50 as 0.5, and a list may have lost its spaces."""
    first, second = as_number(one), as_number(other)
    return first.value == second.value if first and second else words_of(one) == words_of(other)
