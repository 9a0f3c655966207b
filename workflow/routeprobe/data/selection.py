"""The parts of a dataset that the settings pick out: a limit's whole groups, and slices."""

import random
from collections import Counter
from collections.abc import Sequence

from routeprobe.core.errors import InputError
from routeprobe.data.records import Claim

MAX_SLICES = 50


def whole_groups(claims: Sequence[Claim], limit: int, seed: int) -> list[Claim]:
    """Return a seeded choice of whole groups with at most `limit` claims, in the claims' own order."""
    sizes = Counter(claim.group for claim in claims)
    kept, room = set(), limit
    for group in random.Random(seed).sample(list(sizes), len(sizes)):
        if sizes[group] <= room:
            kept.add(group)
            room -= sizes[group]
    if claims and not kept:
        raise InputError(f"a limit of {limit} claims is below the smallest group, which has {min(sizes.values())}")
    return [claim for claim in claims if claim.group in kept]


def require_few_slices(claims: Sequence[Claim], columns: Sequence[str]) -> None:
    """Refuse a column with too many values to slice by."""
    for column in columns:
        if (count := len({claim.columns.get(column) for claim in claims})) > MAX_SLICES:
            raise InputError(f"slices: {column} has {count:,} different values, and the limit is {MAX_SLICES}")
