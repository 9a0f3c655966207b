"""What the model is shown for each claim under each condition."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from routeprobe.answers.kind import AnswerKind
from routeprobe.config.conditions import CHART_FORMATS, TABLE, Condition, Role
from routeprobe.config.settings import DatasetSettings
from routeprobe.data.prompts.mismatch import mismatched_sources
from routeprobe.data.prompts.table_text import benchmark_table_text, table_text
from routeprobe.data.prompts.templates import PLACEHOLDER, Template
from routeprobe.data.records import Claim, Dataset
from routeprobe.data.sources.scitab import CHART_CAPTION, CHART_CLAIM

_TABLE_MENTION = re.compile(r"\b(?:(T)|t)able(s?\s*\d)")
_BENCHMARK_TABLE_MENTION = re.compile(r"\b(T)able( \d)")


class Prompt(NamedTuple):
    """What a model is shown for one claim, before its chat template, with the code of the claim's label."""

    claim_id: str
    label: int
    group: str
    paired: bool
    system: str
    parts: tuple[tuple[str, str], ...]
    """The user's turn as (kind, text). The kinds are template, claim, caption, and table for any textual evidence."""
    image: str | None

    def text_of(self, kind: str) -> str:
        """The text of the first part of this kind, or nothing."""
        return next((text for part_kind, text in self.parts if part_kind == kind), "")


def build_prompts(
    dataset: Dataset,
    claims: Sequence[Claim],
    condition: Condition,
    template: Template,
    settings: DatasetSettings,
    kind: AnswerKind,
) -> list[Prompt]:
    """A prompt for each claim under the condition."""
    sources = claims
    if condition.role is Role.MISMATCHED and condition.format:
        sources = mismatched_sources(claims, condition.format, settings.seed)
    return [
        Prompt(
            claim.id,
            kind.code(claim.label),
            claim.group,
            condition.role is Role.SETS or claim.id in dataset.paired,
            template.system,
            _parts(claim, source, condition, template, settings.is_benchmark),
            source.images[condition.image] if condition.image else None,
        )
        for claim, source in zip(claims, sources, strict=True)
    ]


def _parts(
    claim: Claim, source: Claim, condition: Condition, template: Template, is_benchmark: bool
) -> tuple[tuple[str, str], ...]:
    words, caption = claim.claim, source.caption
    if condition.image in CHART_FORMATS and not condition.text:
        if is_benchmark:
            words, caption = claim.columns.get(CHART_CLAIM, words), source.columns.get(CHART_CAPTION, caption)
        words, caption = _as_figure(words, is_benchmark), _as_figure(caption, is_benchmark)
    values = {"claim": words, "table": _evidence_text(source, condition, is_benchmark)}
    # Splitting the template once keeps a claim's own braces from being read as placeholders.
    pieces = PLACEHOLDER.split(template.user)
    parts = [(piece, values[piece]) if place % 2 else ("template", piece) for place, piece in enumerate(pieces)]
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
