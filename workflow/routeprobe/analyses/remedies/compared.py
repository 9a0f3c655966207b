"""Each remedy's held-out responses beside the model's own, scored by one rule whatever their source."""

from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from routeprobe.analyses import declared
from routeprobe.analyses.remedies.source import RemedySource
from routeprobe.asking.responder import Failure, Reply
from routeprobe.data.prepare import prepared_dataset
from routeprobe.data.records import Dataset
from routeprobe.data.split import split_of
from routeprobe.remedies.record import Remedied, replies_in
from routeprobe.results.base import BaseResults
from routeprobe.results.errors import explanations
from routeprobe.results.questions import QuestionResults
from routeprobe.trials.answers import Answer, scored
from routeprobe.trials.records import Cause, Explained


class Pair(NamedTuple):
    """One held-out claim or question, answered without a remedy and with it."""

    id: str
    group: str
    before: Answer
    after: Answer
    replies: tuple[Reply, Reply]
    cause: Cause | None
    """Why the wrong one of the two is wrong, or the first where both are. None where both are right."""


class Compared(NamedTuple):
    """A remedy's record, with its answers on the held-out rows that got both responses."""

    record: Remedied
    pairs: list[Pair]
    failures: dict[str, Failure]
    """By id, the held-out rows for which a request failed."""
    others: dict[str, list[Pair]]
    """By each other format that it was tried on."""


@lru_cache(maxsize=4)
def comparisons(results: BaseResults) -> list[Compared]:
    """Return every remedy that is on, by model and then by format. There are none without the dataset."""
    if (dataset := _dataset_behind(results)) is None:
        return []
    scorer, formats = _Scorer(results, dataset), [one.name for one in results.settings.format_conditions]
    sources = sorted((one for one in declared(RemedySource) if one.applies(results.settings)), key=lambda s: s.place)
    records = [record for source in sources for record in source.records(results, dataset, scorer.split)]
    records.sort(key=lambda record: (results.models.index(record.model), formats.index(record.format)))
    return list(map(scorer.compared, records))


def _dataset_behind(results: BaseResults) -> Dataset | None:
    """Activations on claims may have been copied here without their dataset, or beside another."""
    if isinstance(results, QuestionResults):
        return results.dataset
    if (dataset := prepared_dataset(results.output)) is None:
        return None
    known = {(one.id, results.settings.answers.for_claims.code(one.label), one.group) for one in dataset.claims}
    files = (sources[results.formats[0].name].open(results.output) for sources in results.study.activations.values())
    rows = (zip(*(file.read(name).tolist() for name in ("claim_id", "label", "group")), strict=True) for file in files)
    return dataset if all(map(known.issuperset, rows)) else None


class _Scorer:
    def __init__(self, results: BaseResults, dataset: Dataset) -> None:
        self._results, self.split = results, split_of(dataset, results.settings)
        self._claims = {claim.id: claim for claim in dataset.claims if claim.id in self.split.held_out}
        self._explained = {
            (one.model, one.condition.name): {answer.id: answer for answer in (*one.wrong, *one.sample)}
            for one in explanations(results)
        }
        self._own, self._scored = cache(self._own_replies), cache(self._score)

    def compared(self, record: Remedied) -> Compared:
        if record.not_made:
            return Compared(record, [], {}, {})
        failures = {
            id: given
            for responses in (record.before or {}, record.responses)
            for id, given in responses.get(record.format, {}).items()
            if id in self._claims and isinstance(given, Failure)
        }
        pairs = {format: found for format in record.responses if (found := list(self._pairs(record, format)))}
        return Compared(record, pairs.pop(record.format, []), failures, pairs)

    def _pairs(self, record: Remedied, format: str) -> Iterator[Pair]:
        """Rows that are not held out are passed over, whatever a source hands in."""
        usual = self._own(record.model, format) if record.before is None else record.before.get(format, {})
        explained = self._explained.get((record.model, format), {})
        for id in self._claims:
            first, second = usual.get(id), record.responses[format].get(id)
            if isinstance(first, Reply) and isinstance(second, Reply):
                before, after = self._scored(id, first), self._scored(id, second)
                cause = _cause(before, after, explained.get(id))
                yield Pair(id, self.split.groups[id], before, after, (first, second), cause)

    def _own_replies(self, model: str, format: str) -> Mapping[str, Reply | Failure]:
        return replies_in(self._results.study.activations[model][format].open(self._results.output))

    def _score(self, id: str, reply: Reply) -> Answer:
        return scored(self._results.settings.answers, self._claims[id], reply.text, reply.stop_reason)


def _cause(before: Answer, after: Answer, explained: Explained | None) -> Cause | None:
    """A broken answer takes the cause that the trials would have given it, where it was in their sample."""
    if before.is_right and after.is_right:
        return None
    if (after if before.is_right else before).is_right_in_substance:
        return Cause.FORM
    return explained.cause if explained else Cause.UNEXPLAINED
