"""The rules by which benchmarks score a response. They keep their quirks, so that a score equals the published one."""

from collections.abc import Callable

from routeprobe.questions.stated import Stated

TOLERANCE = 0.05
"""The share of the stated number by which a response may miss it."""


def relaxed(response: str, answer: str) -> bool:
    """ChartQA's rule: a number within 5%, where `12%` is 0.12. An answer of 0, and all else, is compared as text."""
    given, stated = _as_float(response), _as_float(answer)
    if given is None or not stated:
        return exact(response, answer)
    return abs(given - stated) / abs(stated) <= TOLERANCE


def exact(response: str, answer: str) -> bool:
    """Whether the two are one text, in any letter case."""
    return response.lower() == answer.lower()


def anls(response: str, answer: str) -> bool:
    """Whether the normalised Levenshtein similarity of DocVQA and InfographicVQA reaches its threshold of a half."""
    given, stated = (" ".join(text.lower().split()) for text in (response, answer))
    longer = max(len(given), len(stated))
    # The distance is at least the difference in length, which spares a long response the comparison.
    return 2 * abs(len(given) - len(stated)) <= longer and 2 * edit_distance(given, stated) <= longer


RULES: dict[str, Callable[[str, str], bool]] = {"relaxed": relaxed, "exact": exact, "anls": anls}


def is_right(rule: str, response: str, stated: Stated) -> bool:
    """Whether the benchmark's rule accepts the response. For a choice it wants the letter, alone or as in `B. Oak`."""
    response = response.strip()
    if stated.options:
        return exact(response, stated.answer) or response.startswith(f"{stated.answer}.")
    return any(RULES[rule](response, one.answer) for one in stated.accepted)


def edit_distance(one: str, other: str) -> int:
    """The fewest insertions, deletions and replacements of a character that turn one text into the other."""
    row = list(range(len(other) + 1))
    for place, letter in enumerate(one, start=1):
        above, row = row, [place]
        for column, theirs in enumerate(other):
            row.append(min(row[-1] + 1, above[column + 1] + 1, above[column] + (letter != theirs)))
    return row[-1]


def _as_float(text: str) -> float | None:
    try:
        return float(text.rstrip("%")) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None
