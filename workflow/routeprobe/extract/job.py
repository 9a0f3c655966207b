"""Measure a model's runs: check, take what is already known, run the rest, and save one HDF5 file for each."""

import json
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from routeprobe.config.checkpoint import weights_fingerprint
from routeprobe.config.settings import GenerationSettings
from routeprobe.core import layout
from routeprobe.core.digests import file_digest
from routeprobe.core.errors import InputError
from routeprobe.core.files import digest, read_text
from routeprobe.core.task import import_named
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.records import Dataset
from routeprobe.extract.description import described, machine_setup, provenance
from routeprobe.extract.measure import measure_prompts
from routeprobe.extract.reuse import Reusable
from routeprobe.extract.self_check import require_faithful
from routeprobe.model.families import TESTED_TYPES
from routeprobe.model.loading.checkpoints import Checkpoint, open_checkpoint
from routeprobe.model.loading.load import Placement, choose_placement, load_model
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import PromptEncoder, require_within_context, require_within_vocabulary
from routeprobe.store.activations import ClaimsView, MeasuredRows, Measurements, as_attributes, write_activations
from routeprobe.store.responses import unparsed_warning
from routeprobe.store.runs import Fingerprint, Run, deciding_parts, matches
from routeprobe.store.saved_work import Batches


class _Work(NamedTuple):
    left: MeasuredRows
    total: int
    done: int


def open_encoder(run: Run, checkpoint: Checkpoint, images: Path) -> PromptEncoder:
    image_token = checkpoint.config.image_token_id
    return PromptEncoder(checkpoint.processor, image_token, run.entry.image, images, run.settings.answers)


def checked_lengths(run: Run, checkpoint: Checkpoint, encoder: PromptEncoder, prompts: Sequence[Prompt]) -> list[int]:
    """The prompts' lengths, which are known to fit the model."""
    lengths = encoder.lengths(prompts)
    forced = len(encoder.forced_answer.shared) + max(map(len, encoder.forced_answer.endings))
    reply = max(forced, run.generation.max_new_tokens if run.generation else 0)
    require_within_context(run.model, prompts, lengths, checkpoint.config, reply)
    require_within_vocabulary(run.model, encoder, encoder.encode(prompts[0]), checkpoint.config)
    return lengths


class ModelJob:
    """Runs of one checkpoint. Its weights are loaded when the first claim needs them, and then kept."""

    def __init__(self) -> None:
        self._model: Any = None

    def measure(self, run: Run, place: str) -> None:
        _require_planned_weights(run)
        output = Path(run.settings.output)
        placement = choose_placement(run.model, run.entry, run.settings.extraction)
        dataset, parts = _planned_dataset(run)
        fetched = json.loads(read_text(output / run.fetched))
        checkpoint = open_checkpoint(run.model, run.entry, Path(fetched["folder"]))
        encoder, shown = open_encoder(run, checkpoint, run.images), run.prompts(dataset)
        prompts, texts = shown[0], [encoder.text(prompt) for prompt in shown[0]]
        checked_lengths(run, checkpoint, encoder, list(chain(*shown)))
        setup = machine_setup(run.weights.get("whole") or run.weights.get("weights") or fetched["revision"], placement)
        attributes = as_attributes(provenance(run, placement) | setup | {"fingerprint": parts})
        batches = Batches(run.saved_folder / digest([deciding_parts(parts), setup]))

        def reader() -> Reader:
            features = output / layout.IMAGE_FEATURES / run.model / digest([setup, parts.get("adapter")])
            return self._reader(run, checkpoint, placement, encoder, prompts, None if placement.gpus else features)

        known: Iterable[tuple[list[int], Measurements]] = ()
        if run.intervention:
            trials, done = import_named(run.intervention)().trials(run, shown), len(batches.rows())
            if done < len(prompts):
                _save(run, place, batches, _Work(trials.run(reader(), placement, batches), len(prompts), done))
            attributes |= as_attributes(trials.attributes | dict(trials.conclusions(batches)))
        else:
            images = [file_digest(run.images / prompt.image) if prompt.image else "" for prompt in prompts]
            seen = list(zip(texts, images, strict=True))
            known = Reusable(run.file.parent, seen, attributes, checkpoint.processor.image_processor.to_dict())
            _save(run, place, batches, _not_yet_known(run, reader, prompts, placement, known, batches.rows()))
        _write(run, prompts, chain(described(run, dataset, prompts, texts), batches, known), attributes)
        batches.remove()

    def _reader(
        self,
        run: Run,
        checkpoint: Checkpoint,
        placement: Placement,
        encoder: PromptEncoder,
        prompts: Sequence[Prompt],
        features: Path | None,
    ) -> Reader:
        if self._model is None:
            self._model = load_model(run.model, checkpoint, placement)
        reader = Reader(self._model, encoder, features)
        if checkpoint.config.model_type not in TESTED_TYPES:
            by_length = sorted(zip(encoder.lengths(prompts), prompts, strict=True))
            require_faithful(run.model, reader, [encoder.encode(by_length[end][1]) for end in (-1, 0)])
        return reader


def _planned_dataset(run: Run) -> tuple[Dataset, Fingerprint]:
    """With the run's fingerprint on it."""
    path = Path(run.settings.output, layout.CLAIMS)
    dataset = Dataset.model_validate_json(path.read_bytes())
    parts = run.fingerprint(dataset)
    # The same run of the workflow may have drawn the charts again.
    if not matches(parts, {name: part for name, part in run.planned.items() if name != "drawings"}):
        raise InputError(f"{path} changed after this run was planned. Run again.")
    return dataset, parts


def _not_yet_known(
    run: Run,
    reader: Callable[[], Reader],
    prompts: Sequence[Prompt],
    placement: Placement,
    known: Reusable,
    done: set[int],
) -> _Work:
    to_answer = [row for row in range(len(prompts)) if run.generation and row not in known.responses]
    to_read = sorted(set(range(len(prompts))) - known.states.keys() - set(to_answer))
    left = chain.from_iterable(
        _measure_rows(reader(), prompts, rows, generation, placement, done)
        for rows, generation in ((to_answer, run.generation), (to_read, None))
        if not done.issuperset(rows)
    )
    return _Work(left, len(to_answer) + len(to_read), len(done.intersection([*to_answer, *to_read])))


def _measure_rows(
    reader: Reader,
    prompts: Sequence[Prompt],
    rows: list[int],
    generation: GenerationSettings | None,
    placement: Placement,
    done: set[int],
) -> MeasuredRows:
    skipped = {place for place, row in enumerate(rows) if row in done}
    for places, measured in measure_prompts(reader, [prompts[row] for row in rows], generation, placement, skipped):
        yield [rows[place] for place in places], measured


def _save(run: Run, place: str, batches: Batches, work: _Work) -> None:
    title = f"{run.model} {run.condition.name} ({place})"
    try:
        with tqdm(total=work.total, initial=work.done, desc=title, unit="claim", mininterval=2) as progress:
            for rows, measurements in work.left:
                _require_planned_weights(run)
                batches.save(rows, measurements)
                progress.update(len(rows))
    except FloatingPointError as error:
        raise InputError(f"{run.model}, {run.condition.name}: {error}. Check the weights and the dtype.") from None


def _write(run: Run, prompts: Sequence[Prompt], rows: MeasuredRows, attributes: dict[str, Any]) -> None:
    names = [] if run.intervention else sorted({prompt.image for prompt in prompts if prompt.image})
    evidence = ((name, (run.images / name).read_bytes()) for name in names)
    finished = run.saved_folder / f"{run.key}.h5"
    write_activations(finished, len(prompts), rows, attributes, evidence)
    if run.generation and (warning := unparsed_warning(ClaimsView(finished, False), run.settings.answers)):
        print(f"routeprobe: {run.model}, {run.condition.label}: {warning}", flush=True)


def _require_planned_weights(run: Run) -> None:
    if weights_fingerprint(run.entry, Path(run.settings.output)) != run.weights:
        raise InputError(f"the weights of {run.model} changed after this run was planned. Run again.")
