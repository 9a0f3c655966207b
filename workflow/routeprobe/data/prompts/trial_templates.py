"""The templates of the trials that explain a wrong answer. They are the study's own wherever those can serve."""

import re
from pathlib import Path
from typing import NamedTuple

from routeprobe.answers.kind import AnswerKind
from routeprobe.config.conditions import CLAIM_ONLY, TABLE, Condition
from routeprobe.config.settings import Settings
from routeprobe.core.errors import InputError
from routeprobe.core.files import read_text
from routeprobe.data.prompts.templates import SHIPPED_PROMPTS, Template, load_template, question_template_name

CELL = "{cell}"


class TrialTemplates(NamedTuple):
    """All the wording that the trials use."""

    answering: dict[str, Template]
    """By condition: each format, the table, and no evidence."""
    reading: dict[str, Template]
    """By format, what the question about a cell is put into."""
    read: str
    """That question."""
    transcribing: Template
    transcribe: str


def table_condition(settings: Settings) -> Condition:
    """The condition that shows the table as text, which need not be among the study's formats."""
    return Condition.of(settings.known_formats[TABLE])


def load_trial_templates(settings: Settings) -> TrialTemplates:
    """The trials' templates for a study, checked to hold their placeholders."""
    formats, path = settings.format_conditions, Path(settings.prompts.read or SHIPPED_PROMPTS / "read.txt")
    answering = {one.name: load_template(settings, one) for one in (*formats, table_condition(settings), CLAIM_ONLY)}
    read = read_text(path).strip()
    if CELL not in read or re.search(r"\{(?:claim|question|table)\}", read):
        raise InputError(f"prompts.read: {path} should be one question with {CELL}, and no other placeholder")
    system = answering[CLAIM_ONLY.name].system
    if isinstance(kind := settings.answers, AnswerKind) and (
        not settings.prompts.system or _asks_verdict(system, kind)
    ):
        system = ""
    reading = {one.name: _for_a_cell(settings, one, answering[one.name], system) for one in formats}
    transcribe = read_text(SHIPPED_PROMPTS / "transcribe.txt").strip()
    return TrialTemplates(answering, reading, read, Template(system, "{claim}", False), transcribe)


def _for_a_cell(settings: Settings, condition: Condition, own: Template, system: str) -> Template:
    """A template for claims asks for a verdict, unless its author wrote `prompts.read` for it and it names none."""
    kind = settings.answers
    if not isinstance(kind, AnswerKind) or (settings.prompts.read and not _asks_verdict(own.user, kind)):
        return own._replace(system=system)
    user = read_text(SHIPPED_PROMPTS / f"{question_template_name(condition)}.txt").strip()
    return own._replace(system=system, user=user.replace("{question}", "{claim}"))


def _asks_verdict(text: str, kind: AnswerKind) -> bool:
    names_both = all(re.search(rf"\b{re.escape(kind.written(label))}\b", text, re.I) for label in kind.labels)
    return names_both or kind.choices in text or re.search(r"\b(?:true or false|yes or no)\b", text, re.I) is not None
