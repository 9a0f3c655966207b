"""How long a study will take on this machine, scaled up from its pilot."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import TYPE_CHECKING

from routeprobe.asking.responder import Request
from routeprobe.core.errors import counted
from routeprobe.data.charts.spec import chart_spec
from routeprobe.data.image_files import DRAWN_PREFIX
from routeprobe.data.records import Dataset
from routeprobe.data.sets.choice import MOST_SKILLS
from routeprobe.data.sources.synthetic import generate_claims
from routeprobe.extract.tasks import Measure
from routeprobe.plan.planner import Plan
from routeprobe.plan.rows_left import rows_left
from routeprobe.remedies.job import AskRemedies, opened
from routeprobe.remedies.model_remedies import HeldOutRows
from routeprobe.report.analyse import Analyse
from routeprobe.store.runs import Run
from routeprobe.trials.answers import Answer
from routeprobe.trials.job import Answered, MeasureAndTry
from routeprobe.trials.model_trials import requests_unanswered
from routeprobe.trials.procedure import sample_size

if TYPE_CHECKING:
    from routeprobe.commands.pace import Pace

# What the other work costs, in the time that this machine takes to draw a chart. From a profile of `small_study`.
_SNAKEMAKE, _JOB, _IMPORTING_TORCH, _SECTION, _ROW = 65, 0.6, 50, 13, 0.02
_PROBES, _PERMUTATION, _GRAMS_PER_WIDTH = 1, 0.01, 0.003
"""For one layer under one condition, at `_USUAL_CLAIMS`."""
_USUAL_CLAIMS, _MOST_SIDE_BY_SIDE = 160, 4


@dataclass
class Piloted:
    """What the pilot found of one model."""

    pace: "Pace"
    width: int
    written: dict[str, list[int]] = field(default_factory=dict)
    """The tokens of each response. It is by the run's path, as is the next."""
    answers: dict[str, list[Answer]] = field(default_factory=dict)

    def tokens(self, run: Run) -> float:
        """Return the mean length of a response under this run, or under those that were piloted."""
        known = self.written.get(run.path) or [tokens for own in self.written.values() for tokens in own]
        return min(fmean(known), run.settings.generation.max_new_tokens)


def duration_lines(plan: Plan, dataset: Dataset, piloted: dict[str, Piloted]) -> Iterator[str]:
    """Yield the time of what is left of the study, with how it was got and what it leaves out."""
    models = {name: _model_seconds(plan, dataset, name, one) for name, one in piloted.items()}
    others = _other_seconds(plan, dataset, piloted)
    bound = "about" if all(one.pace.has_fast_paths for one in piloted.values()) else "more than"
    yield f"\nTime on this machine: {bound} {_in_words(sum(models.values()) + others)}, if it stays as busy as now."
    for name, seconds in models.items():
        yield f"  {name} takes {_in_words(seconds)}. The pilot measured {piloted[name].pace}."
    yield f"  The other jobs take {_in_words(others)}, by how fast a chart is drawn here."
    if left_out := _left_out(plan):
        yield f"  This leaves out {', '.join(left_out)}."


def _model_seconds(plan: Plan, dataset: Dataset, name: str, piloted: Piloted) -> float:
    pace, encoded = piloted.pace, set[tuple[str, float]]()
    seconds = pace.loading * sum(job.model_runs[0].model == name for job in _model_jobs(plan))

    def of(requests: Sequence[tuple[Request, float]]) -> float:
        # Only on a CPU are encoded images kept from one run to the next.
        return pace.seconds(requests, set() if pace.placement.gpus else encoded)

    own = [planned for planned in plan.runs.distinct if planned.run.model == name and not planned.intervention]
    for run in (planned.run for planned in own if planned.saved):
        encoded.update((image, 1) for prompt in run.prompts(dataset)[0] for image in prompt.images)
    missing = [planned.run for planned in own if planned.saved is None]
    for run in missing:
        limit, tokens = (run.generation.max_new_tokens, piloted.tokens(run)) if run.generation else (0, 0)
        prompts = run.prompts(dataset)[0]
        seconds += _chance(run, missing) * of([(Request(prompts[n], limit), tokens) for n in rows_left(run, prompts)])
    for run, asked, share in _further_requests(plan, dataset, name, piloted):
        # A request with a higher limit, as for a transcription, is taken to use as much of it as the pilot's did.
        used = piloted.tokens(run) / run.settings.generation.max_new_tokens
        seconds += share * of([(request, used * request.max_new_tokens) for request in asked])
    return seconds


def _model_jobs(plan: Plan) -> list[Measure]:
    tasks = (step.task for step in plan.steps.values() if step.is_due)
    return [one for one in tasks if isinstance(one, Measure) and any(not run.entry.is_served for run in one.model_runs)]


def _chance(run: Run, runs: Sequence[Run]) -> float:
    """That the run is made. Wrong answers mostly call for as many kinds of set as they may."""
    skills = {other.condition.skill for other in runs if other.chosen_by}
    return min(1, MOST_SKILLS / len(skills)) if run.chosen_by else 1


def _further_requests(
    plan: Plan, dataset: Dataset, name: str, piloted: Piloted
) -> Iterator[tuple[Run, list[Request], float]]:
    """Yield the requests of the model's trials and remedies, with a run that they follow and the share to be made."""
    for job in _model_jobs(plan):
        for answered in job.tried if isinstance(job, MeasureAndTry) else ():
            if (run := answered.runs[0]).model == name and all(answered.saved):
                yield run, answered.open(dataset).left(), 1
            elif run.model == name:
                most = requests_unanswered(run.settings, answered.templates, dataset)
                yield run, most, _share_tried(answered, dataset, piloted)
        if isinstance(job, AskRemedies) and (run := job.answered.runs[0]).model == name:
            if all(job.answered.saved):
                yield run, opened(job.answered, dataset).left(), 1
            else:
                rows = HeldOutRows(run.settings, job.answered.templates, dataset)
                yield run, list(dict.fromkeys(rows.wanted(lambda request: None, are_all_useful=True))), 1


def _share_tried(answered: Answered, dataset: Dataset, piloted: Piloted) -> float:
    """The share of the answers that will be wrong or sampled, by the pilot's few. An unparsed one gets no trial."""
    run, answers = answered.runs[0], [one for run in answered.runs for one in piloted.answers.get(run.path, [])]
    given = [answer for answer in answers if answer.given is not None]
    wrong = (1 + sum(not answer.is_right_in_substance for answer in given)) / (2 + len(given))
    count = len(run.claims(dataset))
    sampled = min(1 - wrong, sample_size(round((1 - wrong) * count), run.settings) / count)
    return len(given) / len(answers) * (wrong + sampled) if answers else wrong + sampled


def _other_seconds(plan: Plan, dataset: Dataset, piloted: dict[str, Piloted]) -> float:
    due = [step for step in plan.steps.values() if step.is_due]
    missing = [one.run for one in plan.runs.missing if one.run.model in piloted and not one.intervention]
    undrawn: dict[str, float] = {}
    rows = 0.0
    for run in missing:
        prompts, chance = run.prompts(dataset)[0], _chance(run, missing)
        names = {name for prompt in prompts for name in prompt.images if name.startswith(DRAWN_PREFIX)}
        undrawn |= {name: chance for name in names if not (run.images / name).exists()}
        rows += chance * len(prompts)
    in_turn = _SNAKEMAKE + sum(undrawn.values()) + _IMPORTING_TORCH * len(_model_jobs(plan)) + _ROW * rows
    side_by_side = _JOB * len(due) + _SECTION * sum(isinstance(step.task, Analyse) for step in due)
    side_by_side += sum(_probing(plan, dataset, piloted))
    return (in_turn + side_by_side / min(_MOST_SIDE_BY_SIDE, _cores())) * _seconds_for_a_chart()


def _probing(plan: Plan, dataset: Dataset, piloted: dict[str, Piloted]) -> Iterator[float]:
    """Yield the cost of the probes that are not stored, for each model and condition."""
    size = len(dataset.paired) / _USUAL_CLAIMS
    for study in plan.studies.values():
        controls = study.settings.controls
        for name, conditions in study.probes.items():
            for condition, files in conditions.items():
                if name in piloted and not all((plan.output / file).exists() for file in files):
                    shuffles = controls.permutations * (condition in study.permutations.get(name, {}))
                    each = _PROBES + _PERMUTATION * shuffles + _GRAMS_PER_WIDTH * piloted[name].width
                    yield each * max(size, size**2) * len(study.settings.probed_layers(name))


def _seconds_for_a_chart() -> float:
    from routeprobe.data.charts.draw import chart_png

    first, *others = map(chart_spec, dict.fromkeys(claim.table for claim in generate_claims(18, seed=1)))
    chart_png(first, "basic_chart")
    start = time.perf_counter()
    for chart in others:
        chart_png(chart, "basic_chart")
    return (time.perf_counter() - start) / len(others)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _left_out(plan: Plan) -> list[str]:
    missing = plan.runs.missing
    parts = {
        "the interventions and repairs": any(planned.intervention for planned in missing),
        "the tuning": plan.settings.tuning.enabled,
        "the served models": any(planned.run.entry.is_served for planned in missing),
    }
    return [name for name, is_there in parts.items() if is_there]


def _in_words(seconds: float) -> str:
    unit, size = next((one for one in (("hour", 3600), ("minute", 60)) if seconds >= 2 * one[1]), ("second", 1))
    count = seconds / size
    return f"{count:.1f} {unit}s" if size > 1 and count < 10 else counted(round(count), unit)
