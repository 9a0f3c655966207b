"""Which option a file's answer means. It may be a letter, the option's text, or a number that counts the options."""

import re
from collections import Counter
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS
from typing import NamedTuple

from routeprobe.core.errors import quoted
from routeprobe.data.cells import read_number
from routeprobe.data.tables.findings import Findings

_LETTER, _TEXT = "a letter", "an option's text"
_COUNTS = {"a count from 0": 0, "a count from 1": 1}
_LETTERED = re.compile(r"\(?([A-Za-z])(?:[.):]\s+(.+)|[.):]?)", re.DOTALL)
_WHOLE_NUMBER = re.compile(r"([0-9]{1,2})(?:\.0)?")

Readings = dict[str, set[int]]
"""By each way of reading an answer that fits it, the places of the options that it then means."""


class Choice(NamedTuple):
    """A row's answer and options, as the file has them."""

    where: str
    answer: str
    options: tuple[str, ...]


def without_letters(options: tuple[str, ...]) -> tuple[str, ...]:
    """The options without their letters, if each begins with its own, as `A. Oak` does. Prompts letter them anew."""
    found = [_LETTERED.fullmatch(option) for option in options]
    texts = [one[2] for one, letter in zip(found, LETTERS, strict=False) if one and one[2] and one[1].upper() == letter]
    return tuple(texts) if len(texts) == len(options) else options


def right_letters(choices: Sequence[Choice], findings: Findings) -> list[str]:
    """The letter of each right option. It is empty, with a problem, where the whole file leaves that in doubt."""
    readings = [_readings(choice.answer, without_letters(choice.options)) for choice in choices]
    ways = _ways_of_file(choices, readings)
    if len(counts := ways.intersection(_COUNTS)) == 1 and ways.isdisjoint((_LETTER, _TEXT)):
        findings.note("counts", f"The answers to choices were read as {counts.pop()}, which alone fits every row.")
    return [_letter(choice, found, ways, findings) for choice, found in zip(choices, readings, strict=True)]


def _readings(answer: str, options: tuple[str, ...]) -> Readings:
    found = {_TEXT: _places_of(answer, options)}
    if lettered := _LETTERED.fullmatch(answer):
        place = LETTERS.index(lettered[1].upper())
        found[_LETTER] = {place} & _places_of(lettered[2], options) if lettered[2] else {place}
    if number := _WHOLE_NUMBER.fullmatch(answer):
        found |= {way: {int(number[1]) - first} for way, first in _COUNTS.items()}
    return {way: places for way, places in found.items() if places and places <= set(range(len(options)))}


def _places_of(text: str, options: tuple[str, ...]) -> set[int]:
    """The options with this very text, or else with it in another case, or as a spreadsheet rewrites a number."""
    for spelling in (str, _plain):
        if places := {place for place, option in enumerate(options) if spelling(option) == spelling(text)}:
            return places
    return set()


def _plain(text: str) -> str:
    return str(float(text)) if re.fullmatch(r"-?[0-9]*\.?[0-9]+", text) else " ".join(text.casefold().split())


def _ways_of_file(choices: Sequence[Choice], readings: Sequence[Readings]) -> set[str]:
    """The ways of reading that fit every row. A file that mixes them counts as most of its sure counts do."""
    if fitting := {_LETTER, _TEXT, *_COUNTS}.intersection(*filter(None, readings)):
        return fitting
    # Among options that are numbers, a number that is none of them may be a slip, and so is no sign of counting.
    votes = Counter(
        way
        for choice, found in zip(choices, readings, strict=True)
        if _TEXT not in found and all(read_number(option) is None for option in choice.options)
        for way in found.keys() & _COUNTS.keys()
    )
    return {_LETTER, _TEXT, *(way for way, count in votes.items() if count == max(votes.values()))}


def _letter(choice: Choice, found: Readings, ways: set[str], findings: Findings) -> str:
    meant = [(LETTERS[place], way) for way in sorted(ways.intersection(found)) for place in sorted(found[way])]
    if len({letter for letter, _ in meant}) == 1:
        return meant[0][0]
    if meant:
        doubt = " or ".join(f"option {letter} (as {way})" for letter, way in meant)
        what = f"may mean {doubt}, and the other rows don't settle it. Give every answer as a letter"
    else:
        options = quoted(", ".join(choice.options), 80)
        what = f"names none of the {len(choice.options)} options {options}, read as {' or '.join(sorted(ways))}"
    findings.problem(choice.where, f"{quoted(choice.answer)} {what}", kind="unclear" if meant else "no option")
    return ""
