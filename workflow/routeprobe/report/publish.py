"""Give stored results their public names, and keep a manifest of what was written there."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from routeprobe.core import layout
from routeprobe.core.archives import read_files, read_members
from routeprobe.core.digests import file_digest
from routeprobe.core.files import digest, remove_with_folders, write_bytes, write_text
from routeprobe.core.task import Task

PRIVATE = "private/"
"""Members of an archive that are for later stages, and are not published."""
SUMMARY = PRIVATE + "summary.txt"


class Publish(Task):
    """Copy the members of an archive in the store to their public names."""

    archive: str
    folder: str
    name: str
    """Of the manifest."""

    def run(self, target: Path) -> None:
        # The manifest comes first, so that no file of ours is ever missing from it.
        _write_manifest(self.output, self.name, self.key(), {name: digest(body) for name, body in self._public()})
        for name, body in self._public():
            write_bytes(self.output / name, body)

    def _public(self) -> Iterator[tuple[str, bytes]]:
        members = read_members(self.output / self.archive)
        return ((str(Path(self.folder, name)), body) for name, body in members if not name.startswith(PRIVATE))

    def summary(self) -> str:
        """What a page says in the terminal. It is empty once `store/` has been deleted."""
        archive = self.output / self.archive
        return read_files(archive).get(SUMMARY, b"").decode() if archive.exists() else ""

    def is_done(self) -> bool:
        """Whether the public files are this archive's, and whole."""
        key, files = _read_manifest(self.output / layout.MANIFESTS / self.name)
        return key == self.key() and all(_holds(self.output / name, wanted) for name, wanted in files.items())


def outdated_manifests(output: Path, keys: Mapping[str, str]) -> list[Path]:
    """The manifests of what was published under other settings or data, given the present key of each."""
    manifests = sorted((output / layout.MANIFESTS).glob("[!.]*"))
    return [manifest for manifest in manifests if _read_manifest(manifest)[0] != keys.get(manifest.name)]


def withdraw(output: Path, manifest: Path) -> None:
    """Remove a manifest and its files. A file that someone else changed or added stays."""
    for name, written in _read_manifest(manifest)[1].items():
        if _holds(output / name, written):
            remove_with_folders(output / name, output)
    manifest.unlink()


def adopt_first_release(output: Path, names: Iterable[str]) -> None:
    """Write a manifest of these files if the folder is the first release's, which kept receipts instead."""
    if receipts := list(output.glob(".receipts/*")):
        files = {name: file_digest(output / name) for name in names if (output / name).is_file()}
        _write_manifest(output, "first-release", "", files)
        for receipt in receipts:
            receipt.unlink()
        receipts[0].parent.rmdir()


def _holds(path: Path, wanted: str) -> bool:
    return path.is_file() and file_digest(path) == wanted


def _write_manifest(output: Path, name: str, key: str, files: Mapping[str, str]) -> None:
    write_text(output / layout.MANIFESTS / name, json.dumps([key, files]))


def _read_manifest(path: Path) -> tuple[str, dict[str, str]]:
    try:
        key, files = json.loads(path.read_text())
    except (FileNotFoundError, ValueError):
        return "", {}
    return key, files
