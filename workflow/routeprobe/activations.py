"""The HDF5 layout of activation and intervention files. docs/outputs.md describes it for users."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from routeprobe.errors import InputError
from routeprobe.files import atomic

FORMAT_VERSION = 1
Measurements = dict[str, np.ndarray]
"""By dataset name, an array with a row per claim."""


def open_activations(path: str | os.PathLike[str]) -> h5py.File:
    """Open an activation file for reading. A damaged file, or one from a newer release, raises `ValueError`."""
    try:
        # HDF5's own locks fail on some network file systems, and a finished file is never written again.
        file = h5py.File(path, "r", locking=False)
    except (FileNotFoundError, PermissionError):
        raise
    except OSError:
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


def write_activations(
    path: Path,
    claim_count: int,
    batches: Iterable[tuple[Sequence[int], Measurements]],
    attributes: Mapping[str, Any],
    evidence: Iterable[tuple[str, bytes]],
) -> None:
    """Join batches, each with its claims' rows, holding one batch in memory at a time."""
    # Through a Python file, a full disk is an ordinary OSError.
    with atomic(path) as scratch, scratch.open("w+b") as stream, h5py.File(stream, "w") as file:
        for rows, measurements in batches:
            for name, values in measurements.items():
                _write_rows(file, name, rows, values, claim_count)
        for name, content in evidence:
            file[f"evidence/{name}"] = np.frombuffer(content, np.uint8)
        for name, value in attributes.items():
            file.attrs[name] = json.dumps(value, sort_keys=True) if isinstance(value, dict) else value
        file.attrs["format_version"] = FORMAT_VERSION


def _write_rows(file: h5py.File, name: str, rows: Sequence[int], values: np.ndarray, claim_count: int) -> None:
    is_text = values.dtype.kind == "U"
    if name not in file:
        # Layers come first and storage is contiguous, so one layer is one read.
        shape = (*values.shape[1:2], claim_count, *values.shape[2:])
        file.create_dataset(name, shape, h5py.string_dtype() if is_text else values.dtype)
    dataset = file[name]
    for row, value in zip(rows, values, strict=True):
        if values.ndim > 1:
            dataset[:, row] = value
        else:
            dataset[row] = str(value).replace("\0", "\ufffd") if is_text else value


class ClaimsView:
    """A file's claims that have every format, or all of them."""

    def __init__(self, path: Path, paired_only: bool = True) -> None:
        self.path = path
        with open_activations(path) as file:
            self.attributes: dict[str, Any] = dict(file.attrs)
            self.poolings: list[str] = list(file.get("hidden", []))
            paired = file["paired"][:]
        self._rows = np.flatnonzero(paired) if paired_only else np.arange(len(paired))
        self.labels, self.groups = self.read("label"), self.read("group")

    def has(self, name: str) -> bool:
        with open_activations(self.path) as file:
            return name in file

    def read(self, name: str) -> np.ndarray:
        """A dataset whose last axis is the claims."""
        with open_activations(self.path) as file:
            dataset = file[name]
            values: np.ndarray = (dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset)[...]
        return values[..., self._rows]

    def states(self, pooling: str, layer: int) -> np.ndarray:
        with open_activations(self.path) as file:
            states: np.ndarray = file[f"hidden/{pooling}"][layer][self._rows]
        if not np.isfinite(states).all():
            raise InputError(f"{self.path} holds a non-finite activation at layer {layer} of hidden/{pooling}")
        return states

    def evidence(self, name: str) -> bytes:
        with open_activations(self.path) as file:
            return bytes(file[f"evidence/{name}"][:])

    def json_attribute(self, name: str) -> Any:
        return json.loads(self.attributes[name])
