"""One model's prompt remedies on the held-out rows: what is left to ask, and what the stored replies give."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from routeprobe.answers.kind import AnswerKind
from routeprobe.asking.responder import Failure, Reply, Request
from routeprobe.config.conditions import Condition
from routeprobe.config.settings import Settings
from routeprobe.core.files import read_text
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.prompts.trial_templates import TrialTemplates
from routeprobe.data.records import Claim, Dataset
from routeprobe.data.split import split_of
from routeprobe.remedies.prompted import (
    Asked,
    Attempt,
    LargerImage,
    Lookup,
    PromptRemedy,
    remedies_in,
    with_texts,
)
from routeprobe.remedies.record import Remedied, replies_in, with_cost_of
from routeprobe.store.activations import ClaimsView
from routeprobe.trials.model_trials import ModelTrials
from routeprobe.trials.requests import Requests

_NOT_ASKED = Failure("it has not been asked yet")
_PLACEHOLDERS = {"table": "{table}", "caption": "{caption}", "options": "\n{options}"}


class HeldOutRows:
    """The held-out claims or questions of each format, as a remedy is shown them."""

    def __init__(self, settings: Settings, templates: TrialTemplates, dataset: Dataset) -> None:
        self._settings, self._requests = settings, Requests(settings, templates, dataset)
        self._dataset, self._held_out = dataset, split_of(dataset, settings).held_out
        self._rows: dict[Condition, dict[str, tuple[Asked, Prompt]]] = {}

    def attempts(self, remedy: PromptRemedy, condition: Condition, look_up: Lookup) -> dict[str, Attempt]:
        """Return what came of the remedy for each row, by id. There are none in a format that it can't be tried on."""
        assert condition.format

        # A local engine also measures the forced answer. That takes no part in the response, or in the reply's key.
        def for_engine(own: Prompt, request: Request) -> Reply | Failure:
            prompt = request.prompt._replace(label=own.label, answer=own.answer, foil=own.foil)
            return look_up(request._replace(prompt=prompt))

        rows = {} if remedy.why_not(condition.format) else self._of(condition)
        return {id: remedy.attempt(asked, partial(for_engine, own)) for id, (asked, own) in rows.items()}

    def wanted(self, find: Callable[[Request], Reply | Failure | None], are_all_useful: bool = False) -> list[Request]:
        """Return the requests that can be made now. With `are_all_useful`, also those that their replies may bring."""
        wanted = []

        def look_up(request: Request) -> Reply | Failure:
            wanted.append(request)
            any_transcription = Reply(f"1 and 2 in {request.prompt.images}", "end")
            return find(request) or (any_transcription if are_all_useful else _NOT_ASKED)

        for remedy in remedies_in(self._settings):
            for condition in self._settings.format_conditions:
                self.attempts(remedy, condition, look_up)
        return wanted

    def deployment(self, remedy: PromptRemedy, condition: Condition) -> tuple[str, tuple[str, ...]]:
        """Return how to use the remedy, and its prompts with placeholders: for open questions, then for choices."""
        examples = {bool(asked.options): asked for asked, _ in self._of(condition).values()}
        texts = _PLACEHOLDERS | {"claim": "{question}" if self._settings.asks_questions else "{claim}"}
        general = [
            one._replace(usual=with_texts(one.usual, **texts), on_text=with_texts(one.on_text, **texts))
            for _, one in sorted(examples.items())
        ]
        prompts = [_as_text(request.prompt) for one in general for request in remedy.requests(one)]
        return remedy.deploy(general[0]) if general else "", tuple(dict.fromkeys(prompts))

    def _of(self, condition: Condition) -> dict[str, tuple[Asked, Prompt]]:
        if condition not in self._rows:
            dataset = self._dataset
            claims = dataset.questions_under(condition) if self._settings.asks_questions else dataset.paired_claims
            self._rows[condition] = {one.id: self._row(one, condition) for one in claims if one.id in self._held_out}
        return self._rows[condition]

    def _row(self, claim: Claim, condition: Condition) -> tuple[Asked, Prompt]:
        requests, kind = self._requests, self._settings.answers
        own = (requests.under(claim, condition), requests.transcription(claim, condition), requests.on_text(claim, ""))
        asked = Asked(claim.claim, claim.options, kind if isinstance(kind, AnswerKind) else None, *map(_blind, own))
        return asked, own[0].prompt


class ModelRemedies:
    """The prompt remedies of one model of a study."""

    def __init__(
        self,
        settings: Settings,
        model: str,
        templates: TrialTemplates,
        dataset: Dataset,
        files: Mapping[str, ClaimsView],
    ) -> None:
        """`files` are the model's own, by format."""
        self._settings, self._model, self._files = settings, model, files
        self._rows = HeldOutRows(settings, templates, dataset)
        trials = ModelTrials(settings, model, templates, dataset, files)
        self.replies = trials.replies
        """The store that the trials use too, so that a request which both make is asked once."""
        self.revision, self._find = trials.revision, trials.find
        self.enlarging = self.replies.folder / "enlarging.json"
        """The options under which a local model's processor takes the larger image, as its job found them."""

    @property
    def lacks_enlarging(self) -> bool:
        """Whether those options are wanted, and have not been written down."""
        settings = self._settings
        is_tried = settings.image_conditions and any(isinstance(one, LargerImage) for one in remedies_in(settings))
        return bool(is_tried) and self._model in settings.local_models and not self.enlarging.exists()

    def left(self) -> list[Request]:
        """The requests that can be made now. Their replies may call for more."""
        return self.replies.missing(self._rows.wanted(self.replies.find))

    def most_requests(self) -> int:
        """How many requests are left at most."""

        def find(request: Request) -> Reply | Failure | None:
            return None if self.replies.missing([request]) else self.replies.find(request)

        return len(self.replies.missing(self._rows.wanted(find, are_all_useful=True)))

    def records(self, why_not_asked: str = "") -> Iterator[Remedied]:
        """Yield a record for each remedy and format. Its harm is what the same change does to the other formats."""
        not_asked, formats = Failure(why_not_asked) if why_not_asked else _NOT_ASKED, self._settings.format_conditions
        find, usual = self._find, {one.name: replies_in(self._files[one.name]) for one in formats}
        for remedy in remedies_in(self._settings):
            tried = {one.name: self._rows.attempts(remedy, one, lambda r: find(r) or not_asked) for one in formats}
            responses = {name: _responses(attempts, usual[name]) for name, attempts in tried.items() if attempts}
            for condition in formats:
                assert condition.format
                named, own = Remedied(self._model, condition.name, remedy.name, remedy.label), tried[condition.name]
                if reason := remedy.why_not(condition.format):
                    yield named._replace(not_made=reason)
                    continue
                deploy, prompts = self._rows.deployment(remedy, condition)
                if isinstance(remedy, LargerImage) and self.enlarging.exists():
                    deploy += " Then call the model's processor with these options, which lift its own limit."
                    prompts += (
                        f"processor(text=text, images=images, images_kwargs={json.loads(read_text(self.enlarging))})",
                    )
                yield named._replace(
                    responses=responses,
                    workings={id: one.working for id, one in own.items()},
                    fell_back=frozenset(id for id, one in own.items() if one.falls_back),
                    deploy=deploy,
                    snippets=prompts,
                )


def most_requests_unanswered(settings: Settings, templates: TrialTemplates, dataset: Dataset) -> int:
    """How many requests the remedies make at most for a model that has no replies yet."""
    wanted = HeldOutRows(settings, templates, dataset).wanted(lambda request: None, are_all_useful=True)
    return len({(one.prompt.parts, one.prompt.images, one.scale) for one in wanted})


def _responses(attempts: Mapping[str, Attempt], usual: Mapping[str, Reply]) -> dict[str, Reply | Failure]:
    """A row that the study itself got no response to has nothing to be compared with."""
    return {
        id: with_cost_of(usual[id], one.given) if one.falls_back and isinstance(one.given, Reply) else one.given
        for id, one in attempts.items()
        if id in usual
    }


def _blind(request: Request) -> Request:
    return request._replace(prompt=request.prompt._replace(label=1, answer="", foil=""))


def _as_text(prompt: Prompt) -> str:
    user = "".join(text for _, text in prompt.parts)
    return f"System: {prompt.system}\n\nUser: {user}" if prompt.system else user
