"""Match a log's rows to questions. A row is matched only where nothing that it says leaves room for doubt."""

import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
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
    """The questions by all that a row may say of them. A generated benchmark asks one thing of thousands of charts."""

    def __init__(self, questions: Sequence[Claim]) -> None:
        self._images = {question.id: {image_stem(one) for one in question.images.values()} for question in questions}
        self._by_id = {question.id: question for question in questions}
        self._by_wording: dict[str, list[Claim]] = defaultdict(list)
        self._by_chart: dict[tuple[str, str], list[Claim]] = defaultdict(list)
        self._unnamed: dict[str, list[Claim]] = defaultdict(list)
        for question in questions:
            for wording in {_wording(question.claim), _wording(question.with_hint)}:
                self._by_wording[wording].append(question)
                for image in self._images[question.id]:
                    self._by_chart[wording, image].append(question)
                if not self._names(question):
                    self._unnamed[wording].append(question)
        self._answers = cache(self._by_answer)
        self._stating = cache(self._stating_the_same)

    def fitting(self, row: LogRow) -> tuple[str, ...] | str:
        """The ids of the one question that the row fits, or why there is none."""
        if not row.question:
            return self._with_id(row)
        if (wording := next(filter(self._by_wording.__contains__, _wordings(row.question)), None)) is None:
            return NOT_THERE
        image = row.image if not row.image or (wording, row.image) in self._by_chart else None
        if not self._shown(wording, image):
            return OTHER_CHART
        ids, together = self._stating(wording, image, row.answers, row.options)
        return (row.id,) if row.id in ids else together

    def _with_id(self, row: LogRow) -> tuple[str, ...] | str:
        if (question := self._by_id.get(row.id)) is None:
            return NOT_THERE
        if row.image and not self._may_show(question, row.image):
            return OTHER_CHART
        return (row.id,) if _states_the_same(row.answers, row.options, question) else OTHER_ANSWER

    def _shown(self, wording: str, image: str | None) -> list[Claim]:
        """The questions in these words that may be about the chart: "" is any, and None one that none of them names."""
        if image is None:
            return self._unnamed[wording]
        if not image:
            return self._by_wording[wording]
        return [one for one in self._by_chart[wording, image] if self._may_show(one, image)]

    def _by_answer(self, wording: str, image: str | None) -> dict[Hashable, list[int]]:
        places = defaultdict(list)
        for place, question in enumerate(self._shown(wording, image)):
            for reading in _readings(_known_answers(question)):
                places[reading].append(place)
        return places

    def _stating_the_same(
        self, wording: str, image: str | None, answers: tuple[str, ...], options: tuple[str, ...]
    ) -> tuple[set[str], tuple[str, ...] | str]:
        """The ids of the questions that agree with such a row, and what it fits if its own id is none of them."""
        shown = self._shown(wording, image)
        if answers and len(shown) > 1:
            places = self._answers(wording, image)
            shown = [shown[place] for place in sorted({n for one in _readings(answers) for n in places.get(one, ())})]
        fitting = [one for one in shown if _states_the_same(answers, options, one)]
        ids = tuple(one.id for one in fitting)
        if len({(one.group, one.label, one.options, *sorted(self._images[one.id])) for one in fitting}) > 1:
            return set(ids), SEVERAL_QUESTIONS
        return set(ids), ids or OTHER_ANSWER

    def _may_show(self, question: Claim, image: str) -> bool:
        return not (names := self._names(question)) or image in names

    def _names(self, question: Claim) -> set[str]:
        """A dataset whose images lie inside its file has no names to compare."""
        return {name for name in self._images[question.id] if not name.endswith(">")}


def _wording(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def _wordings(text: str) -> list[str]:
    """The text, then its parts that may be the question where an evaluator has put lines before or after it."""
    lines = text.split("\n")[:40]
    parts = ["\n".join(lines[start:end]) for start in range(len(lines)) for end in range(len(lines), start, -1)]
    longest_first = sorted(parts, key=len, reverse=True)
    return [_wording(part.removeprefix("Question:")) for part in [text, *longest_first]]


def _states_the_same(answers: Sequence[str], options: Sequence[str], question: Claim) -> bool:
    if options and question.options and list(map(words_of, options)) != list(map(words_of, question.options)):
        return False
    return not answers or any(_is_same(answer, one) for answer in answers for one in _known_answers(question))


def _known_answers(question: Claim) -> list[str]:
    chosen = [question.options[question.stated.letters.index(question.label)]] if question.options else []
    return [question.label, *question.also_right, *chosen]


def _readings(answers: Sequence[str]) -> Iterator[Hashable]:
    """Each answer's words, and its value if it is a number. Answers that are the same share one of these."""
    for answer in answers:
        yield tuple(words_of(answer))
        if number := as_number(answer):
            yield number.value


def _is_same(one: str, other: str) -> bool:
    """A spreadsheet writes 0.50 as 0.5, and a list may have lost its spaces."""
    first, second = as_number(one), as_number(other)
    return first.value == second.value if first and second else words_of(one) == words_of(other)
