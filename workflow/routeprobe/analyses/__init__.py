"""Each module here declares tables, figures or an intervention, and is found by being here."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from routeprobe.analyses.intervention import Intervention
from routeprobe.config.settings import Settings
from routeprobe.outputs.kinds import Output
from routeprobe.outputs.sections import Section

Declared = TypeVar("Declared")


@cache
def _declared() -> list[object]:
    modules = [import_module(found.name) for found in pkgutil.walk_packages(__path__, f"{__name__}.")]
    return [item for module in modules for item in getattr(module, "DECLARED", [])]


def declared(kind: type[Declared]) -> list[Declared]:
    """Return all that the modules declare of this kind."""
    return [item for item in _declared() if isinstance(item, kind)]


def all_outputs() -> list[Output[Any]]:
    """Return every declared output, in the order in which each section shows them."""
    return sorted((item for item in _declared() if isinstance(item, Output)), key=lambda output: output.place)


def outputs_of(section: Section, settings: Settings) -> list[Output[Any]]:
    """Return the section's outputs that apply to these settings."""
    if section.is_on_questions != settings.asks_questions or not section.applies(settings):
        return []
    own = [output for output in all_outputs() if output.section is section]
    return [output for output in own if (settings.local_models or not output.needs_states) and output.applies(settings)]


def interventions(settings: Settings) -> list[Intervention]:
    """Return the declared interventions that these settings turn on."""
    return [item for item in declared(Intervention) if item.applies(settings)]
