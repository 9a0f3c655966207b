"""Which models are asked for their prompt remedies, and in which jobs."""

from collections.abc import Iterator
from pathlib import Path

from pydantic_core import to_jsonable_python

from routeprobe.analyses.remedies.prompts import PROMPTS_TABLE, SOURCE_NAME
from routeprobe.config.conditions import Role
from routeprobe.config.settings import Settings
from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.core.files import digest
from routeprobe.data.prompts.trial_templates import load_trial_templates
from routeprobe.data.records import Dataset
from routeprobe.data.sources.named import download_path
from routeprobe.plan.model_runs import PlannedRun, has_weights
from routeprobe.plan.steps import Step
from routeprobe.remedies.job import AskRemedies, opened
from routeprobe.remedies.model_remedies import most_requests_unanswered
from routeprobe.remedies.prompted import remedies_in
from routeprobe.store.study import PlannedRemedies, Study
from routeprobe.trials.job import Answered


def with_remedies_decided(settings: Settings, is_target: bool = False) -> Settings:
    """The settings, with the prompt remedies on for the target `remedies`, and where an earlier run published them."""
    if is_target and not settings.models:
        raise InputError(
            "a remedy asks a model again, and a log can't be asked. Name a local or served one in `models`."
        )
    # With repairs or tuning on, `enabled: false` asks for their table alone.
    is_asked_for = is_target and (settings.remedies.enabled is None or not settings.tries_remedies)
    were_published = Path(settings.output, f"tables/{PROMPTS_TABLE}.csv").exists()
    if is_asked_for or (settings.remedies.enabled is None and were_published):
        return settings.model_copy(update={"remedies": settings.remedies.model_copy(update={"enabled": True})})
    return settings


class RemedySteps:
    """The prompt remedies of a study and its variants. They follow the trials, whose replies they may reuse."""

    def __init__(self, steps: list[Step], dataset: Dataset | None, known: Dataset | None, has_gpu_nodes: bool) -> None:
        """`steps` gains the jobs. `known` is the dataset, or else the one that was last prepared."""
        self._steps, self._dataset, self._known, self._has_gpu_nodes = steps, dataset, known, has_gpu_nodes
        self._asked: dict[str, Answered] = {}

    def add(self, study: Study, runs: list[PlannedRun]) -> None:
        """Plan one variant's prompt remedies if they are on, and tell its study how to read them."""
        if not ((settings := study.settings).remedies.enabled and settings.models):
            return
        templates = load_trial_templates(settings)
        planned = PlannedRemedies(key="", details={"templates": to_jsonable_python(templates)})
        # A download is unknown to the first plan, and is the same in every later one.
        is_there = self._known is not None or any(one.saved is None for one in runs)
        state: list[object] = [[remedy.name for remedy in remedies_in(settings)], is_there]
        state.append(self._known.key if self._known and not download_path(settings.dataset) else None)
        for model in settings.models:
            own = [
                p for p in runs if p.run.model == model and not p.intervention and p.run.condition.role is Role.FORMAT
            ]
            answered = Answered(runs=[p.run for p in own], saved=[p.saved for p in own], templates=templates)
            answered.runs[0] = answered.runs[0].model_copy(update={"settings": settings})
            stored = opened(answered, self._known) if all(answered.saved) and self._known else None
            left = len(stored.left()) + stored.lacks_enlarging if stored else None
            state.append(stored.replies.count_interrupted() if stored else 0)
            if left == 0:
                continue
            if all(answered.saved) and (lacking := self._lacking(answered)):
                planned.why_not_asked[model] = lacking
                state.append(left)
            else:
                planned.jobs.append(self._job(answered, study.trials.jobs if study.trials else []))
        planned.key = digest(state)
        study.remedies[SOURCE_NAME] = planned

    def most_requests(self) -> Iterator[tuple[str, int | None]]:
        """Yield each model that will be asked, with the most requests that it will get. None before the download."""
        for answered in self._asked.values():
            run, count = answered.runs[0], None
            if self._dataset and all(answered.saved):
                count = opened(answered, self._dataset).most_requests()
            elif self._dataset:
                count = most_requests_unanswered(run.settings, answered.templates, self._dataset)
            yield run.model, count

    def _lacking(self, answered: Answered) -> str:
        """The remedies alone are no reason to fetch weights or data."""
        if self._dataset is None:
            return "the dataset is not on this machine"
        run = answered.runs[0]
        return "" if run.entry.is_served or has_weights(run) else "the weights are not on this machine"

    def _job(self, answered: Answered, trial_jobs: list[str]) -> str:
        """The marker of the job that asks these remedies."""
        run, paths = answered.runs[0], [run.path for run in answered.runs]
        key = digest([paths, answered.templates, run.settings.remedies.only, run.settings.interventions.claims])
        pattern = layout.RAN_ON_CPU if self._has_gpu_nodes and run.entry.gpus == 0 else layout.INTERVENED
        pattern, weights = (layout.ASKED, []) if run.entry.is_served else (pattern, [run.fetched])
        marker = pattern.format(model=run.model, bundle=f"remedies-{key[:8]}")
        if key not in self._asked:
            self._asked[key] = answered
            trials = [job for job in trial_jobs if run.model in Path(job).parts]
            task = AskRemedies(output=Path(run.settings.output), runs=[], answered=answered)
            self._steps.append(Step(task, [marker], [layout.CLAIMS, *weights, *paths, *trials], is_due=True))
        return marker
