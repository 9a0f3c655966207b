"""What the model is shown for each claim under each condition."""

import re
from collections.abc import Sequence
from types import MappingProxyType
from typing import NamedTuple

from routeprobe.answers.kind import AnswerKind, AnswerSettings
from routeprobe.config.conditions import CHART_FORMATS, TABLE, Condition, Role
from routeprobe.config.settings import DatasetSettings
from routeprobe.data.prompts.foils import foil_in
from routeprobe.data.prompts.mismatch import Deal, deal_by_rows, mismatched_sources
from routeprobe.data.prompts.table_text import benchmark_table_text, table_text
from routeprobe.data.prompts.templates import PLACEHOLDER, Template
from routeprobe.data.records import Claim, Dataset
from routeprobe.data.sources.scitab import CHART_CAPTION, CHART_CLAIM
from routeprobe.questions.turning import turned

_TABLE_MENTION = re.compile(r"\b(?:(T)|t)able(s?\s*\d)")
_BENCHMARK_TABLE_MENTION = re.compile(r"\b(T)able( \d)")
Parts = tuple[tuple[str, str], ...]


class Prompt(NamedTuple):
    """What a model is shown for a claim or a question, before its chat template. A question's label is 1."""

    claim_id: str
    label: int
    group: str
    paired: bool
    system: str
    parts: Parts
    """The user's turn as (kind, text). The kinds are template, claim, options, caption, and table for any evidence."""
    image: str | None
    further_images: tuple[str, ...] = ()
    answer: str = ""
    """A question's stated answer as it is shown, so with its options' turned letters where those are turned."""
    foil: str = ""

    @property
    def images(self) -> tuple[str, ...]:
        """The names of all its images, in order."""
        return (self.image, *self.further_images) if self.image else ()

    @property
    def recorded(self) -> tuple[object, ...]:
        """What a fingerprint holds of it. Those that are stored for claims end with the image."""
        return self if self.answer else self[: self._fields.index("image") + 1]

    def text_of(self, kind: str) -> str:
        """The text of the first part of this kind, or nothing."""
        return next((text for part_kind, text in self.parts if part_kind == kind), "")


def build_prompts(
    dataset: Dataset,
    claims: Sequence[Claim],
    condition: Condition,
    template: Template,
    settings: DatasetSettings,
    kind: AnswerSettings,
    deal: Deal | None = MappingProxyType({}),
) -> list[Prompt]:
    """A prompt for each claim or question under the condition. With no `deal`, evidence is mismatched by rows."""
    if not isinstance(kind, AnswerKind):
        return [_question_prompt(question, condition, template) for question in claims]
    sources = claims
    if condition.role is Role.MISMATCHED and condition.format:
        deal = deal_by_rows(claims, condition.format, settings.seed) if deal is None else deal
        sources = mismatched_sources(claims, condition.format, settings.seed, deal)
    return [
        Prompt(
            claim.id,
            kind.code(claim.label),
            claim.group,
            condition.role is Role.SETS or claim.id in dataset.paired,
            template.system,
            _claim_parts(claim, source, condition, template, settings.is_benchmark),
            source.images[condition.image] if condition.image else None,
        )
        for claim, source in zip(claims, sources, strict=True)
    ]


def _question_prompt(question: Claim, condition: Condition, template: Template) -> Prompt:
    stated = turned(question.stated) if condition.role is Role.TURNED else question.stated
    asked = [("claim", question.with_hint)]
    if stated.options:
        lines = (f"\n{letter}. {option}" for letter, option in zip(stated.letters, stated.options, strict=True))
        asked, template = [*asked, ("options", "".join(lines))], template.for_a_choice()
    return Prompt(
        question.id,
        1,
        question.group,
        True,
        template.system,
        _filled(template, asked, _evidence_text(question, condition, False), question.caption, False),
        question.images[condition.image] if condition.image else None,
        question.further_images.get(condition.image or "", ()),
        stated.answer,
        foil_in(question.table, stated),
    )


def _claim_parts(claim: Claim, source: Claim, condition: Condition, template: Template, is_benchmark: bool) -> Parts:
    words, caption = claim.claim, source.caption
    if condition.image in CHART_FORMATS and not condition.text:
        if is_benchmark:
            words, caption = claim.columns.get(CHART_CLAIM, words), source.columns.get(CHART_CAPTION, caption)
        words, caption = _as_figure(words, is_benchmark), _as_figure(caption, is_benchmark)
    return _filled(template, [("claim", words)], _evidence_text(source, condition, is_benchmark), caption, is_benchmark)


def _filled(template: Template, asked: list[tuple[str, str]], evidence: str, caption: str, is_benchmark: bool) -> Parts:
    values = {"claim": asked, "table": [("table", evidence)]}
    # Splitting the template once keeps a claim's own braces from being read as placeholders.
    pieces = enumerate(PLACEHOLDER.split(template.user))
    parts = [part for place, piece in pieces for part in (values[piece] if place % 2 else [("template", piece)])]
    if template.has_caption and caption:
        before, after = ("Image Caption:\n", "\n\n") if is_benchmark else ("Image Caption: ", "\n")
        parts[:0] = [("template", before), ("caption", caption), ("template", after)]
    return tuple(parts)


def _evidence_text(source: Claim, condition: Condition, is_benchmark: bool) -> str:
    if not (condition.format and condition.text):
        return ""
    if condition.format.text_column:
        return source.columns[condition.text]
    if is_benchmark and condition.text == TABLE:
        return benchmark_table_text(source.table, source.caption)
    return table_text(source.table, source.caption, condition.text)


def _as_figure(text: str, is_benchmark: bool) -> str:
    mention = _BENCHMARK_TABLE_MENTION if is_benchmark else _TABLE_MENTION
    return mention.sub(lambda match: ("Figure" if match[1] else "figure") + match[2], text)
