"""Which models are asked for free responses under their repairs, and in which jobs."""

from collections.abc import Iterator
from pathlib import Path

from pydantic_core import to_jsonable_python

from routeprobe.analyses.repair.outputs import REPAIRS, TRIED_ON_OWN_DATA
from routeprobe.config.conditions import Role
from routeprobe.config.settings import Settings
from routeprobe.core.files import digest
from routeprobe.data.prompts.trial_templates import TrialTemplates, load_trial_templates
from routeprobe.data.records import Dataset
from routeprobe.plan.asking import answered_in, data_state, inputs_of, lacking, marker_of
from routeprobe.plan.model_runs import PlannedRun
from routeprobe.plan.steps import Step
from routeprobe.repair.job import AskRepaired
from routeprobe.store.study import PlannedRemedies, Study
from routeprobe.trials.job import Answered

_STORED_EARLIER = "an earlier release stored the search, and only the target `remedies` asks for its free responses"


def repair_steps(
    study: Study, runs: list[PlannedRun], dataset: Dataset | None, known: Dataset | None, has_gpu_nodes: bool
) -> Iterator[Step]:
    """Yield the jobs of one variant, and tell its study how to read their replies.

    `known` is the dataset, or else the one that was last prepared.
    """
    if not REPAIRS.applies(settings := study.settings):
        return
    templates = load_trial_templates(settings)
    planned = PlannedRemedies(key="", details={"templates": to_jsonable_python(templates)})
    state = [*data_state(settings, runs, known), settings.diagnosis.model_dump()]
    for model in settings.local_models:
        task = _task(settings, templates, [one for one in runs if one.run.model == model])
        is_measured = all(task.answered.saved) and all(task.searched.saved)
        left = len(task.open(known).left()) if is_measured and known else None
        if left == 0 or not task.searched.runs:
            continue
        if is_measured and (reason := _why_not_asked(task, dataset)):
            planned.why_not_asked[model] = reason
            state.append(left)
        else:
            yield (step := _step(task, has_gpu_nodes))
            planned.jobs += step.outputs
    planned.key = digest(state)
    study.remedies[REPAIRS.name] = planned


def _task(settings: Settings, templates: TrialTemplates, runs: list[PlannedRun]) -> AskRepaired:
    own = [one for one in runs if not one.intervention and one.run.condition.role is Role.FORMAT]
    searches = [one for one in runs if one.run.searches_repairs]
    searched = Answered(runs=[one.run for one in searches], saved=[one.saved for one in searches], templates=templates)
    answered = answered_in(own, settings, templates)
    return AskRepaired(output=Path(settings.output), runs=[], answered=answered, searched=searched)


def _why_not_asked(task: AskRepaired, dataset: Dataset | None) -> str:
    """The free responses alone are no reason to fetch weights or data, or to give a finished study a model job."""
    run = task.answered.runs[0]
    if reason := lacking(run, dataset):
        return reason
    is_new = any(TRIED_ON_OWN_DATA in file.attributes for file in task.searched.files().values())
    return "" if is_new or run.settings.remedies.enabled else _STORED_EARLIER


def _step(task: AskRepaired, has_gpu_nodes: bool) -> Step:
    run, paths = task.answered.runs[0], [one.path for one in (*task.answered.runs, *task.searched.runs)]
    key = digest([paths, run.settings.interventions.claims, run.settings.answers.model_dump()])
    marker = marker_of(run, f"repaired-{key[:8]}", has_gpu_nodes)
    return Step(task, [marker], inputs_of(run, paths), is_due=True)
