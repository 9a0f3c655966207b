"""One model's answers with its stored replies: what the trials have found, and what is left to ask."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from routeprobe.asking.replies import Replies
from routeprobe.asking.responder import Failure, Reply, Request
from routeprobe.config.conditions import Condition, Role
from routeprobe.config.settings import Settings
from routeprobe.data.prompts.trial_templates import TrialTemplates
from routeprobe.data.records import Dataset
from routeprobe.served.responder import find_reply
from routeprobe.served.responder import identity as served_identity
from routeprobe.store.activations import ClaimsView
from routeprobe.trials.answers import Answer, answers_in
from routeprobe.trials.procedure import Lookup, Procedure, sample_of
from routeprobe.trials.records import Explained
from routeprobe.trials.requests import Requests

_NOT_ASKED = Failure("it has not been asked yet")
_ANY_WRONG_ANSWER = Answer("?", "?", is_right=False, is_right_in_substance=False, is_cut=False)
_ANY_WRONG_NUMBER = Reply("-987654321 or rather = -123456789", "end")
"""It passes both for a misreading and for a transcription, after which most is asked."""


def is_read_by_trials(condition: Condition) -> bool:
    """Whether the trials explain or reuse the answers under this condition."""
    return condition.role in (Role.FORMAT, Role.CLAIM_ONLY)


class ModelTrials:
    """The trials of one model of a study."""

    def __init__(
        self,
        settings: Settings,
        model: str,
        templates: TrialTemplates,
        dataset: Dataset,
        files: Mapping[str, ClaimsView],
    ) -> None:
        """`files` are the model's own, by condition."""
        self._settings, self._model, self._files = settings, model, files
        self._claims = {claim.id: claim for claim in dataset.claims}
        self._requests = Requests(settings, templates, dataset)
        self.answers = {name: answers_in(file, self._claims, settings.answers) for name, file in files.items()}

    @property
    def revision(self) -> str:
        """That of the weights which gave the answers."""
        return str(next(iter(self._files.values())).attributes["revision"])

    @cached_property
    def replies(self) -> Replies:
        """What the model that made the files has replied so far."""
        entry, output = self._settings.model_registry[self._model], Path(self._settings.output)
        if entry.is_served:
            return Replies(output, served_identity(entry, self._settings.generation))
        # A file without images outlives a change of the images' options, and still records the old ones.
        with_images = [self._files[one.name] for one in self._settings.image_conditions if one.name in self._files]
        return Replies(output, _identity([*with_images, *self._files.values()][0]))

    def find(self, request: Request) -> Reply | Failure | None:
        """What came of a request, as it counts in a result, or None if it was never made."""
        is_served = self._model in self._settings.served_models
        return find_reply(self.replies, request) if is_served else self.replies.find(request)

    def explained(self, condition: Condition, why_not_asked: str = "") -> dict[str, Explained]:
        """By id, a format's answers that are wrong in substance and a sample of the others, with their trials."""
        not_asked = Failure(why_not_asked) if why_not_asked else _NOT_ASKED
        return {one.id: one for one in self._run(condition, lambda request: self.find(request) or not_asked)}

    def left(self) -> list[Request]:
        """The requests that can be made now. Their replies may call for more."""
        return self._wanted(_NOT_ASKED)

    def most_requests(self) -> int:
        """How many requests are left at most."""
        return len(self._wanted(_ANY_WRONG_NUMBER))

    def _wanted(self, otherwise: Reply | Failure) -> list[Request]:
        wanted = []

        def look_up(request: Request) -> Reply | Failure:
            wanted.append(request)
            return (not self.replies.missing([request]) and self.replies.find(request)) or otherwise

        for condition in self._settings.format_conditions:
            list(self._run(condition, look_up))
        return self.replies.missing(wanted)

    def _run(self, condition: Condition, look_up: Lookup) -> Iterator[Explained]:
        # The scoring rule has no say in this choice, so that changing it asks nothing.
        answers = self.answers.get(condition.name, {})
        procedure = Procedure(self._settings, self._requests, self.answers, look_up)
        sample = sample_of(answers, self._settings)
        for id, answer in answers.items():
            if id in sample or not answer.is_right_in_substance:
                yield procedure.explain(self._claims[id], condition, answer)


def requests_unanswered(settings: Settings, templates: TrialTemplates, dataset: Dataset) -> list[Request]:
    """The requests that the trials would make for a model that has not answered yet, were all its answers wrong."""
    wanted = {}

    def look_up(request: Request) -> Reply:
        prompt = request.prompt
        wanted[prompt.parts, prompt.images, request.scale] = request
        return _ANY_WRONG_NUMBER

    shown = {
        one: dataset.questions_under(one) if settings.asks_questions else dataset.paired_claims
        for one in filter(is_read_by_trials, settings.conditions)
    }
    known = {one.name: {claim.id: _ANY_WRONG_ANSWER for claim in claims} for one, claims in shown.items()}
    procedure = Procedure(settings, Requests(settings, templates, dataset), known, look_up)
    for condition in settings.format_conditions:
        for claim in shown[condition]:
            procedure.explain(claim, condition, _ANY_WRONG_ANSWER)
    return list(wanted.values())


def _identity(file: ClaimsView) -> object:
    """All that decided the file's responses besides their prompts and their limit. It is known without the weights."""
    attributes, decoding = file.attributes, file.json_attribute("decoding")
    decoding.pop("max_new_tokens")
    adapter, images = file.json_attribute("fingerprint").get("adapter"), json.loads(attributes["image_options"])
    return [attributes["revision"], adapter, attributes["dtype"], images, decoding]
