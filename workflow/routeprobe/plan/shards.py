"""Which shards of a model's extractions get a job.

Only a job can tell what the model has seen, since that takes the chat template. So the plan goes by an estimate, and
gives the shards that it takes to be done to a job that runs anyway. A wrong estimate then costs only time.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import h5py

from routeprobe.core.errors import InputError
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.records import Dataset
from routeprobe.extract.tasks import MeasureShard, Share
from routeprobe.store.activations import open_activations
from routeprobe.store.responses import same_under_limit
from routeprobe.store.runs import Run, matches, recorded_fingerprint
from routeprobe.store.shards import Unfinished, shard_of_rows

_SHOWN = ("claim", "table", "image", "answer", "foil")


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
    finished = found[0].finished_rows() if found else set()
    done = finished | set(_rows_in_files(run, prompts)) | set(found[0].batches.column("rows") if found else ())
    shards = shard_of_rows(prompts, count)
    left = Counter(shard for row, shard in enumerate(shards) if row not in done)
    if not left or (len(left) == 1 and not finished):
        return {0: Share(shards=None, prompts=left.total() or None)}
    shares = {number: Share(shards=[number], prompts=size) for number, size in left.items()}
    first = min(left)
    shares[first] = Share(shards=[first, *sorted(set(shards) - left.keys())], prompts=left[first])
    return shares


def _rows_in_files(run: Run, prompts: Sequence[Prompt]) -> Iterator[int]:
    """The rows that earlier files of the run's condition seem to hold."""
    for path in [run.file, *run.saved_folder.glob("*.h5")]:
        with suppress(InputError, FileNotFoundError), open_activations(path) as file:
            if not _is_made_alike(run, file, path):
                continue
            blank = [""] * len(file["prompt"])
            columns = (file[name].asstr()[:] if name in file else blank for name in (*_SHOWN, "prompt"))
            texts: dict[tuple[str, ...], set[str]] = defaultdict(set)
            usable = same_under_limit(file, run.generation.max_new_tokens) if run.generation else [True] * len(blank)
            for *shown, text, is_usable in zip(*columns, usable, strict=True):
                if is_usable:
                    texts[tuple(shown)].add(text)
            for row, one in enumerate(prompts):
                key = (one.text_of("claim"), one.text_of("table"), one.image or "", one.answer, one.foil)
                if any(all(part.strip() in text for _, part in one.parts) for text in texts.get(key, ())):
                    yield row


def _is_made_alike(run: Run, file: h5py.File, path: Path) -> bool:
    """Whether the file differs from the run only in its rows and in its limit on new tokens."""
    if "hidden" not in file or json.loads(file.attrs["prompt_template"]) != run.shown[0][1]._asdict():
        return False
    if limit := json.loads(file.attrs["decoding"]).get("max_new_tokens"):
        generation = run.settings.generation.model_copy(update={"max_new_tokens": limit})
        run = run.model_copy(update={"settings": run.settings.model_copy(update={"generation": generation})})
    return matches(recorded_fingerprint(path), {"method": run.fingerprint(None)["method"]} | run.weights)
