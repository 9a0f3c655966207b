"""One model's tuning in one format: its rows, its folders and its stored replies. It needs no torch."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from routeprobe.asking.replies import Replies
from routeprobe.asking.responder import Request
from routeprobe.config.conditions import Condition
from routeprobe.config.settings import Settings
from routeprobe.config.tuned import TuningNote, adapter_folder, note_in
from routeprobe.core.digests import file_digest
from routeprobe.core.files import digest
from routeprobe.data.prompts.trial_templates import TrialTemplates
from routeprobe.data.records import Claim, Dataset
from routeprobe.data.split import split_of
from routeprobe.store.activations import ClaimsView
from routeprobe.trials.model_trials import ModelTrials
from routeprobe.trials.requests import Requests

# Raise it only when a release changes the adapters: users pay for that in GPU hours.
VERSION = 1
TUNING = "tuning"
"""The name of the remedy and of its table."""
WEIGHTS = "adapter_model.safetensors"
_MOST_VALIDATION = 256
_REFUSAL = "not_made.txt"


def why_not_tuned(settings: Settings, model: str) -> str:
    """Return a clause that says why the settings alone rule this model out, or nothing."""
    entry = settings.model_registry[model]
    if entry.is_served:
        return "a served model has no weights here"
    if entry.adapter and Path(entry.adapter).resolve().is_relative_to(Path(settings.output).resolve()):
        return "it is itself a result of this study's tuning"
    return ""


def saved_tunings(public: Path) -> Path:
    """Return the folder that holds, by key, every tuning that was begun for this public folder."""
    return public.parent / ".saved" / public.name


class Tuning:
    """All that is known of a tuning without its model."""

    def __init__(
        self,
        settings: Settings,
        model: str,
        condition: Condition,
        templates: TrialTemplates,
        dataset: Dataset,
        files: Mapping[str, ClaimsView],
    ) -> None:
        """`files` are the untuned model's, by condition."""
        self.settings, self.model, self.condition, self.dataset = settings, model, condition, dataset
        self.template, self.requests = templates.answering[condition.name], Requests(settings, templates, dataset)
        self.untuned = ModelTrials(settings, model, templates, dataset, files)
        self.split, self.public = split_of(dataset, settings), adapter_folder(settings, model, condition.name)
        self.training = self._shown(self.split.training, condition)
        by_lot = sorted(self._shown(self.split.validation, condition), key=lambda claim: digest(claim.group))
        self.validation = by_lot[:_MOST_VALIDATION]

    @cached_property
    def key(self) -> str:
        """A hash of all that decides the adapter. No held-out row is among that."""
        settings, rows = self.settings, [self.training, self.validation]
        return digest(
            [
                VERSION,
                self.untuned.replies.folder.name,
                settings.tuning.model_dump(exclude={"enabled", "formats", "compare"}, exclude_defaults=True),
                [list(map(self._recorded, side)) for side in rows],
                [settings.answers.model_dump(), settings.dataset.seed, settings.diagnosis.shape[0]],
            ]
        )

    @property
    def folder(self) -> Path:
        """Holds the work on this tuning, and at its end the adapter in `saved`."""
        return saved_tunings(self.public) / self.key

    @property
    def saved(self) -> Path:
        """The finished adapter, which stays when other settings give `public` another."""
        return self.folder / "adapter"

    @property
    def note(self) -> TuningNote | None:
        """That of the finished adapter."""
        return note_in(self.saved)

    @property
    def refusal(self) -> Path:
        """The file in which the job says why the model can't be tuned."""
        return self.folder / _REFUSAL

    @property
    def why_not_made(self) -> str:
        """A clause that says why it can't be made, or nothing."""
        if not (self.training and self.validation):
            return "the training or the validation groups have nothing in this format"
        return self.refusal.read_text() if self.refusal.exists() else ""

    @property
    def is_published(self) -> bool:
        """Whether the public folder holds the finished adapter."""
        note, weights = self.note, self.public / WEIGHTS
        return bool(note and note == note_in(self.public) and weights.exists() and file_digest(weights) == note.weights)

    @property
    def is_done(self) -> bool:
        """Whether a job would have nothing to do."""
        return bool(self.why_not_made) or (self.is_published and not self.left())

    def held_out(self) -> dict[str, dict[str, Request]]:
        """Return by format and id what the tuned model is asked."""
        return {
            condition.name: {one.id: self.requests.under(one, condition) for one in shown}
            for condition in self.settings.format_conditions
            if (shown := self._shown(self.split.held_out, condition))
        }

    def replies(self, note: TuningNote) -> Replies:
        """Return what the model has replied with this adapter."""
        return Replies(Path(self.settings.output), [self.untuned.replies.folder.name, note.weights])

    def left(self) -> list[Request]:
        """Return the held-out requests that the adapter has yet to answer. One that changes nothing has none."""
        if not ((note := self.note) and note.chosen):
            return []
        return self.replies(note).missing([one for by_id in self.held_out().values() for one in by_id.values()])

    def _recorded(self, claim: Claim) -> list[object]:
        request = self.requests.under(claim, self.condition)
        return [request.prompt.recorded, request.max_new_tokens, claim.also_right, claim.table.key]

    def _shown(self, ids: frozenset[str], condition: Condition) -> list[Claim]:
        answered = self.untuned.answers.get(condition.name, {})
        return [claim for claim in self.dataset.claims if claim.id in ids and claim.id in answered]
