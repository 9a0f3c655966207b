"""What a study holds and what will run, for `routeprobe check`."""

from collections import Counter
from collections.abc import Iterator

from routeprobe.config.settings import Settings
from routeprobe.core.errors import counted
from routeprobe.data.records import Dataset
from routeprobe.diagnosis.forecast import forecast
from routeprobe.extract.tasks import Measure
from routeprobe.plan.planner import Plan
from routeprobe.questions.types import answer_type
from routeprobe.stats.bootstrap import MIN_GROUPS


def summarize(plan: Plan) -> Iterator[str]:
    """Yield the lines on the study's claims, its diagnosis and the jobs that are left."""
    if plan.dataset is None:
        yield "The dataset is not on this machine, so its claims and prompts were not checked."
    else:
        yield from (_questions if plan.settings.asks_questions else _claims)(plan.settings, plan.dataset)
    if plan.settings.local_models or plan.settings.asks_questions:
        yield from forecast(plan.settings, plan.dataset)
    if served := plan.settings.served_models:
        yield f"Whatever needs states leaves out the served models: {', '.join(served)}."
    yield _jobs(plan)


def _claims(settings: Settings, dataset: Dataset) -> Iterator[str]:
    paired, width = dataset.paired_claims, max(16, *(len(name) + 1 for name in settings.formats))
    labels = settings.answers.for_claims.labels[::-1]
    yield f"\n{'format':{width}}{'claims':>8}{''.join(f'  {label}' for label in labels)}{'groups':>8}"
    for format in settings.format_conditions:
        claims = dataset.claims if format.has_unpaired_claims else paired
        counts = "".join(f"{sum(claim.label == label for claim in claims):{len(label) + 2}}" for label in labels)
        yield f"{format.name:{width}}{len(claims):8}{counts}{len({c.group for c in claims}):8}"
    if dataset.table_only:
        claim, reason = next(iter(dataset.table_only.items()))
        yield f"{len(dataset.table_only)} claim(s) lack a format, such as {claim}: {reason}."
    if len({claim.group for claim in paired}) < MIN_GROUPS:
        yield f"With fewer than {MIN_GROUPS} groups, every verdict will be inconclusive."
    yield from dataset.notes


def _questions(settings: Settings, dataset: Dataset) -> Iterator[str]:
    types = Counter(answer_type(question.stated).name for question in dataset.claims).most_common()
    yield f"\n{counted(len(dataset.claims), 'question')}: {', '.join(f'{count:,} {name}' for name, count in types)}."
    for format in settings.format_conditions if settings.models else ():
        yield f"{len(dataset.questions_under(format)):,} of them can be shown as {format.name}."
    for name, log in dataset.logs.items():
        yield f"The log {name} answers {len(log.responses):,} of them. Rows left out: {len(log.left_out):,}."
    yield from dataset.notes


def _jobs(plan: Plan) -> str:
    kinds = Counter(planned.intervention is None for planned in plan.runs.missing if not planned.run.entry.is_served)
    jobs = [step.task.model_runs for step in plan.before_report if isinstance(step.task, Measure)]
    loads = sum(any(not run.entry.is_served for run in runs) for runs in jobs)
    stored = {path for study in plan.studies.values() for path in study.stored_files()}
    fits = sum(not (plan.output / path).exists() for path in stored)
    return (
        f"\nTo run: {kinds[True]} extraction(s) and {kinds[False]} intervention(s), in {loads} job(s) that load a "
        f"model; then up to {fits} probe job(s), and the tables and figures."
    )
