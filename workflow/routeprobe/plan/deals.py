"""Which deal of mismatched evidence a run takes. A study keeps the one that its files were made with."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from routeprobe.core.errors import InputError
from routeprobe.data.prepare import prepared_dataset
from routeprobe.data.prompts.mismatch import deal_by_rows
from routeprobe.data.records import Dataset
from routeprobe.store.activations import open_activations
from routeprobe.store.runs import Run, prompts_part

_FILES = ("*/*_mismatched.h5", "*/*_mismatched@*.h5", "*/.saved/*_mismatched/*.h5")


class _Dealt(NamedTuple):
    """What a file of mismatched evidence says of its deal."""

    path: Path
    seed: int
    prompts: str
    deal: str
    """As JSON. The files of earlier releases have `null`, as they were all dealt by rows."""


class Deals:
    """The deals of the files in an output folder."""

    def __init__(self, output: Path, dataset: Dataset | None) -> None:
        self._output, self._dataset = output, dataset

    def of(self, run: Run) -> dict[str, float] | None:
        """The deal of a file with the run's prompts, if there is one, or else the study's latest."""
        seed, format = run.settings.dataset.seed, run.condition.format
        files = [file for file in self._files if file.seed == seed]
        if format is None or all(file.deal == "{}" for file in files):
            return {}
        # Files that were brought together from two studies each keep their own.
        own_first = sorted(files, key=lambda file: not file.path.is_relative_to(run.file.parent))
        if dataset := self._dataset:
            prompts = {
                deal: prompts_part(run.model_copy(update={"deal": json.loads(deal)}).prompts(dataset)[0])
                for deal in {file.deal for file in files}
            }
            if same := next((file for file in own_first if file.prompts == prompts[file.deal]), None):
                return _parsed(same.deal)
        if recorded := next((file for file in own_first if file.deal != "null"), None):
            return _parsed(recorded.deal)
        return deal_by_rows(self._last_run.paired_claims, format, seed) if self._last_run else None

    @cached_property
    def _last_run(self) -> Dataset | None:
        return prepared_dataset(self._output)

    @cached_property
    def _files(self) -> list[_Dealt]:
        """Those with a public name come first, and the newer before the older."""
        return [file for pattern in _FILES for file in self._read(pattern)]

    def _read(self, pattern: str) -> Iterator[_Dealt]:
        for path in sorted(self._output.glob(f"activations/{pattern}"), key=lambda path: -path.stat().st_mtime_ns):
            with suppress(InputError, FileNotFoundError), open_activations(path) as file:
                seed, parts = json.loads(file.attrs["dataset"])["seed"], json.loads(file.attrs.get("fingerprint", "{}"))
                yield _Dealt(path, seed, parts.get("prompts", ""), file.attrs.get("deal", "null"))


def _parsed(deal: str) -> dict[str, float] | None:
    places: dict[str, float] | None = json.loads(deal)
    return places
