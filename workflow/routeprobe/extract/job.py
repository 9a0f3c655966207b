"""Measure a model's runs: check, take what is already known, run the rest, and save one HDF5 file for each."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from tqdm import tqdm
from transformers import PreTrainedModel

from routeprobe.answers.kind import UNPARSED, AnswerKind
from routeprobe.config.checkpoint import weights_fingerprint
from routeprobe.config.settings import GenerationSettings
from routeprobe.core import layout
from routeprobe.core.digests import file_digest
from routeprobe.core.errors import InputError
from routeprobe.core.files import digest, read_text
from routeprobe.core.locks import in_turn
from routeprobe.core.task import import_named
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.sets.drawn import draw_missing
from routeprobe.extract.description import described, machine_setup, provenance
from routeprobe.extract.follow_up import follow_up_margins
from routeprobe.extract.image_states import ImageStates
from routeprobe.extract.measure import measure_prompts
from routeprobe.extract.question_sets import NOT_CALLED_FOR, is_called_for, require_told_apart
from routeprobe.extract.reuse import Reusable
from routeprobe.extract.self_check import checked_reader
from routeprobe.model.families import recurrent_layers
from routeprobe.model.loading.checkpoints import Checkpoint, open_checkpoint
from routeprobe.model.loading.load import Placement, choose_placement, load_model
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import PromptEncoder, require_within_context, require_within_vocabulary
from routeprobe.store.activations import (
    ClaimsView,
    MeasuredRows,
    Measurements,
    as_attributes,
    extend_activations,
    have_same_weights,
    write_activations,
)
from routeprobe.store.image_states import IMAGE_STATES, as_datasets
from routeprobe.store.made_with import MADE_WITH, whole_file_record
from routeprobe.store.responses import FOLLOW_UP_MARGIN, NOT_GENERATED, answers, unparsed_warning
from routeprobe.store.runs import FOLLOW_UP, Fingerprint, Run, deciding_parts, planned_dataset
from routeprobe.store.saved_work import Batches, find_saved
from routeprobe.store.shards import Begun, Unfinished, shard_of_rows


def open_encoder(run: Run, checkpoint: Checkpoint, images: Path) -> PromptEncoder:
    """The encoder of the run's prompts, whose images lie in `images`."""
    image_token, thinking = checkpoint.config.image_token_id, run.settings.generation.thinking
    try:
        return PromptEncoder(checkpoint.processor, image_token, run.entry.image, images, run.settings.answers, thinking)
    except InputError as error:
        raise InputError(f"{run.model}: {error}") from None


def checked_lengths(run: Run, checkpoint: Checkpoint, encoder: PromptEncoder, prompts: Sequence[Prompt]) -> list[int]:
    """The prompts' lengths, which are known to fit the model."""
    lengths = encoder.lengths(prompts)
    forced = max(encoder.forced(prompt).length for prompt in prompts)
    reply = max(forced, run.generation.max_new_tokens if run.generation else 0)
    if run.follows_up:
        reply += len(encoder.tokenizer.encode(run.settings.answers.for_claims.follow_up_question)) + forced
    require_within_context(run.model, prompts, lengths, checkpoint.config, reply)
    require_within_vocabulary(run.model, encoder, encoder.encode(prompts[0]), checkpoint.config)
    return lengths


class ModelJob:
    """Runs of one checkpoint. Its weights are loaded when the first claim needs them, and then kept."""

    def __init__(self) -> None:
        self._model: PreTrainedModel | None = None

    def measure(self, run: Run, place: str) -> None:
        """Save the run's finished file. `place` says in the log which of the job's runs it is."""
        _Work(run, place, self._loaded).make_file()

    def measure_shards(self, run: Run, place: str, shards: Sequence[int], count: int) -> None:
        """Save all that the model gives for the rows in these of the run's `count` shards."""
        _Work(run, place, self._loaded).measure_shards(shards, count)

    def join(self, run: Run, place: str, found: Sequence[Unfinished]) -> None:
        """Save the run's finished file from one of these, whose shards have all finished."""
        gone = InputError(f"a part of the saved work for {run.file} is gone. Run again.")

        def in_place_of_loading(*_: object) -> NoReturn:
            for unfinished in found:
                unfinished.reopen()
            raise gone

        count = len(run.claims(planned_dataset(run)[0]))
        if (whole := next((one for one in found if len(one.finished_rows()) == count), None)) is None:
            raise gone
        _Work(run, place, in_place_of_loading, whole.begun).make_file()

    def reader(self, run: Run) -> tuple[Reader, Placement]:
        """The model as this run has it, for further prompts."""
        work = _Work(run, "", self._loaded)
        return work.new_reader(), work._placement

    def _loaded(self, name: str, checkpoint: Checkpoint, placement: Placement) -> PreTrainedModel:
        if self._model is None:
            self._model = load_model(name, checkpoint, placement)
        return self._model


class _Work:
    """One run, checked against its plan and its model, with the ways to make its file."""

    def __init__(
        self,
        run: Run,
        place: str,
        load: Callable[[str, Checkpoint, Placement], PreTrainedModel],
        joining: Begun | None = None,
    ) -> None:
        """With `joining`, shards that were begun in that way have done the model's work, on other machines."""
        _require_planned_weights(run)
        self._run, self._title, self._load = run, f"{run.model} {run.condition.name} ({place})", load
        self._is_joining = joining is not None
        if joining:
            self._placement = Placement(gpus=0, dtype=joining.dtype, batch_size=1, batch_tokens=1)
        else:
            self._placement = choose_placement(run.model, run.entry, run.settings.extraction)
        self._dataset, self._parts = planned_dataset(run)
        fetched = json.loads(read_text(Path(run.settings.output, run.fetched)))
        self._checkpoint = open_checkpoint(run.model, run.entry, Path(fetched["folder"]))
        self._encoder, self._shown = open_encoder(run, self._checkpoint, run.images), run.prompts(self._dataset)
        self._prompts, self._texts = self._shown[0], [self._encoder.text(prompt) for prompt in self._shown[0]]
        self._image_states, self.why_not_made = ImageStates(), ""
        if run.is_on_question_sets:
            self.why_not_made = self._prepare_question_sets()
        elif not joining:
            checked_lengths(run, self._checkpoint, self._encoder, list(chain(*self._shown)))
        revision = run.weights.get("whole") or run.weights.get("weights") or fetched["revision"]
        self._setup = machine_setup(run, revision, self._placement) | (joining._asdict() if joining else {})
        batches = self._batches(_before_follow_up(self._parts), self._setup | {"versions": None})
        self._unfinished = Unfinished.of(run, self._parts, batches)

    def make_file(self) -> None:
        run, finished = self._run, self._run.saved_folder / f"{self._run.key}.h5"
        if self.why_not_made:
            self._leave_out(finished)
        elif run.intervention:
            self._intervene(run.intervention, finished)
        elif not run.follows_up:
            self._extract(finished)
        else:
            # The follow-ups are added to a copy of the file without them, so turning them on extracts nothing again.
            scratch = finished.with_stem(f"{run.key}-before-follow-up")
            if (source := find_saved(run.model_copy(update={"planned": _before_follow_up(run.planned)}))) is None:
                self._extract(scratch)
            self._follow_up(source or scratch, finished)
            scratch.unlink(missing_ok=True)
        self._unfinished.remove()

    def measure_shards(self, shards: Sequence[int], count: int) -> None:
        run, unfinished = self._run, self._unfinished
        rows = [row for row, shard in enumerate(shard_of_rows(self._prompts, count)) if shard in shards]
        # Only the orphan of a head process that died can hold the lease of this very shard.
        with in_turn(unfinished.folder / f"lease-{shards[0]}-{count}", "Another job has this shard. Waiting for it."):
            known, needed = self._measure_missing(rows)
            if run.keeps_image_states(self._dataset):
                self._gather_image_states(known, rows, bool(needed) or IMAGE_STATES in self._parts)
            if run.follows_up:
                self._follow_up_rows(known, rows)
            unfinished.finish(rows, self._image_states.by_image)

    def _prepare_question_sets(self) -> str:
        """Draw the sets if they are needed. Return why they are not run, or nothing."""
        run, encoder = self._run, self._encoder
        if not is_called_for(run, self._dataset):
            self._parts |= run.choice
            return NOT_CALLED_FOR
        for style in {condition.image for condition, _ in run.shown if condition.image}:
            draw_missing(run.claims(self._dataset), style, run.images)
        self._parts = run.fingerprint(self._dataset)
        try:
            require_told_apart(encoder, self._prompts, self._texts)
            checked_lengths(run, self._checkpoint, encoder, list(chain(*self._shown)))
        except InputError as error:
            why = str(error).removeprefix(f"{run.model}: ").rstrip(".")
            return f"The model can't be run on the drawn sets: {why}."
        encoder.forced_answer = encoder.forced(self._prompts[0])  # All have the same, as claims do.
        return ""

    def _leave_out(self, path: Path) -> None:
        rows = described(self._run, self._dataset, self._prompts, self._texts)
        attributes = self._attributes(self._parts) | {"not_made": self.why_not_made}
        write_activations(path, len(self._prompts), rows, attributes, evidence=[])
        print(f"routeprobe: {self._title}: {self.why_not_made}", flush=True)

    def _intervene(self, intervention: str, path: Path) -> None:
        # Its rows may rest on one search, so it is resumed only under the versions that began it.
        batches = self._batches(self._parts, self._setup)
        trials, done = import_named(intervention)().trials(self._run, self._shown), len(batches.rows())
        if done < len(self._prompts):
            self._save(batches, trials.run(self._reader, self._placement, batches), len(self._prompts), done)
        concluded = as_attributes(trials.attributes | dict(trials.conclusions(batches)))
        self._write(path, batches, self._attributes(self._parts) | concluded)
        batches.remove()

    def _extract(self, path: Path) -> None:
        run, parts, rows = self._run, _before_follow_up(self._parts), range(len(self._prompts))
        batches, (known, needed) = self._unfinished.batches, self._measure_missing(rows)
        is_model_needed = bool(needed) or IMAGE_STATES in parts
        if run.keeps_image_states(self._dataset) and self._gather_image_states(known, rows, is_model_needed):
            parts = parts | {IMAGE_STATES: "yes"}
        self._write(path, chain(_covering(batches, needed), known), self._attributes(parts))
        batches.remove()
        kind = run.settings.answers
        if (
            run.generation
            and isinstance(kind, AnswerKind)
            and (warning := unparsed_warning(ClaimsView(path, False), kind))
        ):
            print(f"routeprobe: {run.model}, {run.condition.label}: {warning}", flush=True)

    def _measure_missing(self, rows: Sequence[int]) -> tuple[Reusable, set[int]]:
        """Save batches of those rows that no file holds. Return what the files hold, and all rows that they lack."""
        run, batches = self._run, self._unfinished.batches
        made = ("states", "response") if run.generation else ("states",)
        self._unfinished.begin(Begun(self._setup["device"], self._setup["dtype"]))
        self._adopt_earlier_batches(made)
        batches.remove_damaged()
        known, stops = self._known(self._parts), batches.column("stop_reason")
        known.pass_over_responses(row for row, stop in stops.items() if stop != NOT_GENERATED)

        unanswered = set(range(len(self._prompts))) - known.responses.keys() if run.generation else set()
        needed = unanswered | (set(range(len(self._prompts))) - (known.states.keys() - known.reasonings.keys()))
        to_answer, to_read = sorted(unanswered.intersection(rows)), sorted(needed.intersection(rows) - unanswered)
        # These were only read, as a file held their responses, and that file has since been deleted.
        if outdated := {row for row in to_answer if stops.get(row) == NOT_GENERATED}:
            batches.discard(outdated)
            stops = batches.column("stop_reason")
        done = stops.keys() & {*to_answer, *to_read}
        left = chain(
            self._measure(to_answer, run.generation, done, {}), self._measure(to_read, None, done, known.reasonings)
        )
        self._save(batches, self._recorded(left, *made), len(to_answer) + len(to_read), len(done))
        return known, needed

    def _adopt_earlier_batches(self, made: Sequence[str]) -> None:
        """An earlier release named its unfinished batches by the versions, and kept no record in them."""
        earlier = self._batches(_before_follow_up(self._parts), self._setup)
        if earlier.folder.exists():
            with in_turn(earlier.folder.with_suffix(".lease"), "Another job is moving the saved batches."):
                earlier.remove_damaged()
                for rows, measurements in self._recorded(earlier, *made):
                    self._unfinished.batches.save(rows, measurements)
                earlier.remove()

    def _gather_image_states(self, known: Reusable, rows: Sequence[int], is_model_needed: bool) -> bool:
        """Return whether all that the model has were found. They alone are no reason to load it, unless asked for."""
        kept, prompts = self._image_states, [self._prompts[row] for row in rows]
        kept.by_image |= self._unfinished.image_states({prompt.image for prompt in kept.missing(prompts)})
        for name in (str(prompt.image) for prompt in kept.missing(prompts)):
            if states := known.image_states(file_digest(self._run.images / name)):
                kept.by_image[name] = states
        # The shards have kept all that the model has.
        if kept.missing(prompts) and is_model_needed and not self._is_joining:
            kept.complete(self._reader, prompts)
        if kept.missing(prompts):
            kept.by_image.clear()
        return is_model_needed or bool(kept.by_image)

    def _follow_up(self, source: Path, path: Path) -> None:
        claims, kind = ClaimsView(source, paired_only=False), self._run.settings.answers.for_claims
        if not have_same_weights(claims.attributes, self._attributes(self._parts)):
            raise InputError(
                f"the responses in {self._run.file} come from revision {claims.attributes['revision']} of the model. "
                "To follow them up, set that `revision` in model_registry."
            )
        responses, known = claims.read("response").tolist(), self._followed_up(self._known(self._parts))
        unread = np.flatnonzero(answers(claims, kind) == UNPARSED).tolist()
        reused = [([row], known[row, responses[row]]) for row in unread if (row, responses[row]) in known]
        batches = self._batches(self._parts | {"responses": digest(responses)}, self._setup | {"versions": None})
        done = batches.rows().union(rows[0] for rows, _ in reused)
        if left := [row for row in unread if row not in done]:
            asked = follow_up_margins(self._reader, kind, self._prompts, responses, left)
            self._save(batches, self._recorded(asked, FOLLOW_UP), len(unread), len(unread) - len(left))
        count = len(responses)
        blank = {FOLLOW_UP_MARGIN: np.full(count, np.nan, np.float32), f"{MADE_WITH}/{FOLLOW_UP}": np.full(count, "")}
        fingerprint = claims.json_attribute("fingerprint") | {FOLLOW_UP: self._parts[FOLLOW_UP]}
        rows = chain([(list(range(count)), blank)], reused, batches)
        extend_activations(source, path, rows, as_attributes({"fingerprint": fingerprint}))
        batches.remove()

    def _follow_up_rows(self, known: Reusable, rows: Sequence[int]) -> None:
        """Save the follow-ups of a shard, whose responses are in no file of this run yet."""
        kind, saved = self._run.settings.answers.for_claims, self._unfinished.follow_ups
        files = {
            path: ClaimsView(path, False).read("response") for path in {path for path, _ in known.responses.values()}
        }
        said = {row: text.replace("\0", "\ufffd") for row, text in self._unfinished.batches.column("response").items()}
        said |= {row: files[path][place] for row, (path, place) in known.responses.items()}
        codes = {row: kind.score(kind.parse(self._texts[row], said[row]), self._prompts[row].label) for row in rows}
        unread, done = [row for row in rows if codes[row] == UNPARSED], self._followed_up(known)
        if left := [row for row in unread if (row, said[row]) not in done]:
            asked = self._recorded(follow_up_margins(self._reader, kind, self._prompts, said, left), FOLLOW_UP)
            with_responses = ((one, found | {"response": np.array([said[one[0]]])}) for one, found in asked)
            self._save(saved, with_responses, len(unread), len(unread) - len(left))

    def _followed_up(self, known: Reusable) -> dict[tuple[int, str], Measurements]:
        """The follow-ups that files hold or shards have saved, by row and by the response that they followed."""
        saved = self._unfinished.follow_ups
        saved.remove_damaged()
        return {(row, found.pop("response").item()): found for (row,), found in saved} | known.follow_ups

    def new_reader(self) -> Reader:
        run, encoder = self._run, self._encoder
        key = digest([self._setup, self._parts.get("adapter")])
        features = None if self._placement.gpus else Path(run.settings.output, layout.IMAGE_FEATURES, run.model, key)
        model = self._load(run.model, self._checkpoint, self._placement)
        return checked_reader(run.model, model, encoder, list(chain(*self._shown)), features)

    @cached_property
    def _reader(self) -> Reader:
        reader = self.new_reader()
        if self._run.keeps_image_states(self._dataset):
            self._image_states.watch(reader)
        return reader

    def _attributes(self, parts: Fingerprint) -> dict[str, Any]:
        hardware = ", ".join(torch.cuda.get_device_name(gpu) for gpu in range(self._placement.gpus)) or "CPU"
        made = provenance(self._run, hardware, self._encoder.answer_prefix)
        if recurrent := recurrent_layers(self._checkpoint.config):
            made["recurrent_layers"] = list(recurrent)
        return as_attributes(made | self._setup | {"fingerprint": parts})

    def _batches(self, parts: Fingerprint, setup: dict[str, Any]) -> Batches:
        return Batches(self._run.saved_folder / digest([deciding_parts(parts), setup]))

    def _known(self, parts: Fingerprint) -> Reusable:
        images = [tuple(file_digest(self._run.images / name) for name in prompt.images) for prompt in self._prompts]
        seen, defaults = list(zip(self._texts, images, strict=True)), self._checkpoint.processor.image_processor
        forced = [(prompt.answer, prompt.foil) for prompt in self._prompts]
        return Reusable(self._run.file.parent, seen, forced, self._attributes(parts), defaults.to_dict())

    def _measure(
        self, rows: list[int], generation: GenerationSettings | None, done: set[int], responses: dict[int, list[int]]
    ) -> MeasuredRows:
        if not done.issuperset(rows):
            prompts, skipped = [self._prompts[row] for row in rows], {n for n, row in enumerate(rows) if row in done}
            stored = {n: responses[row] for n, row in enumerate(rows) if row in responses}
            for places, measured in measure_prompts(
                self._reader, prompts, generation, self._placement, skipped, stored
            ):
                yield [rows[place] for place in places], measured

    def _recorded(self, batches: Iterable[tuple[list[int], Measurements]], *made: str) -> MeasuredRows:
        """The batches, with a record that this machine and these libraries made those parts of each row."""
        record = whole_file_record(self._attributes(self._parts))
        for rows, measurements in batches:
            yield rows, measurements | {f"{MADE_WITH}/{part}": np.full(len(rows), record) for part in made}

    def _save(self, batches: Batches, left: MeasuredRows, total: int, done: int) -> None:
        run, unit = self._run, "question" if self._run.settings.asks_questions else "claim"
        try:
            with tqdm(total=total, initial=done, desc=self._title, unit=unit, mininterval=2) as progress:
                for rows, measurements in left:
                    _require_planned_weights(run)
                    batches.save(rows, measurements)
                    progress.update(len(rows))
        except FloatingPointError as error:
            raise InputError(f"{run.model}, {run.condition.name}: {error}. Check the weights and the dtype.") from None

    def _write(self, path: Path, rows: Iterable[tuple[list[int], Measurements]], attributes: dict[str, Any]) -> None:
        run, prompts = self._run, self._prompts
        names = [] if run.intervention else sorted({name for prompt in prompts for name in prompt.images})
        evidence = ((name, (run.images / name).read_bytes()) for name in names)
        described_first = chain(described(run, self._dataset, prompts, self._texts), rows)
        write_activations(
            path, len(prompts), described_first, attributes, evidence, as_datasets(self._image_states.by_image)
        )


def _covering(batches: Batches, rows: Collection[int]) -> MeasuredRows:
    """The batches, which must hold these rows. A job with another number of shards may have replaced one."""
    missing = set(rows)
    for saved, measurements in batches:
        missing.difference_update(saved)
        yield saved, measurements
    if missing:
        raise InputError(f"a batch in {batches.folder} is gone. Run again.")


def _before_follow_up(parts: Fingerprint) -> Fingerprint:
    return {name: part for name, part in parts.items() if name != FOLLOW_UP}


def _require_planned_weights(run: Run) -> None:
    if weights_fingerprint(run.entry, Path(run.settings.output)) != run.weights:
        raise InputError(f"the weights of {run.model} changed after this run was planned. Run again.")
