"""How drawn sets are put to a model: as claims, or in a study of questions as questions with a yes or a no."""

from collections.abc import Sequence

from routeprobe.answers.binary import Binary
from routeprobe.answers.kind import AnswerKind
from routeprobe.config.conditions import Condition
from routeprobe.config.settings import Settings
from routeprobe.data.prompts.building import Prompt, build_prompts
from routeprobe.data.prompts.templates import Template
from routeprobe.data.records import Claim, Dataset

YES, NO = "Yes", "No"
_AS_QUESTION = " Is this true? Answer yes or no."


def set_answers(settings: Settings) -> AnswerKind:
    """Return the kind of answer that the study's drawn sets take."""
    if settings.asks_questions:
        return Binary(supported=YES, refuted=NO, prefix=settings.answers.prefix or "")
    return settings.answers.for_claims


def set_prompts(
    dataset: Dataset, claims: Sequence[Claim], condition: Condition, template: Template, settings: Settings
) -> list[Prompt]:
    """Return the prompts of a drawn set's claims, in the format's own template. Each label is 0 or 1."""
    if not settings.asks_questions:
        return build_prompts(dataset, claims, condition, template, settings.dataset, settings.answers, deal=None)
    questions = [claim.model_copy(update={"claim": claim.claim + _AS_QUESTION}) for claim in claims]
    prompts = build_prompts(dataset, questions, condition, template, settings.dataset, set_answers(settings), deal=None)
    # Every margin is that of yes against no, whichever is right, as a claim's is.
    return [prompt._replace(answer=YES, foil=NO) for prompt in prompts]
