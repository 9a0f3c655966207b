"""What an intervention declares. One job runs any of them, and does the loading, saving and resuming."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from routeprobe.causal.trials import Trials
from routeprobe.config.conditions import Condition
from routeprobe.config.settings import Settings
from routeprobe.data.prompts.building import Prompt
from routeprobe.outputs.sections import CAUSAL, Section
from routeprobe.results.results import Results, Row
from routeprobe.store.activations import ClaimsView
from routeprobe.store.runs import Run


class Intervention:
    name: ClassVar[str]
    """Also its setting under `interventions`, and its folder."""
    section: ClassVar[Section] = CAUSAL

    def applies(self, settings: Settings) -> bool:
        return bool(getattr(settings.interventions, self.name))

    def conditions(self, settings: Settings) -> list[Condition]:
        """It has a run for each."""
        return settings.intervened

    def also_shown(self, settings: Settings, condition: Condition) -> list[Condition]:
        """Further conditions whose prompts a run needs."""
        return []

    def method(self, settings: Settings) -> dict[str, Any]:
        """The settings that decide its numbers."""
        return {}

    def trials(self, run: Run, prompts: Sequence[list[Prompt]]) -> Trials:
        """Given the prompts of the run's own condition, then of those that are also shown."""
        raise NotImplementedError

    def summary(self, results: Results, claims: ClaimsView) -> Iterator[Row]:
        """The table's rows for one run."""
        raise NotImplementedError

    def rows(self, results: Results) -> Iterator[Row]:
        for model, sources in results.study.interventions[self.name].items():
            for format, source in sources.items():
                for row in self.summary(results, results.open(model, source)):
                    yield {"model": model, "format": format} | row
