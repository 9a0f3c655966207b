"""The one split of a study's own data, on which every remedy is chosen and scored. No label or answer can move it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from routeprobe.config.settings import Settings
from routeprobe.core.files import digest
from routeprobe.data.records import Claim, Dataset
from routeprobe.data.selection import whole_groups
from routeprobe.stats.folds import group_codes

_VALIDATION_SHARE = 0.25
"""Of the groups that are not held out."""


class Split(NamedTuple):
    """The ids of the claims or questions on each side. Half of the groups are held out."""

    training: frozenset[str]
    validation: frozenset[str]
    held_out: frozenset[str]
    groups: dict[str, str]
    """By id, its group's name. Groups that share a chart count as one, under the first of their names."""


def split_of(dataset: Dataset, settings: Settings) -> Split:
    """Return the split of the claims that have every format, or of all questions. With one group, none is held out."""
    claims, seed = dataset.paired_claims, settings.dataset.seed
    groups = _joined_groups(claims)
    in_order = sorted(set(groups.values()), key=lambda group: digest([seed, group]))
    chosen_on, held_out = _sides_of_repair_search(claims, groups, settings)
    free = [group for group in in_order if group not in chosen_on and group not in held_out]
    held_out.update(free[: max(0, len(in_order) // 2 - len(held_out))])
    rest = [group for group in in_order if group not in held_out]
    validation = set(rest[: max(1, round(_VALIDATION_SHARE * len(rest)))] if len(rest) > 1 else ())
    sides = (set(rest) - validation, validation, held_out)
    training_ids, validation_ids, held_out_ids = (frozenset(id for id in groups if groups[id] in s) for s in sides)
    return Split(training_ids, validation_ids, held_out_ids, groups)


def held_out_half(groups: Sequence[str], seed: int) -> np.ndarray:
    """Return for each of a repair search's claims whether it is in the half of their groups that is held out."""
    codes = group_codes(np.array(groups))
    count = codes.max() + 1
    return np.random.default_rng([seed, 4]).permutation(count)[codes] < count // 2


def _sides_of_repair_search(
    claims: Sequence[Claim], groups: dict[str, str], settings: Settings
) -> tuple[set[str], set[str]]:
    """The groups that a search among claims chooses on, and those that it holds out. Stored searches stay valid."""
    seed, limit = settings.dataset.seed, settings.interventions.claims
    sizes = np.unique([claim.group for claim in claims], return_counts=True)[1]
    if settings.asks_questions or not claims or sizes.min() > limit:
        return set(), set()
    searched = whole_groups(claims, limit, seed)
    sides = list(zip(searched, held_out_half([claim.group for claim in searched], seed), strict=True))
    chosen_on = {groups[claim.id] for claim, is_held_out in sides if not is_held_out}
    return chosen_on, {groups[claim.id] for claim, _ in sides} - chosen_on


def _joined_groups(claims: Sequence[Claim]) -> dict[str, str]:
    showing: dict[object, set[str]] = defaultdict(set)
    for claim in claims:
        for evidence in _evidence(claim):
            showing[evidence].add(claim.group)
    joined = {claim.group: claim.group for claim in claims}

    def first(group: str) -> str:
        while joined[group] != group:
            joined[group] = joined[joined[group]]
            group = joined[group]
        return group

    for sharing in showing.values():
        names = set(map(first, sharing))
        joined |= dict.fromkeys(names, min(names))
    return {claim.id: first(claim.group) for claim in claims}


def _evidence(claim: Claim) -> Iterator[object]:
    """Images are named by their content, so a copy under another name is the same chart."""
    yield from claim.all_images
    if claim.table.rows:
        yield claim.table.columns, claim.table.rows
