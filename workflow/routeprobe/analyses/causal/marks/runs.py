"""The runs that measure attention to a drawn chart's marks and block it, and those that could not be made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from routeprobe.analyses.causal.on_sets import OnSets, SetsRun
from routeprobe.causal.trials import Trials
from routeprobe.config.conditions import CHART_FORMATS, Condition
from routeprobe.config.settings import Settings
from routeprobe.data.prompts.building import Prompt
from routeprobe.outputs.columns import NOT_MADE
from routeprobe.results.base import BaseResults, Row
from routeprobe.store.runs import Run, planned_dataset

NEEDED = "The needed marks are the bars or points that must be read to check a claim, with their printed numbers."
PAGE = "marks.html"
NO_CHARTS = "No model was run on counterbalanced sets in charts that routeprobe draws."


class MarksTest(OnSets):
    """Measures each head's attention to the needed marks, and blocks their tokens beside as many others."""

    name = "marks"
    version = 1

    def applies(self, settings: Settings) -> bool:
        return settings.interventions.heads

    def conditions(self, settings: Settings) -> list[Condition]:
        return [condition for condition in super().conditions(settings) if condition.image in CHART_FORMATS]

    def method(self, settings: Settings) -> dict[str, Any]:
        return {"seed": settings.dataset.seed}

    def trials(self, run: Run, prompts: Sequence[list[Prompt]]) -> Trials:
        from routeprobe.causal.marks import measure_marks
        from routeprobe.data.sets.needed import marks_of

        marks = marks_of(run.claims(planned_dataset(run)[0]), str(run.condition.image))
        return Trials(partial(measure_marks, prompts[0], marks, run.method["seed"]), {})

    def not_made(self, results: BaseResults) -> Iterator[tuple[SetsRun, Row]]:
        """Yield each run in which no set could be measured, with the columns that say so."""
        for run in self._files(results):
            if run.was_made and not run.claims.read("has_twin").any():
                yield run, run.names | {NOT_MADE: " ".join(dict.fromkeys(run.claims.read("left_out")))}

    def notices(self, results: BaseResults) -> Iterator[str]:
        """Yield a sentence for each reason that left some of a run's sets out."""
        for run in self._files(results):
            if run.was_made and (is_kept := run.claims.read("has_twin")).any() and not is_kept.all():
                for why, claims in Counter(run.claims.read("left_out")[~is_kept]).items():
                    yield f"{run.title}: the test of the marks leaves out {claims // 4} of those sets. {why}"


MARKS = MarksTest()
DECLARED = [MARKS]


def shows_marks(settings: Settings) -> bool:
    """Return whether the study has the page of marks."""
    return bool(MARKS.applies(settings) and settings.local_models and MARKS.conditions(settings))
