"""Which models are asked their trials, and in which jobs."""

from collections.abc import Iterator
from pathlib import Path

from routeprobe.config.settings import Settings
from routeprobe.core import layout
from routeprobe.core.files import digest
from routeprobe.data.prompts.trial_templates import load_trial_templates
from routeprobe.data.records import Dataset
from routeprobe.extract.tasks import JoinShards, Measure, MeasureShard
from routeprobe.outputs.sections import ERRORS
from routeprobe.plan.asking import answered_in, data_state, inputs_of, lacking, marker_of
from routeprobe.plan.model_runs import PlannedRun
from routeprobe.plan.steps import Step
from routeprobe.store.study import PlannedTrials
from routeprobe.trials.job import Answered, MeasureAndTry
from routeprobe.trials.model_trials import is_read_by_trials, requests_unanswered


def with_errors_decided(settings: Settings, is_target: bool = False) -> Settings:
    """The settings, with the trials on for the target `errors`, and where an earlier run published their results."""
    were_published = Path(settings.output, layout.MANIFESTS, ERRORS.name).exists()
    if not settings.explains_errors and (is_target or (settings.errors.enabled is None and were_published)):
        return settings.model_copy(update={"errors": settings.errors.model_copy(update={"enabled": True})})
    return settings


class TrialSteps:
    """The trials of a study and its variants. They join a job that loads the model anyway, or else get their own."""

    def __init__(self, steps: list[Step], dataset: Dataset | None, known: Dataset | None, has_gpu_nodes: bool) -> None:
        """`steps` gains the trials' jobs. `known` is the dataset, or else the one that was last prepared."""
        self._steps, self._dataset, self._known, self._has_gpu_nodes = steps, dataset, known, has_gpu_nodes
        self._asked: dict[str, Answered] = {}

    def add(self, settings: Settings, runs: list[PlannedRun]) -> PlannedTrials:
        """Plan one variant's trials, and return what its analyses need to read them."""
        templates = load_trial_templates(settings)
        trials = PlannedTrials(templates=templates, key="")
        state = [settings.errors.model_dump(exclude={"enabled"}), *data_state(settings, runs, self._known)]
        for model in settings.models:
            own = [
                p for p in runs if p.run.model == model and not p.intervention and is_read_by_trials(p.run.condition)
            ]
            answered = answered_in(own, settings, templates)
            is_measured = all(answered.saved)
            stored = answered.open(self._known) if is_measured and self._known else None
            left = len(stored.left()) if stored else None
            state.append(stored.replies.count_interrupted() if stored else 0)
            if left == 0:
                continue
            if is_measured and (reason := lacking(own[0].run, self._dataset)):
                trials.why_not_asked[model] = reason
                state.append(left)
            else:
                trials.jobs.append(self._job(answered))
        trials.key = digest(state)
        return trials

    def most_requests(self) -> Iterator[tuple[str, int | None]]:
        """Yield each model that will be asked, with the most requests that it will get. None before the download."""
        for answered in self._asked.values():
            run, count = answered.runs[0], None
            if self._dataset and all(answered.saved):
                count = answered.open(self._dataset).most_requests()
            elif self._dataset:
                count = len(requests_unanswered(run.settings, answered.templates, self._dataset))
            yield run.model, count

    def _job(self, answered: Answered) -> str:
        """The marker of the job that asks these trials."""
        run, paths = answered.runs[0], [run.path for run in answered.runs]
        key = digest([paths, answered.templates, run.settings.errors.model_dump()])
        self._asked[key] = answered
        missing = {path for path, saved in zip(paths, answered.saved, strict=True) if saved is None}
        for step in self._steps if missing and not run.entry.is_served else ():
            if isinstance(task := step.task, MeasureShard | JoinShards):
                continue
            if isinstance(task, Measure) and missing <= {one.path for one in task.runs}:
                tried = [*task.tried, answered] if isinstance(task, MeasureAndTry) else [answered]
                step.task = MeasureAndTry(output=task.output, runs=task.runs, tried=tried)
                return step.outputs[0]
        marker = marker_of(run, f"trials-{key[:8]}", self._has_gpu_nodes)
        task = MeasureAndTry(output=Path(run.settings.output), runs=[], tried=[answered])
        self._steps.append(Step(task, [marker], inputs_of(run, paths), is_due=True))
        return marker
