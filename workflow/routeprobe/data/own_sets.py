"""The study's own claims that are counterbalanced sets in one format."""

from routeprobe.config.conditions import Format
from routeprobe.data.records import Claim, Dataset
from routeprobe.data.sets.counterbalance import has_own_sets, in_whole_sets


def own_sets(dataset: Dataset, format: Format) -> list[Claim]:
    """Return the claims of the whole sets, or none where they are too few or drawn sets stand in for them."""
    if dataset.sets and format.is_made_from_table:
        return []
    claims = dataset.paired_claims
    texts = (claim.columns[format.text_column] if format.text_column else claim.table for claim in claims)
    evidence = [
        (format.image and claim.images[format.image], format.text and text)
        for claim, text in zip(claims, texts, strict=True)
    ]
    groups, wordings, labels = zip(*((claim.group, claim.claim, claim.label) for claim in claims), strict=True)
    is_whole = in_whole_sets(groups, wordings, evidence, labels)
    return [claim for claim, kept in zip(claims, is_whole, strict=True) if kept] if has_own_sets(is_whole) else []
