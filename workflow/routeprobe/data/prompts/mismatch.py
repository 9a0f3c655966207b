"""Give each claim another group's evidence."""

import random
from collections.abc import Callable, Hashable, Sequence

from routeprobe.config.conditions import Format
from routeprobe.core.errors import InputError
from routeprobe.data.records import NO_TABLE, Claim


def can_mismatch(claims: Sequence[Claim], format: Format) -> bool:
    """Whether the claims have enough groups and different evidence for each to be shown another's."""
    shown = [_shown(claim, format) for claim in claims]
    varies = all(len(set(pieces)) > 1 for pieces in zip(*shown, strict=True))
    return varies and len({claim.group for claim in claims}) > 1


def mismatched_sources(claims: Sequence[Claim], format: Format, seed: int) -> list[Claim]:
    """For each claim, the claim whose evidence it is shown. Twins share their wrong evidence."""

    def piece(claim: Claim) -> Hashable:
        return claim.table if format.is_made_from_table and claim.table != NO_TABLE else _shown(claim, format)

    pieces: dict[str, dict[Hashable, Claim]] = {}
    for claim in claims:
        pieces.setdefault(claim.group, {}).setdefault(piece(claim), claim)
    places = {(group, key): place for group, own in pieces.items() for place, key in enumerate(own)}
    # One cycle through all groups is one to one, and leaves no group with its own evidence.
    cycle = random.Random(f"mismatch/{seed}").sample(list(pieces), len(pieces))
    positions = {group: position for position, group in enumerate(cycle)}

    def source(claim: Claim) -> Claim:
        def first(is_other: Callable[[Claim], bool]) -> Claim | None:
            for step in range(1, len(cycle) + 1):
                donors = list(pieces[cycle[positions[claim.group] - step]].values())
                start = places[claim.group, piece(claim)] % len(donors)
                if found := next(filter(is_other, donors[start:] + donors[:start]), None):
                    return found
            return None

        def looks_other(donor: Claim) -> bool:
            return all(own != theirs for own, theirs in zip(_shown(claim, format), _shown(donor, format), strict=True))

        # Where a table stands in several groups, the search goes on round the cycle.
        found = first(lambda donor: piece(donor) != piece(claim) and looks_other(donor)) or first(looks_other)
        found = found or next((donor for donor in claims if _shown(donor, format) != _shown(claim, format)), None)
        if found is None:
            raise InputError(f"the chosen claims all have the same {format.name} evidence. Raise interventions.claims.")
        return found

    return list(map(source, claims))


def _shown(claim: Claim, format: Format) -> tuple[Hashable, ...]:
    image = [claim.images[format.image]] if format.image else []
    text = [claim.columns[format.text_column] if format.text_column else claim.table] if format.text else []
    return (*image, *text)
