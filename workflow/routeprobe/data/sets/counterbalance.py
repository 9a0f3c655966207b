"""Recognise claims whose wording alone, and whose evidence alone, say nothing about the label."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import combinations


def is_counterbalanced(
    groups: Iterable[Hashable], wordings: Iterable[Hashable], evidence: Iterable[Hashable], labels: Iterable[Hashable]
) -> bool:
    """Whether every group is two wordings by two pieces of evidence, with the labels crossed."""
    members = defaultdict(list)
    for group, *claim in zip(groups, wordings, evidence, labels, strict=True):
        members[group].append(claim)
    return bool(members) and all(map(_is_crossed, members.values()))


def _is_crossed(claims: list[list[Hashable]]) -> bool:
    # Each of the three has two levels, and each two of them meet in all four ways.
    return len(claims) == 4 and all(
        len(set(first)) == len(set(second)) == 2 and len(set(zip(first, second, strict=True))) == 4
        for first, second in combinations(zip(*claims, strict=True), 2)
    )
