"""Where a question names a table's rows and columns, in full or in part."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from routeprobe.questions.programs.grid import Grid
from routeprobe.questions.programs.words import is_year, plain_words, stem

_EMPTY = set(
    "a an the of in on at to for by with from and or is are was were be as it that this what which who how many much "
    "all do doe did have has had than there their value percent percentage share number year old bar graph "
    "chart".split()
)
_LONGEST_LABEL = 30  # Words. A longer one can be named only in part.
_MOST_NEAR_WORDS = 50  # Among more, a word that is spelt nearly the same says little.


class Mention(NamedTuple):
    """Words of the question that name a line, or that fit several lines equally well."""

    lines: tuple[int, ...]
    words: int
    """A bit for each of the question's words."""
    weight: float
    """How much it counts against a program to leave these words unexplained."""


def bits(positions: Iterable[int]) -> int:
    """The set of words at these positions."""
    return sum(1 << position for position in set(positions))


def key_of(words: Iterable[str]) -> str:
    """What a label is known by. It ignores spaces between letters, which OCR adds and drops."""
    return "".join(word if word.isalpha() else f" {word} " for word in words).removesuffix("s")


def mentions_in(words: Sequence[str], grid: Grid, axis: int) -> list[Mention]:
    """The mentions of one axis's labels, in the question's order. One that lies within a fuller one is left out."""
    labels = {line: [stem(word) for word in plain_words(grid.labels[axis][line])] for line in grid.lines[axis]}
    counts = Counter(word for label in labels.values() for word in set(label))
    said = _respelt([stem(word) for word in words], counts)
    whole = _whole(said, labels)
    named = {line for mention in whole for line in mention.lines}
    telling = {word for word, count in counts.items() if count < len(labels)} - _EMPTY
    partial = _partial(said, {line: telling.intersection(labels[line]) for line in labels if line not in named})
    found = [one for one in whole if not _lies_within(one, whole)]
    taken = bits(at for at in range(len(said)) if any(one.words >> at & 1 for one in found))
    found += [one for one in partial if one.words & ~taken and not _lies_within(one, partial)]
    return sorted(found, key=lambda one: one.words)


def _lies_within(mention: Mention, others: list[Mention]) -> bool:
    return any(mention.words != other.words and not mention.words & ~other.words for other in others)


def _respelt(said: list[str], known: Counter[str]) -> list[str]:
    """The question's words, each replaced by a label's word that is spelt nearly the same, if the labels lack it."""
    by_initial = defaultdict(list)
    for word in known:
        if len(word) > 3 and word.isalpha() and word not in said:
            by_initial[word[0]].append(word)

    def nearest(word: str) -> str:
        near = by_initial[word[0]]
        if word in known or word in _EMPTY or len(word) < 4 or not 0 < len(near) <= _MOST_NEAR_WORDS:
            return word
        return next(iter(get_close_matches(word, near, 1, 0.78 if len(word) > 5 else 0.85)), word)

    return [nearest(word) for word in said]


def _whole(said: list[str], labels: dict[int, list[str]]) -> list[Mention]:
    lines_by_key = defaultdict(list)
    for line, label in labels.items():
        lines_by_key[key_of(label)].append(line)
    longest = min(_LONGEST_LABEL, max(map(len, labels.values())) + 1)
    return [
        Mention(tuple(lines_by_key[key]), bits(range(start, end)), 0.3 if _EMPTY.issuperset(said[start:end]) else 2)
        for start in range(len(said))
        for end in range(start + 1, min(start + longest, len(said)) + 1)
        if (key := key_of(said[start:end])) and key in lines_by_key
    ]


def _partial(said: list[str], labels: dict[int, set[str]]) -> list[Mention]:
    """Mentions by some of the words that tell a label from the others."""
    lines_by_shared: dict[frozenset[str], list[int]] = defaultdict(list)
    for line, label in labels.items():
        if shared := frozenset(label.intersection(said)):
            lines_by_shared[shared].append(line)
    found = []
    for shared, lines in lines_by_shared.items():
        words = bits(at for at, word in enumerate(said) if word in shared)
        in_full = [line for line in lines if labels[line] == shared]
        share = len(shared) / min(len(labels[line]) for line in lines)
        weight = 2 if any(map(is_year, shared)) else 1.2 if in_full else 1 if share >= 0.5 else 0.4
        found.append(Mention(tuple(in_full or lines), words, weight))
    return found
