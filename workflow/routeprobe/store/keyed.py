"""Files that are named by a key. All are zip archives, so one that was cut short is known at a glance."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from routeprobe.core import layout
from routeprobe.core.archives import removed_if_damaged
from routeprobe.core.digests import file_digest
from routeprobe.core.errors import InputError
from routeprobe.core.files import write_bytes, write_text
from routeprobe.store.activations import ClaimsView


class Source(NamedTuple):
    """A model run's file, and the key of the content that the plan means."""

    path: str
    key: str

    def open(self, output: Path, paired_only: bool = True) -> ClaimsView:
        """The file's claims. It is refused if its content is no longer the one that was planned."""
        if content_key(output, output / self.path) != self.key:
            raise InputError(f"{output / self.path} changed after this run was planned. Run again.")
        return ClaimsView(output / self.path, paired_only)


def content_key(output: Path, path: Path) -> str:
    """The key of a file's content: its hash, or the name that `name_content` gave that hash."""
    found = file_digest(path)
    alias = output / layout.CONTENT_KEYS / found
    return alias.read_text() if alias.exists() else found


def name_content(output: Path, path: Path, key: str) -> None:
    """Note the key of a file's content. Its probes are planned before it exists, so that key can't be its hash."""
    write_text(output / layout.CONTENT_KEYS / file_digest(path), key)


def is_damaged(path: Path) -> bool:
    """Whether the file is there but is no whole archive."""
    return path.exists() and not zipfile.is_zipfile(path)


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write named arrays as an .npz file, whole or not at all."""
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    write_bytes(path, content.getvalue())


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays that `write_arrays` wrote."""
    with removed_if_damaged(path), np.load(path) as arrays:
        return dict(arrays)


class Members:
    """An archive's members, each read and checked when it is asked for."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with removed_if_damaged(path):
            self._archive = zipfile.ZipFile(path)
        self.names = set(self._archive.namelist())

    def __getitem__(self, name: str) -> bytes:
        with removed_if_damaged(self._path):
            return self._archive.read(name)
