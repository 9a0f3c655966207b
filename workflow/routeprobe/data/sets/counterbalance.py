"""Recognise claims whose wording alone, and whose evidence alone, say nothing about the label."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import combinations

import numpy as np

MIN_SETS = 8
"""The fewest sets that can be diagnosed."""


def in_whole_sets(
    groups: Iterable[Hashable], wordings: Iterable[Hashable], evidence: Iterable[Hashable], labels: Iterable[Hashable]
) -> np.ndarray:
    """Return (claims,): whether each one's group is two wordings by two pieces of evidence, with the labels crossed."""
    claims, members = list(zip(groups, wordings, evidence, labels, strict=True)), defaultdict(list)
    for group, *claim in claims:
        members[group].append(claim)
    whole = {group for group, four in members.items() if _is_crossed(four)}
    return np.array([group in whole for group, *_ in claims], bool)


def is_mostly_sets(is_whole: np.ndarray) -> bool:
    """Return whether whole sets hold more than half of the claims, so that they can stand for the study."""
    return bool(2 * is_whole.sum() > len(is_whole))


def has_own_sets(is_whole: np.ndarray) -> bool:
    """Return whether a study's whole sets are the diagnosis's, so that none are drawn.

    A small study that is mostly sets counts too, or one broken claim would cost it more than all its other model work.
    """
    return is_mostly_sets(is_whole) or bool(is_whole.sum() >= 4 * MIN_SETS)


def _is_crossed(claims: list[list[Hashable]]) -> bool:
    # Each of the three has two levels, and each two of them meet in all four ways.
    return len(claims) == 4 and all(
        len(set(first)) == len(set(second)) == 2 and len(set(zip(first, second, strict=True))) == 4
        for first, second in combinations(zip(*claims, strict=True), 2)
    )
