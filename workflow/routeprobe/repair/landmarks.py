"""Find a prompt's end, claim and evidence in bare token ids, by the tokens that stood around them in the study.

In a notebook the model is handed nothing else, and no tokenizer is at hand.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from pydantic import BaseModel

_AROUND, _CLOSING = 8, 4
Tokens = tuple[int, ...]


class Places(NamedTuple):
    """The positions of one prompt's parts."""

    length: int
    """Where the prompt ends, and the forced answer begins."""
    image: list[int]
    claim: range
    evidence: range

    @classmethod
    def of(cls, ids: Sequence[int], image_token: int, claim: range, evidence: range) -> Self:
        """Return the places of the prompt with these token ids."""
        return cls(len(ids), [place for place, id in enumerate(ids) if id == image_token], claim, evidence)


class Landmarks(BaseModel):
    """The tokens around each boundary of a prompt. There are a few forms, as a token may span a boundary."""

    image_token: int
    has_image: bool
    endings: list[Tokens]
    before_claim: list[Tokens]
    after_claim: list[Tokens]
    before_text: list[Tokens]
    after_text: list[Tokens]
    """Around evidence that is given as text."""
    image_closers: list[int]
    finds_spans: bool = True
    """False if they misplace the claim or the evidence in one of the study's own prompts."""

    @classmethod
    def learn(cls, prompts: Sequence[tuple[Tokens, Places]], image_token: int, has_text: bool) -> Self:
        """Return the landmarks of the study's prompts, given each one's token ids and places."""

        def before(boundaries: Iterable[int]) -> list[Tokens]:
            pairs = zip(prompts, boundaries, strict=True)
            return sorted({ids[max(0, place - _AROUND) : place] for (ids, _), place in pairs})

        def after(boundaries: Iterable[int]) -> list[Tokens]:
            return sorted({ids[place : place + _AROUND] for (ids, _), place in zip(prompts, boundaries, strict=True)})

        spans, has_image = [places for _, places in prompts], bool(prompts[0][1].image)
        closers = [ids[at.image[-1] + 1 : at.evidence.stop] for ids, at in prompts if not has_text]
        learnt = cls(
            image_token=image_token,
            has_image=has_image,
            endings=sorted({ids[max(len(ids) - _CLOSING, at.claim.stop, at.evidence.stop) :] for ids, at in prompts}),
            before_claim=before(at.claim.start for at in spans),
            after_claim=after(at.claim.stop for at in spans),
            before_text=[] if has_image else before(at.evidence.start for at in spans),
            after_text=after(at.evidence.stop for at in spans) if has_text else [],
            image_closers=sorted({id for ids in closers for id in ids}),
        )
        learnt.finds_spans = all(learnt.locate(ids) == places for ids, places in prompts)
        return learnt

    def locate(self, ids: Tokens) -> Places | None:
        """Return the places in these token ids, or None without the prompt's end. A span that is not found is empty."""
        if not (length := max((found.stop for found in _matches(ids, self.endings)), default=0)):
            return None
        ids = ids[:length]
        places = Places.of(ids, self.image_token, range(0), range(0))
        if not self.finds_spans or bool(places.image) != self.has_image:
            return places
        claim = _between(ids, self.before_claim, self.after_claim)
        return places._replace(claim=claim, evidence=self._evidence(ids, places.image))

    def _evidence(self, ids: Tokens, image: list[int]) -> range:
        if not image:
            return _between(ids, self.before_text, self.after_text)
        if self.after_text:
            return _until(ids, image[0], self.after_text)
        later = range(image[-1] + 1, len(ids))
        return range(image[0], next((place for place in later if ids[place] not in self.image_closers), len(ids)))


def _matches(ids: Tokens, forms: Sequence[Tokens]) -> Iterator[range]:
    known = set(forms)
    for size in {len(form) for form in forms if form}:
        yield from (range(at, at + size) for at in range(len(ids) - size + 1) if ids[at : at + size] in known)


def _between(ids: Tokens, before: Sequence[Tokens], after: Sequence[Tokens]) -> range:
    return _until(ids, max((found.stop for found in _matches(ids, before)), default=len(ids)), after)


def _until(ids: Tokens, start: int, after: Sequence[Tokens]) -> range:
    return range(start, min((found.start for found in _matches(ids, after) if found.start > start), default=start))
