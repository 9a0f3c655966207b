"""What an intervention declares. One job runs any of them, and does the loading, saving and resuming."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from routeprobe.causal.trials import Trials
from routeprobe.causal.versions import code_identity
from routeprobe.config.conditions import Condition
from routeprobe.config.settings import Settings
from routeprobe.data.prompts.building import Prompt
from routeprobe.outputs.sections import CAUSAL, Section
from routeprobe.results.results import Results, Row
from routeprobe.store.activations import ClaimsView
from routeprobe.store.runs import Run


class Intervention:
    """A kind of model run besides extraction, with the rows of its table."""

    name: ClassVar[str]
    """Also its setting under `interventions`, and its folder."""
    section: ClassVar[Section] = CAUSAL
    version: ClassVar[int | None] = None
    """Of a built-in one's values, which a test holds to it. One without a version is known by its source."""
    is_on_sets: ClassVar[bool] = False
    """Whether it takes only counterbalanced sets: the study's own where it has them, and else the drawn ones."""

    def applies(self, settings: Settings) -> bool:
        """Whether the settings turn it on."""
        return bool(getattr(settings.interventions, self.name))

    def is_shown_in(self, section: Section) -> bool:
        """Whether the section reads its files."""
        return section is self.section

    def conditions(self, settings: Settings) -> list[Condition]:
        """The conditions for which it has a run."""
        return settings.intervened

    def also_shown(self, settings: Settings, condition: Condition) -> list[Condition]:
        """Further conditions whose prompts a run needs."""
        return []

    def method(self, settings: Settings) -> dict[str, Any]:
        """The settings that decide its numbers."""
        return {}

    def identity(self, settings: Settings) -> dict[str, Any]:
        """What its runs' fingerprints hold of it: those settings, and its version or a hash of its source."""
        return self.method(settings) | code_identity({self.name: type(self)})

    def trials(self, run: Run, prompts: Sequence[list[Prompt]]) -> Trials:
        """One run's work, given the prompts of the run's own condition, then of those that are also shown."""
        raise NotImplementedError

    def summary(self, results: Results, claims: ClaimsView) -> Iterator[Row]:
        """The table's rows for one run."""
        raise NotImplementedError

    def rows(self, results: Results) -> Iterator[Row]:
        """The table's rows for all runs."""
        for model, sources in results.study.interventions[self.name].items():
            for format, source in sources.items():
                for row in self.summary(results, results.open(model, source)):
                    yield {"model": model, "format": format} | row
