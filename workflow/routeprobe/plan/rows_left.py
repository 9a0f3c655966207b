"""An estimate of the rows that a model still has to read. Only its job can tell, since that takes the chat template."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import h5py

from routeprobe.core.errors import InputError
from routeprobe.data.prompts.building import Prompt
from routeprobe.store.activations import open_activations
from routeprobe.store.responses import same_under_limit
from routeprobe.store.runs import Run, matches, recorded_fingerprint
from routeprobe.store.shards import Unfinished

_SHOWN = ("claim", "table", "image", "answer", "foil")


def rows_left(run: Run, prompts: Sequence[Prompt]) -> list[int]:
    """The rows that neither the run's earlier files nor its last unfinished extraction seem to hold."""
    done = set(_rows_in_files(run, prompts))
    for unfinished in Unfinished.find(run, run.planned)[:1]:
        done.update(unfinished.finished_rows(), unfinished.batches.column("rows"))
    return [row for row in range(len(prompts)) if row not in done]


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
