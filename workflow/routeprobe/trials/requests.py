"""What each trial asks of the model."""

from routeprobe.asking.responder import Request
from routeprobe.config.conditions import Condition
from routeprobe.config.settings import Settings
from routeprobe.data.prompts.building import Prompt, build_prompts
from routeprobe.data.prompts.templates import Template
from routeprobe.data.prompts.trial_templates import CELL, TrialTemplates, table_condition
from routeprobe.data.records import Claim, Dataset
from routeprobe.questions.numbers import as_number

ENLARGEMENT = 1.4
"""Of each side, which doubles the pixels."""
_READING_TOKENS, _TRANSCRIPTION_TOKENS = 16, 512
"""The least that these get, as a study may allow only the few tokens of a verdict."""


class Requests:
    """Builds the trials' requests as the study builds its own prompts."""

    def __init__(self, settings: Settings, templates: TrialTemplates, dataset: Dataset) -> None:
        self._settings, self._templates, self._dataset = settings, templates, dataset
        self._limit, self.table = settings.generation.max_new_tokens, table_condition(settings)

    def under(self, claim: Claim, condition: Condition) -> Request:
        """The claim or question as the study asks it under this condition."""
        return Request(self._prompt(claim, condition, self._templates.answering[condition.name]), self._limit)

    def enlarged(self, claim: Claim, condition: Condition) -> Request:
        """The same, with its images at more pixels."""
        return self.under(claim, condition)._replace(scale=ENLARGEMENT)

    def cell(self, claim: Claim, condition: Condition, name: str) -> Request:
        """The question about one cell, on the claim's own evidence."""
        question, template = self._templates.read.replace(CELL, name), self._templates.reading[condition.name]
        wants_number = self._settings.asks_questions and as_number(claim.label)
        limit = self._limit if wants_number else max(self._limit, _READING_TOKENS)
        return Request(self._asking(claim, condition, template, question), limit)

    def transcription(self, claim: Claim, condition: Condition) -> Request:
        """The request to write the claim's image out as a table."""
        prompt = self._asking(claim, condition, self._templates.transcribing, self._templates.transcribe)
        return Request(prompt, max(self._limit, _TRANSCRIPTION_TOKENS))

    def on_text(self, claim: Claim, text: str) -> Request:
        """The claim or question with this text where its table would stand."""
        request = self.under(claim, self.table)
        return request._replace(prompt=_with_part(request.prompt, "table", text))

    def _asking(self, claim: Claim, condition: Condition, template: Template, question: str) -> Prompt:
        prompt = self._prompt(claim.model_copy(update={"options": ()}), condition, template)
        return _with_part(prompt, "claim", question)

    def _prompt(self, claim: Claim, condition: Condition, template: Template) -> Prompt:
        settings = self._settings
        return build_prompts(self._dataset, [claim], condition, template, settings.dataset, settings.answers)[0]


def _with_part(prompt: Prompt, kind: str, text: str) -> Prompt:
    return prompt._replace(parts=tuple((own, text if own == kind else before) for own, before in prompt.parts))
