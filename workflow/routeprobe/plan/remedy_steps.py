"""Which models are asked for their prompt remedies, and in which jobs."""

from collections.abc import Iterator
from pathlib import Path

from pydantic_core import to_jsonable_python

from routeprobe.analyses.remedies.prompts import PROMPTS_TABLE, SOURCE_NAME
from routeprobe.config.conditions import Role
from routeprobe.config.settings import Settings
from routeprobe.core.errors import InputError
from routeprobe.core.files import digest
from routeprobe.data.prompts.trial_templates import load_trial_templates
from routeprobe.data.records import Dataset
from routeprobe.plan.asking import answered_in, data_state, inputs_of, lacking, marker_of
from routeprobe.plan.model_runs import PlannedRun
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
        state = [[remedy.name for remedy in remedies_in(settings)], *data_state(settings, runs, self._known)]
        for model in settings.models:
            own = [
                p for p in runs if p.run.model == model and not p.intervention and p.run.condition.role is Role.FORMAT
            ]
            answered = answered_in(own, settings, templates)
            stored = opened(answered, self._known) if all(answered.saved) and self._known else None
            left = len(stored.left()) + stored.lacks_enlarging if stored else None
            state.append(stored.replies.count_interrupted() if stored else 0)
            if left == 0:
                continue
            if all(answered.saved) and (reason := lacking(answered.runs[0], self._dataset)):
                planned.why_not_asked[model] = reason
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

    def _job(self, answered: Answered, trial_jobs: list[str]) -> str:
        """The marker of the job that asks these remedies."""
        run, paths = answered.runs[0], [run.path for run in answered.runs]
        key = digest([paths, answered.templates, run.settings.remedies.only, run.settings.interventions.claims])
        marker = marker_of(run, f"remedies-{key[:8]}", self._has_gpu_nodes)
        if key not in self._asked:
            self._asked[key] = answered
            trials = [job for job in trial_jobs if run.model in Path(job).parts]
            task = AskRemedies(output=Path(run.settings.output), runs=[], answered=answered)
            self._steps.append(Step(task, [marker], inputs_of(run, [*paths, *trials]), is_due=True))
        return marker
