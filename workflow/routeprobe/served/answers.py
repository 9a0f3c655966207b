"""The job that gets a served model's own answers. Its files are activation files without states."""

from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from routeprobe.asking.replies import Replies
from routeprobe.asking.responder import Failure, Reply, Request
from routeprobe.core.errors import InputError, counted
from routeprobe.core.files import digest
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.records import Dataset
from routeprobe.extract.description import descriptions, provenance
from routeprobe.extract.tasks import Measure
from routeprobe.served.messages import transcript
from routeprobe.served.responder import ServedResponder, identity
from routeprobe.store.activations import as_attributes, in_batches, write_activations
from routeprobe.store.runs import COMPLETE, Run, planned_dataset
from routeprobe.store.saved_work import find_saved


class Ask(Measure):
    """Ask a server, and save a file for each of these runs. A claim that got no answer has no row in it."""

    def run(self, target: Path) -> None:
        for run in self.runs:
            if find_saved(run) is None:
                _answer(run)


def ask(run: Run, prompts: Sequence[Prompt]) -> list[Reply | Failure]:
    """What came of each of these prompts of the run. The server gets only those that it has not answered before."""
    responder = ServedResponder(run.model, run.entry, run.settings.generation, run.images)
    return _replies(run).ask(responder, _requests(run, prompts), f"{run.model} {run.condition.name}")


def count_unasked(runs: Sequence[Run], dataset: Dataset) -> int:
    """How many requests these runs would make. Variants may share some."""
    by_identity: dict[str, list[Run]] = {}
    for run in runs:
        by_identity.setdefault(digest(identity(run.entry, run.settings.generation)), []).append(run)
    return sum(
        len(_replies(alike[0]).missing([one for run in alike for one in _requests(run, run.prompts(dataset)[0])]))
        for alike in by_identity.values()
    )


def _requests(run: Run, prompts: Sequence[Prompt]) -> list[Request]:
    return [Request(prompt, run.settings.generation.max_new_tokens) for prompt in prompts]


def _replies(run: Run) -> Replies:
    return Replies(Path(run.settings.output), identity(run.entry, run.settings.generation))


def _answer(run: Run) -> None:
    dataset, parts = planned_dataset(run)
    prompts, title = run.prompts(dataset)[0], f"{run.model}, {run.condition.label}"
    given = ask(run, prompts)
    answered = {row: one for row, one in enumerate(given) if isinstance(one, Reply)}
    failed = {prompts[row].claim_id: one for row, one in enumerate(given) if isinstance(one, Failure)}
    if not any(prompts[row].paired for row in answered):
        raise InputError(f"{title}: no request got an answer: {_commonest(failed.values())}.")
    if failed:
        print(f"routeprobe: {title}: left out of the scores: {_commonest(failed.values())}.", flush=True)
    if not all(one.is_lasting for one in failed.values()):
        parts = {name: part for name, part in parts.items() if name != COMPLETE}
    attributes = provenance(run, "a server", answer_prefix="") | {
        "endpoint": run.entry.endpoint,
        "request": run.entry.request,
        "revision": run.entry.origin,
        "dtype": "unknown",
        "device": "server",
        "versions": {"openai": version("openai")},
        "unanswered": {id: one._asdict() for id, one in failed.items()},
        "fingerprint": parts,
    }
    _write(run, dataset, prompts, answered, attributes)


def _write(
    run: Run, dataset: Dataset, prompts: list[Prompt], answered: dict[int, Reply], attributes: dict[str, object]
) -> None:
    shown = list(descriptions(run, dataset, prompts, list(map(transcript, prompts))))
    batches = in_batches(
        shown[row]
        | {"response": reply.text, "stop_reason": reply.stop_reason}
        | {"tokens/total": reply.prompt_tokens or 0, "tokens/generated": reply.response_tokens or 0}
        for row, reply in answered.items()
    )
    names = sorted({name for row in answered for name in prompts[row].images})
    evidence = ((name, (run.images / name).read_bytes()) for name in names)
    write_activations(run.saved_folder / f"{run.key}.h5", len(answered), batches, as_attributes(attributes), evidence)


def _commonest(failures: Iterable[Failure]) -> str:
    reasons = Counter(one.reason for one in failures).most_common(3)
    return "; ".join(f"{counted(count, 'request')} where {reason}" for reason, count in reasons)
