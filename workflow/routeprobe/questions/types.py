"""The types of answer that a question can want. Each judges a response as a careful reader would, and gives a foil."""

import re
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import ClassVar

from routeprobe.questions.numbers import Number, as_number, numbers_in
from routeprobe.questions.phrases import answering_part, says, words_of
from routeprobe.questions.rules import TOLERANCE
from routeprobe.questions.stated import Stated

_LONGEST_ANSWER = 2000  # Characters. A longer response is judged by its end.
_LONGEST_LIST = 6  # Longer lists are compared by their sorted words.


class AnswerType:
    """A type of answer. This one is text, which every answer can be taken for."""

    name: ClassVar[str] = "text"

    def fits(self, stated: Stated) -> bool:
        """Whether the stated answer is of this type."""
        return True

    def agrees(self, said: str, stated: Stated) -> bool:
        """Whether `said`, the answering part of a response, gives the stated answer."""
        return says(said, stated.answer, stated.question)

    def rivals(self, stated: Stated, cells: Sequence[str]) -> Iterator[str]:
        """Other answers of this type, the more plausible first. `cells` are the texts of the question's table."""
        yield from (cell for cell in cells if answer_type(stated._replace(answer=cell)).name == self.name)
        yield from ("Other", "Unknown")


class Choice(AnswerType):
    """One of the question's options, known by its letter."""

    name = "choice"

    def fits(self, stated: Stated) -> bool:
        return bool(stated.options)

    def agrees(self, said: str, stated: Stated) -> bool:
        return chosen_letter(said, stated) == stated.answer

    def rivals(self, stated: Stated, cells: Sequence[str]) -> Iterator[str]:
        # The next letter, so that over many questions no letter is the foil more often than it is the answer.
        yield stated.letters[(stated.letters.index(stated.answer) + 1) % len(stated.options)]


class YesOrNo(AnswerType):
    """Yes or no."""

    name = "yes or no"
    _MEANINGS = {"yes": True, "true": True, "no": False, "false": False}

    def fits(self, stated: Stated) -> bool:
        return stated.answer.lower().rstrip(".") in self._MEANINGS

    def agrees(self, said: str, stated: Stated) -> bool:
        opening = re.match(r"\W*(yes|true|no|false)\b(?! ?/| or\b| and no\b)", said.lower())
        return opening is not None and self._MEANINGS[opening[1]] == self.is_yes(stated)

    def is_yes(self, stated: Stated) -> bool:
        """Whether the stated answer is yes."""
        return self._MEANINGS[stated.answer.lower().rstrip(".")]

    def rivals(self, stated: Stated, cells: Sequence[str]) -> Iterator[str]:
        pair = ("True", "False") if stated.answer.lower().startswith(("t", "f")) else ("Yes", "No")
        yield from (word.lower() if stated.answer.islower() else word for word in pair)


class Quantity(AnswerType):
    """A number, which may be missed by 5% and written in any usual way."""

    name = "number"
    _NOT_A_SHARE = re.compile(r"\b(?:ratio|times|dollars?|euros?|tonnes|tons|kg|km|\w+illions?|thousands?|price)\b|\$")
    _SHARE = re.compile(r"percent|%|\b(?:share|proportion|fraction|rate)\b")

    def fits(self, stated: Stated) -> bool:
        return as_number(stated.answer) is not None

    def agrees(self, said: str, stated: Stated) -> bool:
        given, wanted = given_number(said, stated), as_number(stated.answer)
        if given is None or wanted is None:
            return False
        if 1 not in (given.scale, wanted.scale):
            return _is_near(given.value * given.scale, wanted.value * wanted.scale)
        if given.is_percent and wanted.is_percent:
            return _is_near(given.value, wanted.value)
        question, readings = stated.question.lower(), given.readings
        if self._SHARE.search(question) or not self._NOT_A_SHARE.search(question):
            # One of the two may be a share written as a fraction, and the other the same share in percent.
            if 0 < abs(wanted.value) < 1 and not wanted.is_percent:
                readings.add(given.value / 100)
            if 0 < abs(given.value) < 1 and not given.is_percent:
                readings.add(given.value * 100)
        return any(_is_near(reading, target) for reading in readings for target in wanted.readings)

    def rivals(self, stated: Stated, cells: Sequence[str]) -> Iterator[str]:
        numbers = (cell for cell in cells if answer_type(stated._replace(answer=cell)).name == self.name)
        yield from (cell if "%" in stated.answer else cell.rstrip("%") for cell in numbers)
        for digit in "73":
            yield re.sub(r"[1-9]", digit, stated.answer, count=1)
        yield from ("0", "1")


class Year(AnswerType):
    """A year, which must be exact."""

    name = "year"
    _ASKS_FOR_AN_AMOUNT = re.compile(
        r"\W*(?:how (?:many|much)|(?!.*\b(?:when|find the year|(?:what|which) (?:\w+ )?years?)\b)"
        r".*\b(?:value|number|amount|sum|total|average|difference)\b)",
        re.I | re.S,
    )

    def fits(self, stated: Stated) -> bool:
        is_in_range = re.fullmatch(r"1[6-9]\d\d|20\d\d|2100", stated.answer) is not None
        return is_in_range and not self._ASKS_FOR_AN_AMOUNT.match(stated.question)

    def agrees(self, said: str, stated: Stated) -> bool:
        years = re.findall(r"(?<![\d.])\d{4}(?![\d/]|\.\d|[-–]\d)", said)
        new = [year for year in years if year not in stated.question]
        return set(new or years) == {stated.answer} and not _DENIAL.search(said)

    def rivals(self, stated: Stated, cells: Sequence[str]) -> Iterator[str]:
        yield from (cell for cell in cells if self.fits(stated._replace(answer=cell)))
        yield str(int(stated.answer) - 1)


class Several(AnswerType):
    """A list, whose items may come in any order."""

    name = "list"

    def fits(self, stated: Stated) -> bool:
        return re.fullmatch(r"\[.+\]", stated.answer, re.S) is not None

    def agrees(self, said: str, stated: Stated) -> bool:
        items = [stated._replace(answer=item) for item in listed(stated.answer)]
        if len(items) > _LONGEST_LIST:
            return sorted(set(words_of(said)) - {"and"}) == sorted(set(words_of(stated.answer)) - {"and"})
        # An item may hold an "and" itself, so the response is split with and without them.
        for joints in (r"[,;\n]", r"[,;\n](?: and\b)?", r"[,;\n]| and | vs\.? | & "):
            parts = [part for part in re.split(joints, said.strip("[]. ")) if words_of(part)]
            if len(parts) == len(items) and any(
                all(answer_type(item).agrees(part, item) for part, item in zip(order, items, strict=True))
                for order in permutations(parts)
            ):
                return True
        return False

    def rivals(self, stated: Stated, cells: Sequence[str]) -> Iterator[str]:
        first, *rest = listed(stated.answer)
        item = stated._replace(answer=first)
        yield from (f"[{', '.join([rival, *rest])}]" for rival in answer_type(item).rivals(item, cells))


YES_OR_NO, CHOICE = YesOrNo(), Choice()
TYPES = (CHOICE, YES_OR_NO, Year(), Quantity(), Several(), AnswerType())
"""A stated answer is of the first type that it fits."""
_DENIAL = re.compile(r"\b(?:not|never|neither)\b|n't\b", re.IGNORECASE)


def answer_type(stated: Stated) -> AnswerType:
    """The type of the stated answer."""
    return next(one for one in TYPES if one.fits(stated))


def is_right_in_substance(response: str, stated: Stated) -> bool:
    """Whether a careful reader would accept the response, whatever its form."""
    if response.strip().casefold() == stated.answer.casefold():
        return True
    said = answering_part(response[-_LONGEST_ANSWER:])
    return any(answer_type(one).agrees(said, one) for one in stated.accepted)


def foil(stated: Stated, cells: Sequence[str] = ()) -> str:
    """A wrong answer of the same type, from the texts of the question's table where they hold one."""
    rivals = answer_type(stated).rivals(stated, cells)
    return next((rival for rival in rivals if rival and not is_right_in_substance(rival, stated)), "None")


def listed(answer: str) -> list[str]:
    """The items of an answer that is written as `[a, b]`."""
    return [item.strip(" '\"") for item in answer.strip("[]").split(",")]


def chosen_letter(response: str, stated: Stated) -> str | None:
    """The letter of the option that a response picks, by that letter or by its text. None unless it picks just one."""
    said, letters = answering_part(response[-_LONGEST_ANSWER:]), stated.letters
    by_text = [letter for letter, text in zip(letters, stated.options, strict=True) if words_of(text) == words_of(said)]
    alone = re.fullmatch(rf"\W*([{letters}])\W*", said, re.IGNORECASE)
    if alone or len(by_text) == 1:
        return alone[1].upper() if alone else by_text[0]
    marked = re.findall(rf"(?:^|\b[Oo]ption |\b[Cc]hoice |\bis |\()([{letters}])(?=[.):,]|$| is\b| -)", said, re.M)
    named = [one for one, text in zip(letters, stated.options, strict=True) if says(said, text, stated.question)]
    picks = set(marked or named)
    has_rival = re.search(rf"\b[{letters}]\W* (?:or|and) \W*[{letters}]\b", said)
    return picks.pop() if len(picks) == 1 and not has_rival else None


def given_number(said: str, stated: Stated) -> Number | None:
    """The one number that a response offers as its answer: its only new one, or the result that it ends on."""
    found, asked = numbers_in(said), {number.value for number in numbers_in(stated.question)}
    if len(found) > 1 and said.startswith("["):
        return None
    if len(found) > 1:
        found = [number for number in found if number.value not in asked] or found
    if not found or _DENIAL.search(said[max(0, found[-1].start - 12) : found[-1].start]):
        return None
    if len({number.value for number in found}) == 1:
        return found[0]
    results = [
        one
        for one in found
        if re.search(r"(?:[=≈]|\b(?:is|was|equals))(?: about| approximately)?\W*$", said[: one.start])
    ]
    if (
        results
        and not re.match(r"\W*(?:or|and|to)\b", said[results[-1].end :])
        and not said[results[-1].end :].startswith(", ")
    ):
        return results[-1]
    return None


def _is_near(given: float, wanted: float) -> bool:
    return abs(given - wanted) <= TOLERANCE * abs(wanted)
