"""Which claims or questions show evidence that an adapter was tuned on, and so can't be evidence for it."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from routeprobe.config.settings import Settings
from routeprobe.config.tuned import NOTE, note_in
from routeprobe.core.errors import InputError
from routeprobe.core.files import digest
from routeprobe.data.records import Claim, Dataset


def evidence_hashes(claims: Iterable[Claim]) -> list[str]:
    """Return hashes of what these claims show, by which another study knows the same charts."""
    return sorted({one for claim in claims for one in _hashes(claim)})


def seen_ids(claims: Sequence[Claim], seen: Collection[str]) -> set[str]:
    """Return the ids in every group that shows evidence with one of these hashes."""
    known = set(seen)
    groups = {claim.group for claim in claims if not known.isdisjoint(_hashes(claim))}
    return {claim.id for claim in claims if claim.group in groups}


def leave_out_seen(dataset: Dataset, settings: Settings) -> None:
    """Take out of the dataset what the adapters in `dataset.unseen_by` were trained or chosen on."""
    hashes = []
    for folder in settings.dataset.unseen_by:
        if (note := note_in(folder)) is None:
            raise InputError(f"dataset.unseen_by: {folder} is no adapter that routeprobe tuned, as it lacks a {NOTE}")
        hashes += note.seen
    if not hashes:
        return
    seen, count = seen_ids(dataset.claims, hashes), len(dataset.claims)
    if dataset.paired <= seen:
        raise InputError("dataset.unseen_by: the adapters were tuned on all of this dataset, so nothing is left")
    dataset.claims = [claim for claim in dataset.claims if claim.id not in seen]
    dataset.paired -= seen
    dataset.table_only = {id: why for id, why in dataset.table_only.items() if id not in seen}
    for log in dataset.logs.values():
        log.responses = {id: response for id, response in log.responses.items() if id not in seen}
    noun = "questions" if dataset.has_questions else "claims"
    dataset.notes.append(
        f"All scores are of the {len(dataset.claims):,} of {count:,} {noun} "
        "whose evidence the tuned models were neither trained nor chosen on."
    )


def _hashes(claim: Claim) -> Iterator[str]:
    yield from map(digest, claim.all_images)
    if claim.table.rows:
        yield claim.table.key
    elif not claim.all_images:
        yield digest([claim.group, claim.claim])
