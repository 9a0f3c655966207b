"""Whether a dataset holds claims or questions, which decides the study that is made of it."""

from routeprobe.config.parse import as_questions
from routeprobe.config.settings import Settings


def with_subject(settings: Settings) -> Settings:
    """The settings, as those of a study of questions where the user's own file holds questions."""
    is_open = settings.dataset.source == "custom" and not settings.asks_questions
    return as_questions(settings) if is_open and _holds_questions(settings) else settings


def _holds_questions(settings: Settings) -> bool:
    return False
