"""Extract a run's states and responses: take what earlier files and batches hold, and measure the rest."""

from collections.abc import Collection, Sequence
from itertools import chain
from pathlib import Path

from routeprobe.answers.kind import AnswerKind
from routeprobe.config.settings import GenerationSettings
from routeprobe.core.digests import file_digest
from routeprobe.core.errors import InputError
from routeprobe.core.locks import in_turn
from routeprobe.extract.checked_run import CheckedRun, before_follow_up
from routeprobe.extract.measure import measure_prompts
from routeprobe.extract.reuse import Reusable
from routeprobe.store.activations import (
    ClaimsView,
    MeasuredRows,
)
from routeprobe.store.image_states import IMAGE_STATES
from routeprobe.store.responses import NOT_GENERATED, unparsed_warning
from routeprobe.store.saved_work import Batches
from routeprobe.store.shards import Begun


def extract(work: CheckedRun, path: Path) -> None:
    """Write the run's file, without follow-ups."""
    run, parts, rows = work.run, before_follow_up(work.parts), range(len(work.prompts))
    batches, (known, needed) = work.unfinished.batches, measure_missing(work, rows)
    is_model_needed = bool(needed) or IMAGE_STATES in parts
    if run.keeps_image_states(work.dataset) and gather_image_states(work, known, rows, is_model_needed):
        parts = parts | {IMAGE_STATES: "yes"}
    work.write(path, chain(_covering(batches, needed), known), work.attributes(parts))
    batches.remove()
    kind = run.settings.answers
    if run.generation and isinstance(kind, AnswerKind) and (warning := unparsed_warning(ClaimsView(path, False), kind)):
        print(f"routeprobe: {run.model}, {run.condition.label}: {warning}", flush=True)


def measure_missing(work: CheckedRun, rows: Sequence[int]) -> tuple[Reusable, set[int]]:
    """Save batches of those rows that no file holds. Return what the files hold, and all rows that they lack."""
    run, batches = work.run, work.unfinished.batches
    made = ("states", "response") if run.generation else ("states",)
    work.unfinished.begin(Begun(work.setup["device"], work.setup["dtype"]))
    _adopt_earlier_batches(work, made)
    batches.remove_damaged()
    known, stops = work.known(work.parts), batches.column("stop_reason")
    known.pass_over_responses(row for row, stop in stops.items() if stop != NOT_GENERATED)

    unanswered = set(range(len(work.prompts))) - known.responses.keys() if run.generation else set()
    needed = unanswered | (set(range(len(work.prompts))) - (known.states.keys() - known.reasonings.keys()))
    to_answer, to_read = sorted(unanswered.intersection(rows)), sorted(needed.intersection(rows) - unanswered)
    # These were only read, as a file held their responses, and that file has since been deleted.
    if outdated := {row for row in to_answer if stops.get(row) == NOT_GENERATED}:
        batches.discard(outdated)
        stops = batches.column("stop_reason")
    done = stops.keys() & {*to_answer, *to_read}
    left = chain(
        _measure(work, to_answer, run.generation, done, {}), _measure(work, to_read, None, done, known.reasonings)
    )
    work.save(batches, work.recorded(left, *made), len(to_answer) + len(to_read), len(done))
    return known, needed


def gather_image_states(work: CheckedRun, known: Reusable, rows: Sequence[int], is_model_needed: bool) -> bool:
    """Return whether all that the model has were found. They alone are no reason to load it, unless asked for."""
    kept, prompts = work.image_states, [work.prompts[row] for row in rows]
    kept.by_image |= work.unfinished.image_states({prompt.image for prompt in kept.missing(prompts)})
    for name in (str(prompt.image) for prompt in kept.missing(prompts)):
        if states := known.image_states(file_digest(work.run.images / name)):
            kept.by_image[name] = states
    # The shards have kept all that the model has.
    if kept.missing(prompts) and is_model_needed and not work.is_joining:
        kept.complete(work.reader, prompts)
    if kept.missing(prompts):
        kept.by_image.clear()
    return is_model_needed or bool(kept.by_image)


def _adopt_earlier_batches(work: CheckedRun, made: Sequence[str]) -> None:
    """An earlier release named its unfinished batches by the versions, and kept no record in them."""
    earlier = work.batches(before_follow_up(work.parts), work.setup)
    if earlier.folder.exists():
        with in_turn(earlier.folder.with_suffix(".lease"), "Another job is moving the saved batches."):
            earlier.remove_damaged()
            for rows, measurements in work.recorded(earlier, *made):
                work.unfinished.batches.save(rows, measurements)
            earlier.remove()


def _measure(
    work: CheckedRun,
    rows: list[int],
    generation: GenerationSettings | None,
    done: set[int],
    responses: dict[int, list[int]],
) -> MeasuredRows:
    if not done.issuperset(rows):
        prompts, skipped = [work.prompts[row] for row in rows], {n for n, row in enumerate(rows) if row in done}
        stored = {n: responses[row] for n, row in enumerate(rows) if row in responses}
        for places, measured in measure_prompts(work.reader, prompts, generation, work.placement, skipped, stored):
            yield [rows[place] for place in places], measured


def _covering(batches: Batches, rows: Collection[int]) -> MeasuredRows:
    """The batches, which must hold these rows. A job with another number of shards may have replaced one."""
    missing = set(rows)
    for saved, measurements in batches:
        missing.difference_update(saved)
        yield saved, measurements
    if missing:
        raise InputError(f"a batch in {batches.folder} is gone. Run again.")
