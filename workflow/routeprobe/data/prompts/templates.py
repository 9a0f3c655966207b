"""Which prompt template a condition uses, read from its file."""

import re
from pathlib import Path
from typing import NamedTuple

from routeprobe.answers.binary import BINARY
from routeprobe.config.conditions import BUILT_IN_FORMATS, Condition, Role
from routeprobe.config.settings import Settings
from routeprobe.core.errors import InputError
from routeprobe.core.files import SHIPPED, read_text

PLACEHOLDER = re.compile(r"\{(claim|table)\}")
SHIPPED_PROMPTS = SHIPPED / "resources/prompts"
_ASKS_FOR_A_WORD = "Answer the question with a single word."
_ASKS_FOR_A_LETTER = "Answer with the option's letter from the given choices directly."


class Template(NamedTuple):
    """A system message, and a user's turn with placeholders."""

    system: str
    user: str
    has_caption: bool

    def for_a_choice(self) -> "Template":
        """The same, asking for an option's letter where it asks for a single word."""
        return self._replace(user=self.user.replace(_ASKS_FOR_A_WORD, _ASKS_FOR_A_LETTER))


def load_template(settings: Settings, condition: Condition) -> Template:
    """The condition's template, checked to hold the placeholders that it needs."""
    own, name = _choice(settings, condition)
    if settings.asks_questions:
        name = question_template_name(condition)
    path = Path(own or SHIPPED_PROMPTS / f"{name}.txt")
    user = read_text(path).strip()
    words, slot = "{question}" if settings.asks_questions else "{claim}", "{table}"
    if settings.asks_questions:
        if "{claim}" in user:
            raise InputError(f"the dataset holds questions, so the prompt template {path} needs {words} for {{claim}}")
        user = user.replace(words, "{claim}")
    elif not own:
        user = user.replace(BINARY.choices, settings.answers.for_claims.choices)
    if condition.format and condition.format.name not in BUILT_IN_FORMATS:
        user, slot = user.replace("{text}", "{table}"), "{text}"
    found = PLACEHOLDER.findall(user)
    if sorted(found) != (["claim", "table"] if condition.text else ["claim"]):
        wanted = f"{words} once and {slot} once" if condition.text else f"{words} once, and no {slot}"
        raise InputError(f"the prompt template {path} should hold {wanted}")
    if condition.image and found == ["claim", "table"]:
        raise InputError(f"the prompt template {path} should have {slot} before {words}, next to the image")
    system_file = settings.prompts.system or (None if settings.asks_questions else SHIPPED_PROMPTS / "system.txt")
    system = read_text(Path(system_file)).strip() if system_file else ""
    return Template(system, user, settings.prompts.chart_captions and bool(condition.image) and not condition.text)


def question_template_name(condition: Condition) -> str:
    """The name of the template that is shipped for a question under this condition."""
    return "question_on_text" if condition.text else "question"


def _choice(settings: Settings, condition: Condition) -> tuple[str | None, str]:
    """The user's own file, if any, and the name of the one that is shipped for claims."""
    prompts, format = settings.prompts, condition.format
    if format is None:
        return prompts.claim_only, "claim_only"
    if condition.role is Role.CHAIN_OF_THOUGHT:
        return prompts.chain_of_thought, "chain_of_thought"
    if format.text is None:
        return format.prompt or prompts.chart, "chart"
    if format.image:
        return format.prompt, "text_and_image" if format.text_column else "table_and_image"
    if format.text_column:
        return format.prompt, "text"
    return format.prompt or prompts.table, "benchmark_table" if settings.dataset.is_benchmark else "table"
