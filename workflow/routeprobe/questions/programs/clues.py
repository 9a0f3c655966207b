"""What a question's words ask of a program: operations, rankings, positions, bounds and labels.

A set of words is an integer with a bit for each. Every word has a weight, which counts against a program that leaves it
unexplained. `Sum` weighs much, and `total` little, as it is often only part of what the chart measures.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from routeprobe.questions.numbers import as_number
from routeprobe.questions.programs.grid import Grid
from routeprobe.questions.programs.mentions import bits, mentions_in
from routeprobe.questions.programs.steps import AXES
from routeprobe.questions.programs.words import ORDINALS, is_year, plain_words

_MORE = "more|greater|higher|larger|bigger|longer|taller"
_LESS = "less|lesser|fewer|lower|smaller|shorter"
_HIGHEST = "highest|largest|biggest|greatest|maximum|max|longest|tallest|peak|peaks|peaked"
_LOWEST = "lowest|smallest|minimum|min|shortest|fewest|(?<!at )least"
_RISE = "increas[a-z]+|rise[sn]?|rising|rose|grow[a-z]*|grew|gain[a-z]*|jump[a-z]*|upwards?|improve[a-z]*"
_FALL = "decreas[a-z]+|declin[a-z]+|drop[a-z]*|falls?|falling|fell|reduc[a-z]+|downwards?|dip"
HUES = "blue|navy|navyblue|red|green|gray|black|yellow|orange|brown|purple|pink|violet|teal|cyan|maroon"
_CUES = [
    ("sum", 2, "sum|sums|summation|add|adds|added|adding|addition|plus"),
    ("sum", 0.7, "total|totals|combined?|together|altogether|cumulative|aggregate"),
    ("difference", 2, "differences?|minus|subtract[a-z]*|deduct[a-z]*|gaps?"),
    ("difference", 0.5, f"differs?|deviat[a-z]+|change[sd]?|moved?|(?:many|much) (?:{_MORE}|{_LESS})|closest"),
    ("difference", 0.1, f"{_RISE}|{_FALL}|than|range|different|compared?|margin|spread|exceeds?|vary|variation"),
    ("average", 1, "averages?|mean|avg"),
    ("average", 2, "(?<!an )(?:average|mean)(?= (?:values? )?of )"),
    ("median", 2, "medians?"),
    ("mode", 0.7, "modes?|most (?:frequent|common|repeated)"),
    ("ratio", 1.2, "ratios?|divide[sd]?|dividing|quotient"),
    ("ratio", 2, "ratio(?= (?:of|between) )"),
    ("ratio", 0.1, "times|proportion|fraction"),
    ("product", 1, "product of|multipl[a-z]+"),
    ("count", 0, "many|number of|count"),
    (
        "count",
        1,
        "(?:in|for) how many|many (?:years|months|bars|countries|values|categories|regions|data points|segments)",
    ),
    ("shown", 0, "shown?|shows|there|graph|chart|represented|mention[a-z]*|compared|included|listed|taken|bars|used"),
    ("repeated", 0.7, "same|equal|equals|twice|repeat[a-z]*|identical"),
    ("rise", 0.1, _RISE),
    ("fall", 0.1, _FALL),
    ("change", 0.1, "change[sd]?|trend"),
    ("others", 0.5, "except|excluding|other than|apart from|besides|outside|without|non|rest|remaining|others?"),
    ("not", 0, "not|dont|after|behind"),
    ("span", 0.1, "(?<!difference )(?<!gap )(?<!ratio )between|from|through|to|till|until|during"),
    ("onwards", 0.1, f"since|after|before|until|over|under|above|below|least|most|older|younger|{_MORE}|{_LESS}"),
    ("paint", 0, "(?:what|which|many)(?: is| are)?(?: the| different)? colou?rs?|is the colou?r"),
]
_RANKS = [
    ((True,), 1.5, _HIGHEST),
    ((False,), 1.5, _LOWEST),
    ((True,), 0.6, "most|top|topmost|leading|leader|leads?|led|main|major|majority|dominant|dominate[sd]?|popular"),
    ((True,), 0.2, f"{_MORE}|high|primary|favou?rite|won|winner|number one|no 1"),
    ((False,), 0.2, f"{_LESS}|low|bottom|closest|cheapest"),
    ((True, False), 0.4, "best|worst|(?:old|young|fast|slow|sharp|steep|rich|poor|strong|weak|wid)est"),
    ((True, False), 0.4, "(?:busi|heavi|happi|wealthi|deadli|hott|cold|warm|saf|deep|hard)est"),
]
_BOUNDS = [
    ("at least", "at least|reach(?:e[sd])?(?= \\d)|or (?:more|above|higher|greater|over)|and (?:above|over|more)"),
    ("at most", "at most|up to|or (?:less|below|lower|fewer|under)|and (?:below|under|less)"),
    ("above", f"(?<!or )(?<!and )(?:above|over)|{_MORE}|exceed[a-z]*|surpass[a-z]*|cross(?:e[sd])?|beyond|>"),
    ("below", f"(?<!or )(?<!and )(?:below|under)|{_LESS}|<"),
]
_START = "earliest|starting|initial|(?:left|top|upper)(?:most)?"
_END = "last|latest|recent|final|(?:right|bottom)(?:most)?"
_REACH = 5  # Words between a bound's wording and its number.


class Rank(NamedTuple):
    """`Second largest` has the place 2, and `two largest` the size 2."""

    is_high: bool
    place: int
    size: int
    words: int
    is_comparative: bool = False


class Position(NamedTuple):
    """Some neighbouring lines. Their place counts from 1, and is -1 for the end and 0 for the middle."""

    place: int
    size: int
    words: int


class Constant(NamedTuple):
    """A number in the question, in each unit that the table might use."""

    values: tuple[float, ...]
    words: int


class Bound(NamedTuple):
    """Wording such as `more than`, with the number that it applies to, if there is one."""

    relation: str
    words: int
    constant: Constant | None


class Clues:
    """All that one question says about its program."""

    def __init__(self, question: str, grid: Grid) -> None:
        self.words = plain_words(question)
        self._text = " ".join(self.words)
        self._weights = [0.0] * len(self.words)
        self._known_costs: dict[int, float] = {}
        self.all_words = bits(range(len(self.words)))
        self.mentions = [mentions_in(self.words, grid, axis) if len(grid.lines[axis]) > 1 else [] for axis in AXES]
        for mention in (*self.mentions[0], *self.mentions[1]):
            self._weigh(mention.words, mention.weight)
        self.cues: dict[str, int] = defaultdict(int)
        for name, weight, pattern in _CUES:
            for words in self.find(pattern):
                self.cues[name] |= self._weigh(words, weight)
        self.colours = [
            self._weigh(words, 0 if grid.is_flat else 1.2)
            for words in self.find(f"(?:(?:light|dark|deep|navy|sky) )?(?:{HUES})")
        ]
        self.constants = list(self._constants())
        self.ranks = list(self._ranks())
        self.positions = list(self._positions())
        self.bounds = list(self._bounds())
        # Words that the only series has in its name, as in `Average price in 2012 dollars`, may mean no more.
        names = (labels[lines[0]] for labels, lines in zip(grid.labels, grid.lines, strict=True) if len(lines) == 1)
        title = {word for name in names for word in plain_words(name)}
        for at, word in enumerate(self.words):
            self._weights[at] *= 0.15 if word in title else 1
        self.years_beside_the_title = {word for word in self.words if is_year(word)} - title

    def find(self, pattern: str) -> list[int]:
        """The words of each match of a pattern."""
        matches = re.finditer(f"(?<![^ ])(?:{pattern})(?![^ ])", self._text)
        return [((2 << one[0].count(" ")) - 1) << self._text.count(" ", 0, one.start()) for one in matches]

    def cost_of(self, unexplained: int) -> float:
        """The weight of these words."""
        if unexplained not in self._known_costs:
            weights = (weight for at, weight in enumerate(self._weights) if unexplained >> at & 1)
            self._known_costs[unexplained] = sum(weights)
        return self._known_costs[unexplained]

    def _weigh(self, words: int, weight: float) -> int:
        for at in range(words.bit_length()):
            if words >> at & 1:
                self._weights[at] = max(self._weights[at], weight / words.bit_count())
        return words

    def _word(self, at: int) -> str:
        return self.words[at] if 0 <= at < len(self.words) else ""

    def _count_near(self, first: int, last: int) -> tuple[int, int]:
        """The number in `two largest` or `top 3`, with its word. 1 if there is none."""
        for at in (last + 1, first - 1):
            word = self._word(at)
            if word.isdecimal() and len(word) < 3 and int(word) > 1 and self._word(at + 1) != "percent":
                return int(word), 1 << at
        return 1, 0

    def _constants(self) -> Iterator[Constant]:
        for at, word in enumerate(self.words):
            if word[0].isdecimal():
                value = -float(word) if self._word(at - 1) == "negative" else float(word)
                scaled = as_number(f"1 {self._word(at + 1)}")
                size = value * (scaled.scale if scaled else 1)
                units = [size / unit for unit in (1, 1e3, 1e6, 1e9) if size >= unit and not is_year(word)]
                values = tuple(dict.fromkeys([value, *units]))
                yield Constant(values, self._weigh(1 << at, 0.1 if is_year(word) else 0.6))

    def _ranks(self) -> Iterator[Rank]:
        ranked = 0
        for directions, weight, pattern in _RANKS:
            for words in self.find(pattern):
                if words & ranked:
                    continue
                first, last = _first(words), words.bit_length() - 1
                is_comparative = re.fullmatch(f"{_MORE}|{_LESS}", self.words[first]) is not None
                self._weigh(words, weight)
                if self._word(last + 1) == "popular":
                    words |= 2 << last
                place = 1
                if self._word(first - 1) in ORDINALS:
                    place = ORDINALS.index(self.words[first - 1]) + 1
                    words |= self._weigh(1 << first - 1, 1.5)
                ranked |= words
                count, count_word = self._count_near(first, last)
                for is_high in directions:
                    yield Rank(is_high, place, 1, words, is_comparative)
                    if count_word:
                        yield Rank(is_high, 1, count, words | self._weigh(count_word, 1))
        # An ordinal alone, as in `ranked third` or `the second and third lowest`.
        directions = (True, False) if self.find(_LOWEST) else (True,)
        for at, word in enumerate(self.words):
            if word in ORDINALS and not ranked >> at & 1 and (word != "first" or self.find("rank[a-z]*|place|came")):
                words = self._weigh(1 << at, 0.6)
                yield from (Rank(is_high, ORDINALS.index(word) + 1, 1, words) for is_high in directions)
        if self.cues["fall"]:
            # The biggest fall is the lowest change.
            yield from (Rank(False, 1, 1, words | self.cues["fall"]) for words in self.find(f"{_HIGHEST}|most"))

    def _positions(self) -> Iterator[Position]:
        ranked = bits(_first(rank.words) for rank in self.ranks if rank.words.bit_count() > 1)
        for words in self.find(f"{_START}|{_END}|middle|{'|'.join(ORDINALS)}"):
            at = _first(words)
            word = self.words[at]
            if word in ORDINALS and ranked & words:
                continue
            count, count_word = self._count_near(at, at)
            place = 0 if word == "middle" else ORDINALS.index(word) + 1 if word in ORDINALS else 1
            yield Position(-1 if re.fullmatch(_END, word) else place, count, self._weigh(words, 0.6) | count_word)

    def _bounds(self) -> Iterator[Bound]:
        for relation, pattern in _BOUNDS:
            for words in self.find(pattern):
                first, end = _first(words), words.bit_length()
                if self.words[first] in ("or", "and"):
                    near = [one for one in self.constants if first - 3 <= _first(one.words) < first][-1:]
                else:
                    near = [one for one in self.constants if end <= _first(one.words) < end + _REACH][:1]
                words |= (self._word(end) == "than") << end
                if self.words[first] != "over" or not self.find("over (?:the |all )?(?:years?|time|period)"):
                    yield Bound(relation, self._weigh(words, 1 if near else 0.2), near[0] if near else None)
                elif near and _first(near[0].words) == end:
                    yield Bound(relation, self._weigh(words, 1), near[0])
        for relation, word in (("below", "negative"), ("above", "positive")):
            yield from (Bound(relation, words, Constant((0,), words)) for words in self.find(rf"{word}(?! \d)"))
        for words in self.find(r"between [\d.]+ (?:percent )?(?:and|to) [\d.]+"):
            low, high = (one for one in self.constants if one.words & words)
            if not is_year(self.words[_first(low.words)]):
                yield from (Bound("at least", words & -words, low), Bound("at most", words & -words, high))


def _first(words: int) -> int:
    return (words & -words).bit_length() - 1
