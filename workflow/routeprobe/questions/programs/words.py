"""The words of a question or a label, written so that two ways to say one thing come out the same."""

import re
from collections.abc import Callable
from difflib import get_close_matches
from functools import lru_cache

from routeprobe.questions.numbers import as_number
from routeprobe.questions.phrases import words_of

ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth".split()
_MONTHS = "january february march april may june july august september october november december".split()
_SAME = {month[:3]: month for month in _MONTHS} | {"sept": "september", "usa": "us", "then": "than"}
_SAME |= dict.fromkeys(("women", "woman"), "female") | dict.fromkeys(("men", "man"), "male")
_OFTEN_MISSPELT = (
    "highest higher lowest lower largest larger smallest smaller greatest greater biggest bigger maximum minimum "
    "average difference different between"
).split()
_CACHED = 20_000


def _full_year(short: str) -> str:
    return f"{'19' if int(short) > 50 else '20'}{short}"


def _season(found: re.Match[str]) -> str:
    """`2019/20` as both its years. Other pairs, such as ages, stay as they are."""
    first = int(found[1] if len(found[1]) == 4 else _full_year(found[1]))
    return f"{first} {first + 1}" if (first + 1) % 100 == int(found[2]) else found[0]


def _ordinal(found: re.Match[str]) -> str:
    return ORDINALS[int(found[1]) - 1] if 1 <= int(found[1]) <= len(ORDINALS) else found[1]


_REWRITES: list[tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]] = [
    (re.compile(r"(?<=\d),(?=\d{3}(?!\d))"), ""),
    (re.compile(r"(?<![\w.])\.(?=\d)"), "0."),
    (re.compile(r"\b(\d{4}(?=[-–/])|\d\d(?=/))[-–/](\d\d)\b"), _season),
    (re.compile(r"(?:['’`]|\bfy ?)(\d\d)(?![\d%'’]|\.\d|[-–]\d| ?(?:to|years?)\b)"), lambda f: f" {_full_year(f[1])}"),
    (re.compile(r"\b(\d\d?)(?:st|nd|rd|th)\b"), _ordinal),
    (re.compile(r"\bq([1-4])(?!\d)"), lambda found: f" {ORDINALS[int(found[1]) - 1]}quarter "),
    (re.compile(r"\bh([12])(?!\d)"), lambda found: f" {ORDINALS[int(found[1]) - 1]}half "),
    (re.compile(r"\blast quarter"), "fourth quarter"),
    (re.compile(r"\b(first|second|third|fourth)[ -](quarter|half)(?: of)?\b"), r"\1\2"),
    (re.compile(r"\b(left|right|top|upper|bottom)[ -]most\b"), r"\1most"),
    (re.compile(r"['’]s\b|['’](?=t\b)"), ""),
    (re.compile(r"\bunited states(?: of america)?\b"), "us"),
    (re.compile(r"\bunited kingdom\b"), "uk"),
    (re.compile(r"%|\bper cent\b"), " percent "),
    (re.compile(r"\bone(?= percent)"), "1"),
    (re.compile(r"(?<=\s)[-−](?=\d)(?<!\d\s.)"), " negative "),
]


@lru_cache(_CACHED)
def plain_words(text: str) -> tuple[str, ...]:
    """The text's words, with numbers in digits, years and months in full, and common slips mended."""
    text = text.lower()
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return tuple(map(_plain_word, words_of(text)))


@lru_cache(_CACHED)
def _plain_word(word: str) -> str:
    if word in _SAME or not word.isalpha():
        return _SAME.get(word, word)
    # "One" is more often a pronoun.
    if word != "one" and (number := as_number(word)):
        return f"{number.value:g}"
    near = [known for known in _OFTEN_MISSPELT if known[0] == word[0] and not known.startswith(word)]
    return word if word in _OFTEN_MISSPELT else next(iter(get_close_matches(word, near, 1, 0.85)), word)


def stem(word: str) -> str:
    """The word without the ending of a plural."""
    if len(word) < 4 or word.endswith("ss"):
        return word
    return f"{word[:-3]}y" if word.endswith("ies") else word.removesuffix("s")


def is_year(word: str) -> bool:
    """Whether the word could be a year."""
    return len(word) == 4 and word.isdecimal() and "1600" <= word <= "2100"


def date_in(label: str) -> tuple[int, int] | None:
    """The year in a label, with a number that orders the months or quarters of that year. None without a year."""
    words = plain_words(label)
    parts = [*_MONTHS, *(f"{ordinal}{part}" for part in ("quarter", "half") for ordinal in ORDINALS[:4])]
    part = next((parts.index(word) for word in words if word in parts), 0)
    return next(((int(word), part) for word in words if is_year(word)), None)
