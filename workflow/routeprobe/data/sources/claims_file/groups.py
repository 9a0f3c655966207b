"""Give each claim without a group the group of the claims that share its evidence."""

from collections.abc import Hashable, Sequence

from routeprobe.data.records import NO_TABLE, Claim, Table


def with_default_groups(claims: Sequence[Claim], evidence: Sequence[Sequence[Hashable]]) -> list[Claim]:
    """The claims, each with a group. `evidence` holds, for each claim, what it is shown besides its table."""
    shared = [
        [*other] if claim.table == NO_TABLE else [claim.table, *other]
        for claim, other in zip(claims, evidence, strict=True)
    ]
    roots = _first_linked(shared)
    taken = {claim.group for claim in claims}

    def unused(name: str) -> str:
        while name in taken:
            name += "'"
        return name

    grouped = [(claim, root) for claim, root in zip(claims, roots, strict=True) if claim.group][::-1]
    given: dict[Table, str] = {claim.table: claim.group for claim, _ in grouped if claim.table != NO_TABLE}
    names = {root: claim.group for claim, root in grouped}
    # Every table takes a number, so that joining two of them renames no other.
    tables, others = set(given), 0
    for claim, root in zip(claims, roots, strict=True):
        if claim.table != NO_TABLE:
            tables.add(claim.table)
            names.setdefault(root, unused(f"table {len(tables)}"))
        elif root not in names:
            others += 1
            names[root] = unused(f"evidence {others}")
    return [
        claim.model_copy(update={"group": claim.group or given.get(claim.table) or names[root]})
        for claim, root in zip(claims, roots, strict=True)
    ]


def _first_linked(evidence: Sequence[Sequence[Hashable]]) -> list[int]:
    """For each claim, the first claim that a chain of shared evidence leads to."""
    parents = list(range(len(evidence)))

    def root(place: int) -> int:
        while parents[place] != place:
            parents[place] = parents[parents[place]]
            place = parents[place]
        return place

    first_use: dict[Hashable, int] = {}
    for place, pieces in enumerate(evidence):
        for piece in pieces:
            earlier, later = sorted((root(place), root(first_use.setdefault(piece, place))))
            parents[later] = earlier
    return [root(place) for place in range(len(evidence))]
