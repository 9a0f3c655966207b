"""The kinds of drawn set that the wrong answers in a model's file call for."""

from collections.abc import Collection

from routeprobe.answers.thinking import after_thinking
from routeprobe.config.settings import Settings
from routeprobe.data.records import Dataset
from routeprobe.data.sets.choice import skills_called_for
from routeprobe.store.activations import ClaimsView


def skills_of_errors(settings: Settings, dataset: Dataset, file: ClaimsView, unread: Collection[str] = ()) -> list[str]:
    """Return the skills with the most errors first. The questions whose ids are `unread` have no say."""
    rows = zip(*(file.read(name).tolist() for name in ("claim_id", "prompt", "response")), strict=True)
    said = {id: after_thinking(prompt, response) or "" for id, prompt, response in rows if id not in unread}
    questions = [question for question in dataset.claims if question.id in said]
    return skills_called_for(settings, dataset, questions, [said[question.id] for question in questions])
