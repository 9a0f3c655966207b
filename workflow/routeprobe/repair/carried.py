"""One model's repairs on the held-out half of the study's own data: what is left to ask, and what the replies give."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from routeprobe.answers.thinking import after_thinking
from routeprobe.asking.responder import Failure, Reply, Request
from routeprobe.causal.versions import code_identity
from routeprobe.config.conditions import Condition
from routeprobe.config.settings import Settings
from routeprobe.core.files import digest
from routeprobe.data.prompts.trial_templates import TrialTemplates
from routeprobe.data.records import Dataset
from routeprobe.data.split import split_of
from routeprobe.questions.phrases import answering_part
from routeprobe.remedies.record import replies_in, with_cost_of
from routeprobe.repair.landmarks import Landmarks
from routeprobe.repair.method import Answer, Repair
from routeprobe.repair.searches import Searched, Searches, searches_of_claims, searches_of_questions
from routeprobe.store.activations import ClaimsView
from routeprobe.trials.model_trials import ModelTrials
from routeprobe.trials.requests import Requests

_YES_OR_NO = re.compile(r"\W*(?:yes|no)\s*(?:[^\w\s]|\n|\Z)", re.IGNORECASE)
_NO_YES_OR_NO = "it only chooses between yes and no, and the model gave neither to a held-out question"
_NO_PREFIX = "it acts on the token after the answer's prefix, and no held-out response begins with that prefix"
_ALL_SEEN = "the sets that it was chosen on were cut from the tables of all held-out groups"


class Deployed(NamedTuple):
    """A repair with what it needs to find its place in a prompt."""

    repair: Repair
    answer: Answer
    landmarks: Landmarks | None
    """Only where it needs the claim and the evidence, so that equal repairs of two formats are asked once."""

    def key(self) -> str:
        """Return a hash of all that decides its effect."""
        code = code_identity({self.repair.method: type(self.repair)})
        return digest([code, *(part and part.model_dump_json() for part in self)])


class Carried(NamedTuple):
    """One search's winner of one method, on the held-out rows."""

    rows: dict[str, dict[str, Request | Reply]]
    """By format and id, what to ask, or the study's own reply where the repair leaves that as it is."""
    not_applied: frozenset[str] = frozenset()
    """The questions of its own format for which it has no meaning."""
    not_made: str = ""
    asked_first: dict[str, dict[str, Reply]] = {}
    """By format and id, the usual replies that a deployment needs in order to know that the repair applies."""


class ModelRepairs:
    """The repairs of one local model of a study."""

    def __init__(
        self,
        settings: Settings,
        model: str,
        templates: TrialTemplates,
        dataset: Dataset,
        answered: Mapping[str, ClaimsView],
        searched: Mapping[str, ClaimsView],
    ) -> None:
        """`answered` are the model's files by format, and `searched` those of its searches by condition."""
        self._settings, self._dataset, self._split = settings, dataset, split_of(dataset, settings)
        trials = ModelTrials(settings, model, templates, dataset, answered)
        self.replies, self.revision = trials.replies, trials.revision
        self.deployed: dict[str, Deployed] = {}
        """By the key that its requests hold, each repair that `carried` has met."""
        self.searches = {one: self._searches(one, answered, searched) for one in settings.intervened}
        self._formats = [one for one in settings.format_conditions if one.name in answered]
        self._usual = {
            format: {id: one for id, one in replies_in(answered[format.name]).items() if id in self._split.held_out}
            for format in self._formats
        }
        claims, requests = {claim.id: claim for claim in dataset.claims}, Requests(settings, templates, dataset)
        self._request = cache(lambda id, format: requests.under(claims[id], format))

    def left(self) -> list[Request]:
        """Return the requests that have no reply yet."""
        rows = (row for one in self._all() for by_id in one.rows.values() for row in by_id.values())
        return self.replies.missing([row for row in rows if isinstance(row, Request)])

    def responses(self, carried: Carried, not_asked: Failure) -> dict[str, dict[str, Reply | Failure]]:
        """Return a repair's responses by format and id, with `not_asked` for those that are missing."""

        def given(format: str, id: str) -> Reply | Failure:
            row, first = carried.rows[format][id], carried.asked_first.get(format, {}).get(id)
            found = row if isinstance(row, Reply) else self.replies.find(row) or not_asked
            return with_cost_of(found, first) if first and isinstance(found, Reply) else found

        return {format: {id: given(format, id) for id in by_id} for format, by_id in carried.rows.items()}

    def carried(self, format: Condition, search: Searched, method: str) -> Carried:
        """Return what becomes of each held-out row under a search's winner of this method."""
        if (repair := search.chosen.repairs.get(method)) is None:
            return Carried({}, not_made="it has no setting to try on this format and model")
        chosen, seen = self.searches[format].chosen, search.groups_seen(self._dataset, self._split)
        usual = {
            shown: {id: reply for id, reply in replies.items() if self._split.groups[id] not in seen}
            for shown, replies in self._usual.items()
        }
        if self._usual[format] and not usual[format]:
            return Carried({}, not_made=_ALL_SEEN)
        if usual[format] and (reason := self._why_meaningless(repair, list(usual[format].values()))):
            return Carried({}, not_made=reason)
        deployed = Deployed(repair, chosen.answer, chosen.landmarks if repair.needs_spans else None)
        self.deployed[key := deployed.key()] = deployed

        def row(shown: Condition, id: str, reply: Reply) -> Request | Reply:
            is_asked = self._applies(repair, reply) and _may_change(deployed, shown, reply)
            return self._request(id, shown)._replace(repair=key) if is_asked else reply

        rows = {shown.name: {id: row(shown, id, one) for id, one in own.items()} for shown, own in usual.items()}
        if not (repair.picks_answer and self._settings.asks_questions):
            return Carried(rows)
        first = {
            shown.name: {id: one for id, one in own.items() if self._applies(repair, one)}
            for shown, own in usual.items()
        }
        return Carried(rows, frozenset(usual[format].keys() - first[format.name].keys()), asked_first=first)

    def _all(self) -> Iterator[Carried]:
        for format, searches in self.searches.items():
            yield from (self.carried(format, one, method) for one in searches for method in one.chosen.repairs)

    def _searches(
        self, format: Condition, answered: Mapping[str, ClaimsView], searched: Mapping[str, ClaimsView]
    ) -> Searches:
        if not self._settings.asks_questions:
            return searches_of_claims(self._settings, format, searched)
        own = answered.get(format.name)
        return searches_of_questions(self._settings, format, searched, own, self._dataset, self._split)

    def _applies(self, repair: Repair, usual: Reply) -> bool:
        """A question counts as yes or no by the model's own response, so that no held-out answer is read."""
        if not (repair.picks_answer and self._settings.asks_questions):
            return True
        return _YES_OR_NO.match(answering_part(after_thinking("", usual.text) or "")) is not None

    def _why_meaningless(self, repair: Repair, usual: list[Reply]) -> str:
        if self._settings.asks_questions:
            return "" if any(self._applies(repair, reply) for reply in usual) else _NO_YES_OR_NO
        if not repair.picks_answer or repair.is_ceiling:
            return ""
        prefix = _unspaced(self._settings.answers.for_claims.prefix)
        return "" if any(_unspaced(reply.text).startswith(prefix) for reply in usual) else _NO_PREFIX


def _may_change(deployed: Deployed, shown: Condition, usual: Reply) -> bool:
    repair, written = deployed.repair, usual.response_tokens
    if repair.is_ceiling:
        return True
    ends_before_answer = written is not None and written <= deployed.answer.prefix_length
    return not (repair.is_idle(has_image=bool(shown.image)) or (repair.picks_answer and ends_before_answer))


def _unspaced(text: str) -> str:
    return "".join(text.split())
