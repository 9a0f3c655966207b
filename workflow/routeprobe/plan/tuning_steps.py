"""Which models are tuned on which formats. Each has a job of its own, so that a cluster runs them side by side."""

from collections.abc import Iterator
from pathlib import Path

from pydantic_core import to_jsonable_python

from routeprobe.config.settings import Settings
from routeprobe.core.errors import InputError
from routeprobe.core.files import digest
from routeprobe.data.prompts.trial_templates import load_trial_templates
from routeprobe.data.records import Dataset
from routeprobe.plan.asking import answered_in, data_key, inputs_of, lacking, marker_of
from routeprobe.plan.model_runs import PlannedRun
from routeprobe.plan.steps import Step
from routeprobe.store.study import PlannedRemedies
from routeprobe.trials.model_trials import is_read_by_trials
from routeprobe.tuning.job import Tune
from routeprobe.tuning.tuning import TUNING, why_not_tuned


def with_tuning_decided(settings: Settings, is_target: bool = False) -> Settings:
    """The settings, with tuning on for the target `tuning`, and where an earlier run published its table."""
    if is_target and not settings.local_models:
        raise InputError("tuning needs a model's weights, and `models` has none that runs here")
    if is_target and settings.dataset.unseen_by and settings.tuning.enabled is False:
        raise InputError("tuning.compare runs a study of the models that are tuned already. Run it with no target.")
    was_published = Path(settings.output, f"tables/{TUNING}.csv").exists()
    if is_target or (settings.tuning.enabled is None and was_published):
        return settings.model_copy(update={"tuning": settings.tuning.model_copy(update={"enabled": True})})
    return settings


def tuning_tasks(settings: Settings, runs: list[PlannedRun]) -> Iterator[Tune]:
    """Yield the task of each model and format that these settings would tune, whether it is due or not."""
    templates = load_trial_templates(settings)
    for model in (model for model in settings.models if not why_not_tuned(settings, model)):
        own = [p for p in runs if p.run.model == model and not p.intervention and is_read_by_trials(p.run.condition)]
        answered = answered_in(own, settings, templates)
        for condition in (one for one in settings.tuned_conditions if any(one == p.run.condition for p in own)):
            yield Tune(output=Path(settings.output), runs=[], answered=answered, condition=condition)


def add_tuning(
    steps: list[Step],
    settings: Settings,
    runs: list[PlannedRun],
    dataset: Dataset | None,
    known: Dataset | None,
    has_gpu_nodes: bool,
) -> PlannedRemedies:
    """Add the jobs that are due to `steps`, and return what the analyses need to read their results.

    `known` is the dataset, or else the one that was last prepared.
    """
    templates, jobs, why_not_asked = load_trial_templates(settings), [], {}
    for task in tuning_tasks(settings, runs):
        run, is_measured = task.answered.runs[0], all(task.answered.saved)
        if is_measured and known and task.open(known).is_done:
            continue
        if is_measured and (reason := lacking(run, dataset)):
            why_not_asked[run.model] = reason
            continue
        jobs.append(marker_of(run, f"tuning-{task.condition.name}", has_gpu_nodes))
        inputs = inputs_of(run, (one.path for one in task.answered.runs))
        steps.append(Step(task, jobs[-1:], inputs, is_due=True))
    key = digest(
        [settings.tuning.model_dump(exclude={"enabled"}), settings.diagnosis.shape[0], data_key(settings, known)]
    )
    return PlannedRemedies(
        key=key, details={"templates": to_jsonable_python(templates)}, why_not_asked=why_not_asked, jobs=jobs
    )
