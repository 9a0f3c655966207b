"""Give each claim another group's evidence.

The groups stand in a ring, and each is shown the evidence of the one before it. A group's place is a seeded hash of its
evidence, so the order of the rows plays no part, and a new group changes only what the next one is shown.
"""

import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from routeprobe.config.conditions import Format
from routeprobe.core.errors import InputError
from routeprobe.core.files import digest
from routeprobe.data.records import NO_TABLE, Claim
from routeprobe.data.sources.scitab import CHART_CAPTION

Deal = Mapping[str, float]
"""By hash, the places from 0 to 1 that a study keeps from an earlier release. Any other hash is its own place."""


class _Card(NamedTuple):
    """A claim's evidence, with a hash for each level at which it is put in order."""

    claim: Claim
    shown: tuple[str, ...]
    piece: str
    """Its table, where the format is made from that. So all such formats are dealt alike."""
    hashes: tuple[str, str, str]
    """Of its group, of its piece within that, and of its copy of the piece, which may have its own caption or chart."""


def can_mismatch(claims: Sequence[Claim], format: Format) -> bool:
    """Whether the claims have enough groups and different evidence for each to be shown another's."""
    shown = [_shown(claim, format) for claim in claims]
    varies = all(len(set(pieces)) > 1 for pieces in zip(*shown, strict=True))
    return varies and len({claim.group for claim in claims}) > 1


def mismatched_sources(claims: Sequence[Claim], format: Format, seed: int, deal: Deal) -> list[Claim]:
    """For each claim, the claim whose evidence it is shown. Twins share their wrong evidence."""
    cards = _cards(claims, format, seed)

    def places(card: _Card) -> list[float]:
        return [deal.get(one, int(one, 16) / 16 ** len(one)) for one in card.hashes]

    pieces: dict[str, dict[str, _Card]] = {}
    for card in sorted(cards, key=places):
        pieces.setdefault(card.claim.group, {}).setdefault(card.piece, card)
    # One ring of all groups is one to one, and leaves no group with its own evidence.
    ring = [list(own.values()) for own in pieces.values()]
    seats = {card.hashes[1]: (group, piece) for group, own in enumerate(ring) for piece, card in enumerate(own)}

    def source(card: _Card) -> Claim:
        group, piece = seats[card.hashes[1]]

        def first(is_other: Callable[[_Card], bool]) -> _Card | None:
            for step in range(1, len(ring) + 1):
                donors = ring[group - step]
                start = piece % len(donors)
                if found := next(filter(is_other, donors[start:] + donors[:start]), None):
                    return found
            return None

        def looks_other(donor: _Card) -> bool:
            return all(own != theirs for own, theirs in zip(card.shown, donor.shown, strict=True))

        # Where a table stands in several groups, the search goes on round the ring.
        found = first(lambda donor: donor.piece != card.piece and looks_other(donor)) or first(looks_other)
        found = found or min((c for c in cards if c.shown != card.shown), key=lambda c: places(c)[-1], default=None)
        if found is None:
            raise InputError(f"the chosen claims all have the same {format.name} evidence. Raise interventions.claims.")
        return found.claim

    return list(map(source, cards))


def deal_by_rows(claims: Sequence[Claim], format: Format, seed: int) -> dict[str, float]:
    """The deal of earlier releases, which follows from the number of groups and the order of the rows."""
    cards = _cards(claims, format, seed)
    groups = list(dict.fromkeys(card.hashes[0] for card in cards))
    ring = random.Random(f"mismatch/{seed}").sample(groups, len(groups))
    deal = {group: place / len(ring) for place, group in enumerate(ring)}
    return deal | {one: row / len(cards) for row, card in reversed(list(enumerate(cards))) for one in card.hashes[1:]}


def _cards(claims: Sequence[Claim], format: Format, seed: int) -> list[_Card]:
    shown = [_shown(claim, format) for claim in claims]
    pieces = [
        claim.table.key if format.is_made_from_table and claim.table != NO_TABLE else digest(own)
        for claim, own in zip(claims, shown, strict=True)
    ]
    groups, cards = _group_hashes(claims, pieces, seed), []
    for claim, own, piece in zip(claims, shown, pieces, strict=True):
        held = [groups[claim.group], piece]
        copy = [*held, own, claim.caption, claim.columns.get(CHART_CAPTION)]
        cards.append(_Card(claim, own, piece, (held[0], digest(held), digest(copy))))
    return cards


def _group_hashes(claims: Sequence[Claim], pieces: Sequence[str], seed: int) -> dict[str, str]:
    """By name. Groups with the same evidence are numbered by their wordings, so that they stand apart in the ring."""
    members: dict[str, list[tuple[str, str]]] = {}
    for claim, piece in zip(claims, pieces, strict=True):
        members.setdefault(claim.group, []).append((piece, claim.claim))
    hashes, seen = {}, Counter[tuple[str, ...]]()
    for group in sorted(members, key=lambda group: sorted(members[group])):
        evidence = tuple(sorted({piece for piece, _ in members[group]}))
        seen[evidence] += 1
        hashes[group] = digest([seed, evidence, seen[evidence]])
    return hashes


def _shown(claim: Claim, format: Format) -> tuple[str, ...]:
    # The claims of an earlier run, from which a deal is kept, may lack a format that has been added since.
    image = [claim.images.get(format.image, "")] if format.image else []
    text = [claim.columns.get(format.text_column, "") if format.text_column else claim.table.key] if format.text else []
    return (*image, *text)
