"""A run as a model job holds it: its prompts, its model, and the places of its saved work."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm
from transformers import PreTrainedModel

from routeprobe.config.checkpoint import weights_fingerprint
from routeprobe.core import layout
from routeprobe.core.digests import file_digest
from routeprobe.core.errors import InputError
from routeprobe.core.files import digest, read_text
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.sets.drawn import draw_missing
from routeprobe.extract.description import described, machine_setup, provenance
from routeprobe.extract.image_states import ImageStates
from routeprobe.extract.question_sets import NOT_CALLED_FOR, is_called_for, require_told_apart
from routeprobe.extract.reuse import Reusable
from routeprobe.extract.self_check import checked_reader
from routeprobe.model.families import recurrent_layers
from routeprobe.model.loading.checkpoints import Checkpoint, open_checkpoint
from routeprobe.model.loading.load import Placement, choose_placement
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import PromptEncoder, require_within_context, require_within_vocabulary
from routeprobe.store.activations import (
    MeasuredRows,
    Measurements,
    as_attributes,
    write_activations,
)
from routeprobe.store.image_states import as_datasets
from routeprobe.store.made_with import MADE_WITH, whole_file_record
from routeprobe.store.runs import FOLLOW_UP, Fingerprint, Run, deciding_parts, planned_dataset
from routeprobe.store.saved_work import Batches
from routeprobe.store.shards import Begun, Unfinished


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


class CheckedRun:
    """One run, checked against its plan and its model, with the means to read its prompts and save the results."""

    def __init__(
        self,
        run: Run,
        place: str,
        load: Callable[[str, Checkpoint, Placement], PreTrainedModel],
        joining: Begun | None = None,
    ) -> None:
        """With `joining`, shards that were begun in that way have done the model's work, on other machines."""
        _require_planned_weights(run)
        self.run, self.title, self._load = run, f"{run.model} {run.condition.name} ({place})", load
        self.is_joining = joining is not None
        if joining:
            self.placement = Placement(gpus=0, dtype=joining.dtype, batch_size=1, batch_tokens=1)
        else:
            self.placement = choose_placement(run.model, run.entry, run.settings.extraction)
        self.dataset, self.parts = planned_dataset(run)
        fetched = json.loads(read_text(Path(run.settings.output, run.fetched)))
        self._checkpoint = open_checkpoint(run.model, run.entry, Path(fetched["folder"]))
        self.encoder, self.shown = open_encoder(run, self._checkpoint, run.images), run.prompts(self.dataset)
        self.prompts, self.texts = self.shown[0], [self.encoder.text(prompt) for prompt in self.shown[0]]
        self.image_states, self.why_not_made = ImageStates(), ""
        if run.is_on_question_sets:
            self.why_not_made = self._prepare_question_sets()
        elif not joining:
            checked_lengths(run, self._checkpoint, self.encoder, list(chain(*self.shown)))
        revision = run.weights.get("whole") or run.weights.get("weights") or fetched["revision"]
        self.setup = machine_setup(run, revision, self.placement) | (joining._asdict() if joining else {})
        batches = self.batches(before_follow_up(self.parts), self.setup | {"versions": None})
        self.unfinished = Unfinished.of(run, self.parts, batches)

    def _prepare_question_sets(self) -> str:
        """Draw the sets if they are needed. Return why they are not run, or nothing."""
        run, encoder = self.run, self.encoder
        if not is_called_for(run, self.dataset):
            self.parts |= run.choice
            return NOT_CALLED_FOR
        for style in {condition.image for condition, _ in run.shown if condition.image}:
            draw_missing(run.claims(self.dataset), style, run.images)
        self.parts = run.fingerprint(self.dataset)
        try:
            require_told_apart(encoder, self.prompts, self.texts)
            checked_lengths(run, self._checkpoint, encoder, list(chain(*self.shown)))
        except InputError as error:
            why = str(error).removeprefix(f"{run.model}: ").rstrip(".")
            return f"The model can't be run on the drawn sets: {why}."
        encoder.forced_answer = encoder.forced(self.prompts[0])  # All have the same, as claims do.
        return ""

    def new_reader(self) -> Reader:
        """Return the model with this run's encoder, which loads the weights if they are not loaded."""
        run, encoder = self.run, self.encoder
        key = digest([self.setup, self.parts.get("adapter")])
        features = None if self.placement.gpus else Path(run.settings.output, layout.IMAGE_FEATURES, run.model, key)
        model = self._load(run.model, self._checkpoint, self.placement)
        return checked_reader(run.model, model, encoder, list(chain(*self.shown)), features)

    @cached_property
    def reader(self) -> Reader:
        """The reader of the run's own prompts. It also gathers their `image_states`, where those are kept."""
        reader = self.new_reader()
        if self.run.keeps_image_states(self.dataset):
            self.image_states.watch(reader)
        return reader

    def attributes(self, parts: Fingerprint) -> dict[str, Any]:
        """Return the attributes of a file with this fingerprint, as they are stored."""
        hardware = ", ".join(torch.cuda.get_device_name(gpu) for gpu in range(self.placement.gpus)) or "CPU"
        made = provenance(self.run, hardware, self.encoder.answer_prefix)
        if recurrent := recurrent_layers(self._checkpoint.config):
            made["recurrent_layers"] = list(recurrent)
        return as_attributes(made | self.setup | {"fingerprint": parts})

    def batches(self, parts: Fingerprint, setup: dict[str, Any]) -> Batches:
        """Return the saved batches of the work with this fingerprint and setup."""
        return Batches(self.run.saved_folder / digest([deciding_parts(parts), setup]))

    def known(self, parts: Fingerprint) -> Reusable:
        """Return what the model's finished files hold of these prompts."""
        images = [tuple(file_digest(self.run.images / name) for name in prompt.images) for prompt in self.prompts]
        seen, defaults = list(zip(self.texts, images, strict=True)), self._checkpoint.processor.image_processor
        forced = [(prompt.answer, prompt.foil) for prompt in self.prompts]
        return Reusable(self.run.file.parent, seen, forced, self.attributes(parts), defaults.to_dict())

    def recorded(self, batches: Iterable[tuple[list[int], Measurements]], *made: str) -> MeasuredRows:
        """The batches, with a record that this machine and these libraries made those parts of each row."""
        record = whole_file_record(self.attributes(self.parts))
        for rows, measurements in batches:
            yield rows, measurements | {f"{MADE_WITH}/{part}": np.full(len(rows), record) for part in made}

    def save(self, batches: Batches, left: MeasuredRows, total: int, done: int) -> None:
        """Save each batch as it is made, and show the progress from `done` rows to `total`."""
        run, unit = self.run, "question" if self.run.settings.asks_questions else "claim"
        try:
            with tqdm(total=total, initial=done, desc=self.title, unit=unit, mininterval=2) as progress:
                for rows, measurements in left:
                    _require_planned_weights(run)
                    batches.save(rows, measurements)
                    progress.update(len(rows))
        except FloatingPointError as error:
            raise InputError(f"{run.model}, {run.condition.name}: {error}. Check the weights and the dtype.") from None

    def write(self, path: Path, rows: Iterable[tuple[list[int], Measurements]], attributes: dict[str, Any]) -> None:
        """Write the run's file from these measurements, with its prompts and images."""
        run, prompts = self.run, self.prompts
        names = [] if run.intervention else sorted({name for prompt in prompts for name in prompt.images})
        evidence = ((name, (run.images / name).read_bytes()) for name in names)
        described_first = chain(described(run, self.dataset, prompts, self.texts), rows)
        write_activations(
            path, len(prompts), described_first, attributes, evidence, as_datasets(self.image_states.by_image)
        )


def before_follow_up(parts: Fingerprint) -> Fingerprint:
    """The fingerprint that the same run has with no follow-ups."""
    return {name: part for name, part in parts.items() if name != FOLLOW_UP}


def _require_planned_weights(run: Run) -> None:
    if weights_fingerprint(run.entry, Path(run.settings.output)) != run.weights:
        raise InputError(f"the weights of {run.model} changed after this run was planned. Run again.")
