"""The HDF5 layout of activation and intervention files. docs/outputs.md describes it for users."""

import copy
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from routeprobe.core.errors import InputError
from routeprobe.core.files import atomic, digest
from routeprobe.data.sets.counterbalance import in_whole_sets
from routeprobe.store.made_with import MADE_WITH, row_records, sum_up_rows
from routeprobe.store.thinking import fill_unthinking_rows

FORMAT_VERSION = 1
_KEPT_VALUES = 2000
"""A view keeps the datasets that have no more values than this, as opening the file costs more than reading them."""
_BYTES_AT_ONCE, _BYTES_PER_VALUE = 32 * 2**20, 200
ROWS_AT_ONCE = 32
"""So many rows are copied together. One at a time is slow, and all of them may not fit in memory."""
Measurements = dict[str, np.ndarray]
"""By dataset name, an array with a row per claim."""
MeasuredRows = Iterator[tuple[list[int], Measurements]]
"""Batches, each with the rows of the file that it fills."""


def open_activations(path: str | os.PathLike[str]) -> h5py.File:
    """Open an activation file for reading. A damaged file, or one from a newer release, raises `ValueError`."""
    try:
        file = _open(path)
    except (FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except OSError as error:
        if "truncated" not in str(error) and h5py.is_hdf5(path):
            raise InputError(f"{path} can't be opened: {error}") from None
        raise InputError(
            f"{path} is truncated or is not an HDF5 file. Copy it again, or delete it to extract it again."
        ) from None
    version = file.attrs.get("format_version")
    if version != FORMAT_VERSION:
        file.close()
        if version is None:
            raise InputError(f"{path} has no format_version, so routeprobe did not write it")
        raise InputError(
            f"{path} has format_version {version}; this release reads {FORMAT_VERSION}. Upgrade routeprobe."
        )
    return file


def _open(path: str | os.PathLike[str]) -> h5py.File:
    try:
        # HDF5's own locks fail on some network file systems, and a finished file is never written again.
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        if "locking" not in str(error):
            raise
        return h5py.File(path, "r")  # This process has it open already, and HDF5 wants the same locking.


def write_activations(
    path: Path,
    claim_count: int,
    batches: Iterable[tuple[Sequence[int], Measurements]],
    attributes: Mapping[str, Any],
    evidence: Iterable[tuple[str, bytes]],
    by_image: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Join batches, each with its claims' rows, holding a few in memory at a time. `by_image` is not by row."""
    # Through a Python file, a full disk is an ordinary OSError.
    with atomic(path) as scratch, scratch.open("w+b") as stream, h5py.File(stream, "w") as file:
        _fill(file, claim_count, batches, {**attributes, "format_version": FORMAT_VERSION})
        fill_unthinking_rows(file)
        for name, content in evidence:
            file[f"evidence/{name}"] = np.frombuffer(content, np.uint8)
        file.update(by_image or {})


def extend_activations(source: Path, path: Path, batches: MeasuredRows, attributes: Mapping[str, Any]) -> None:
    """Write a copy of a finished file with more measurements, and with these attributes changed."""
    with atomic(path) as scratch:
        shutil.copyfile(source, scratch)
        with scratch.open("r+b") as stream, h5py.File(stream, "r+") as file:
            rows = list(range(len(file["claim_id"])))
            # The file's own record must not be lost where an earlier release kept it in the attributes alone.
            own = {f"{MADE_WITH}/{part}": np.array(row_records(file, part)) for part in ("states", "response")}
            _fill(file, len(rows), [(rows, own), *batches], attributes)


def _fill(
    file: h5py.File,
    claim_count: int,
    batches: Iterable[tuple[Sequence[int], Measurements]],
    attributes: Mapping[str, Any],
) -> None:
    # A model's batches are small and their rows lie apart, and each write costs as much as a long run of rows.
    waiting: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
    held = 0
    for rows, measurements in batches:
        for name, values in measurements.items():
            if len(rows) != len(values):
                raise ValueError(f"{name} has {len(values)} values for {len(rows)} rows")
            if name not in waiting and name not in file:
                _create(file, name, values, claim_count)
            waiting[name].update(zip(rows, values, strict=True))
            held += values.nbytes + _BYTES_PER_VALUE * len(rows)
        if held > _BYTES_AT_ONCE:
            _write_rows(file, waiting)
            waiting, held = defaultdict(dict), 0
    _write_rows(file, waiting)
    file.attrs.update(attributes)
    sum_up_rows(file)


def as_attributes(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values as HDF5 can hold them, with each dictionary as JSON."""
    return {name: json.dumps(v, sort_keys=True) if isinstance(v, dict) else v for name, v in values.items()}


def _create(file: h5py.File, name: str, values: np.ndarray, claim_count: int) -> None:
    # Layers come first and storage is contiguous, so one layer is one read.
    shape = (*values.shape[1:2], claim_count, *values.shape[2:])
    # A claim that is taken from a file of an earlier release may lack a measure.
    unknown = np.nan if values.dtype.kind == "f" else None
    file.create_dataset(
        name, shape, h5py.string_dtype() if values.dtype.kind == "U" else values.dtype, fillvalue=unknown
    )


def _write_rows(file: h5py.File, by_name: Mapping[str, Mapping[int, np.ndarray]]) -> None:
    for name, by_row in by_name.items():
        dataset, rows = file[name], sorted(by_row)
        if h5py.check_string_dtype(dataset.dtype):
            values = np.array([str(by_row[row]).replace("\0", "\ufffd") for row in rows], object)
        else:
            values = np.array([by_row[row] for row in rows])
        for own, stored in _runs(rows):
            if values.ndim > 1:
                dataset[:, stored] = values[own].swapaxes(0, 1)
            else:
                dataset[stored] = values[own]


def _runs(rows: Sequence[int] | np.ndarray) -> list[tuple[slice, slice]]:
    """Each run of neighbouring rows, which is one read or write: its place in `rows`, and its place in the file."""
    starts = [place for place, is_next in enumerate(np.diff(rows, prepend=-2) == 1) if not is_next]
    return [(slice(start, end), slice(rows[start], rows[end - 1] + 1)) for start, end in pairwise([*starts, len(rows)])]


def in_batches(rows: Iterable[Mapping[str, Any]]) -> MeasuredRows:
    """The values of each of a file's rows in turn, as batches for `write_activations`."""
    for (_, names), numbered in groupby(enumerate(rows), lambda one: (one[0] // ROWS_AT_ONCE, list(one[1]))):
        batch = dict(numbered)
        yield list(batch), {name: np.array([values[name] for values in batch.values()]) for name in names}


def read_rows(file: h5py.File, rows: Sequence[int], prefixes: tuple[str, ...]) -> Measurements:
    """These claims' datasets whose names start with one of the prefixes, as a batch for `write_activations`."""
    found, runs = {}, [run for _, run in _runs(rows)]
    # The images are not by row, and there may be as many of them as there are rows.
    for item in (file[name] for name in file if name != "evidence"):
        for stored in item.values() if isinstance(item, h5py.Group) else [item]:
            if not (name := stored.name.lstrip("/")).startswith(prefixes):
                continue
            if h5py.check_string_dtype(stored.dtype):
                found[name] = np.array([text for run in runs for text in stored.asstr()[run]])
            else:
                parts = [stored[:, run].swapaxes(0, 1) if stored.ndim > 1 else stored[run] for run in runs]
                found[name] = np.concatenate(parts)
    return found


def have_same_weights(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two files, given by their attributes, were made with the same weights and adapter."""
    first, second = (json.loads(attributes["fingerprint"]) for attributes in (one, other))
    if "weights" in first and "weights" in second and ("whole" in first) != ("whole" in second):
        is_same = first["weights"] == second["weights"]  # The first release recorded only a sample.
    else:
        is_same = one["revision"] == other["revision"]
    return bool(is_same and first.get("adapter") == second.get("adapter"))


class ClaimsView:
    """A file's claims that have every format, or all of them."""

    def __init__(self, path: Path, paired_only: bool = True) -> None:
        self.path = path
        with open_activations(path) as file:
            self.attributes: dict[str, Any] = dict(file.attrs)
            self.poolings: list[str] = list(file.get("hidden", []))
            paired = file["paired"][:]
        self._small: dict[str, np.ndarray] = {}
        self._rows = np.flatnonzero(paired) if paired_only else np.arange(len(paired))
        self.labels, self.groups = self.read("label"), self.read("group")

    @property
    def has_states(self) -> bool:
        """Whether the model ran here. A served model's file has responses, and no states, margins or attention."""
        return "endpoint" not in self.attributes

    @property
    def not_made(self) -> str:
        """Why the file holds no measurements, or nothing. Only drawn sets in a study of questions may have none."""
        return str(self.attributes.get("not_made", ""))

    def has(self, name: str) -> bool:
        """Whether the file holds this dataset."""
        with open_activations(self.path) as file:
            return name in file

    def read(self, name: str) -> np.ndarray:
        """A dataset's values for this view's claims, which are its last axis."""
        if (values := self._small.get(name)) is None:
            with open_activations(self.path) as file:
                dataset = file[name]
                values = (dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset)[...]
            if values.size <= _KEPT_VALUES:
                self._small[name] = values
        return values[..., self._rows]

    def states(self, pooling: str, layer: int) -> np.ndarray:
        """One layer's pooled states, as (claims, width). They are checked to be finite."""
        with open_activations(self.path) as file:
            dataset = file[f"hidden/{pooling}"]
            states = np.empty((len(self._rows), dataset.shape[2]), dataset.dtype)
            for own, stored in _runs(self._rows):
                states[own] = dataset[layer, stored]
        if not np.isfinite(states).all():
            raise InputError(f"{self.path} holds a non-finite activation at layer {layer} of hidden/{pooling}")
        return states

    def attention_maps(self, rows: range) -> np.ndarray:
        """The attention maps of a run of this view's claims, as (layers, claims, height, width)."""
        with open_activations(self.path) as file:
            return file["attention/map"][:, self._rows[rows]]

    def layers(self, pooling: str) -> "Layers":
        """A pooling's states, to be read a layer at a time."""
        return Layers(self, pooling)

    @property
    def recurrent_layers(self) -> list[int]:
        """The model's layers, counted from 1, that have no attention. Its attention measures are NaN there."""
        return [int(layer) for layer in self.attributes.get("recurrent_layers", [])]

    @property
    def signs(self) -> np.ndarray:
        """+1 or -1 for each claim, as (claims,), which turns its margin into one for its own label."""
        return 2.0 * self.labels - 1

    def all_states(self, pooling: str, layers: Sequence[int]) -> np.ndarray:
        """The pooled states of these layers, as (layers, claims, width)."""
        return np.stack([self.states(pooling, layer) for layer in layers])

    @property
    def evidence_ids(self) -> list[str]:
        """A hash of each claim's evidence, which is equal for claims that are shown the same."""
        return [digest(pair) for pair in zip(self.read("image"), self.read("table"), strict=True)]

    @property
    def in_whole_sets(self) -> np.ndarray:
        """Whether each claim's group is a whole counterbalanced set as this file shows it, as (claims,)."""
        return in_whole_sets(self.groups, self.read("claim"), self.evidence_ids, self.labels)

    def only(self, is_kept: np.ndarray) -> "ClaimsView":
        """A view of the claims that `is_kept`, (claims,), marks."""
        view = copy.copy(self)
        view._rows, view.labels, view.groups = self._rows[is_kept], self.labels[is_kept], self.groups[is_kept]
        return view

    def evidence(self, name: str) -> bytes:
        """The bytes of an image that the model was shown."""
        with open_activations(self.path) as file:
            return bytes(file[f"evidence/{name}"][:])

    def json_attribute(self, name: str) -> Any:
        """The value of an attribute that is stored as JSON."""
        return json.loads(self.attributes[name])


class Layers:
    """One pooling's states as (layers, claims, width), read a layer at a time."""

    def __init__(self, claims: ClaimsView, pooling: str) -> None:
        self._claims, self._pooling = claims, pooling
        with open_activations(claims.path) as file:
            self._count = len(file[f"hidden/{pooling}"])

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, layer: int) -> np.ndarray:
        return self._claims.states(self._pooling, layer)
