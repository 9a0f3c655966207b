"""Which shards of a model's extractions get a job.

The plan only estimates what is left, so it gives the shards that it takes to be done to a job that runs anyway. A
wrong estimate then costs only time.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from routeprobe.data.records import Dataset
from routeprobe.extract.tasks import MeasureShard, Share
from routeprobe.plan.rows_left import rows_left
from routeprobe.store.runs import Run
from routeprobe.store.shards import Unfinished, shard_of_rows


def shard_tasks(runs: Sequence[Run], dataset: Dataset | None) -> list[MeasureShard] | None:
    """A task for each shard that has work left in these runs of one model. None where one plain job does as well."""
    if not runs or runs[0].intervention or runs[0].entry.is_served:
        return None
    if (count := runs[0].settings.extraction.jobs_per_model) == 1:
        return None
    jobs: dict[int, dict[str, Share]] = defaultdict(dict)
    whole: dict[str, Share] = {}
    for run in runs:
        for number, share in _shares(run, dataset, count).items():
            (whole if share.shards is None else jobs[number])[run.path] = share
    if len(whole) == len(runs):
        return None
    if whole:
        jobs[min(jobs, default=0)] |= whole
    output = Path(runs[0].settings.output)
    return [
        MeasureShard(output=output, runs=[run for run in runs if run.path in own], number=n, count=count, shares=own)
        for n, own in sorted(jobs.items())
    ]


def _shares(run: Run, dataset: Dataset | None, count: int) -> dict[int, Share]:
    """By the number of the job, what it has to do for this run."""
    if run.is_on_question_sets:  # They are few, and their job has to draw them first.
        return {0: Share(shards=None, prompts=len(run.claims(dataset)) if dataset else None)}
    if dataset is None:
        return {number: Share(shards=[number], prompts=None) for number in range(count)}
    prompts, found = run.prompts(dataset)[0], Unfinished.find(run, run.planned)
    if any(len(one.finished_rows()) == len(prompts) for one in found):
        return {}
    shards = shard_of_rows(prompts, count)
    left = Counter(shards[row] for row in rows_left(run, prompts))
    if not left or (len(left) == 1 and not (found and found[0].finished_rows())):
        return {0: Share(shards=None, prompts=left.total() or None)}
    shares = {number: Share(shards=[number], prompts=size) for number, size in left.items()}
    first = min(left)
    shares[first] = Share(shards=[first, *sorted(set(shards) - left.keys())], prompts=left[first])
    return shares
