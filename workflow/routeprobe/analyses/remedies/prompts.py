"""The remedies that need only prompts, as a source of the table."""

from collections.abc import Iterator

from pydantic import TypeAdapter

from routeprobe.analyses.remedies.source import RemedySource
from routeprobe.config.settings import Settings
from routeprobe.data.prompts.trial_templates import TrialTemplates
from routeprobe.data.records import Dataset
from routeprobe.data.split import Split
from routeprobe.remedies.model_remedies import ModelRemedies
from routeprobe.remedies.record import Remedied
from routeprobe.results.base import BaseResults

SOURCE_NAME, PROMPTS_TABLE = "prompts", "remedy_prompts"


def are_on(settings: Settings) -> bool:
    """Whether the study tries the prompt remedies."""
    return bool(settings.remedies.enabled)


def records(results: BaseResults, dataset: Dataset, split: Split) -> Iterator[Remedied]:
    """Yield each model's prompt remedies, from its stored replies."""
    planned, settings = results.study.remedies[SOURCE_NAME], results.settings
    templates = TypeAdapter(TrialTemplates).validate_python(planned.details["templates"])
    for model, sources in results.study.activations.items():
        files = {one.name: sources[one.name].open(results.output) for one in settings.format_conditions}
        remedies = ModelRemedies(settings, model, templates, dataset, files)
        yield from remedies.records(planned.why_not_asked.get(model, ""))


DECLARED = [RemedySource(applies=are_on, records=records, place=1)]
