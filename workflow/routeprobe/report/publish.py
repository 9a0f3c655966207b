"""Give stored results their public names, and keep a manifest of what was written there."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from routeprobe.core import layout
from routeprobe.core.archives import read_files
from routeprobe.core.digests import file_digest
from routeprobe.core.files import digest, write_bytes, write_text
from routeprobe.core.task import Task

PRIVATE = "private/"
"""Members of an archive that are for later stages, and are not published."""
SUMMARY = PRIVATE + "summary.txt"


class Publish(Task):
    archive: str
    folder: str
    name: str
    """Of the manifest."""

    def run(self, target: Path) -> None:
        files = read_files(self.output / self.archive)
        public = {str(Path(self.folder, name)): body for name, body in files.items() if not name.startswith(PRIVATE)}
        # The manifest comes first, so that no file of ours is ever missing from it.
        _write_manifest(self.output, self.name, self.key(), {name: digest(body) for name, body in public.items()})
        for name, body in public.items():
            write_bytes(self.output / name, body)
        print(files.get(SUMMARY, b"").decode(), end="")

    def is_done(self) -> bool:
        key, files = _read_manifest(self.output / layout.MANIFESTS / self.name)
        return key == self.key() and all(_holds(self.output / name, wanted) for name, wanted in files.items())


def withdraw_outdated(output: Path, present: Iterable[Publish]) -> None:
    """Remove what was published under other settings or data. A file that someone else changed or added stays."""
    keys = {task.name: task.key() for task in present}
    for manifest in sorted((output / layout.MANIFESTS).glob("[!.]*")):
        key, files = _read_manifest(manifest)
        if key == keys.get(manifest.name):
            continue
        for name, written in files.items():
            if _holds(output / name, written):
                (output / name).unlink()
                with suppress(OSError):
                    for folder in Path(name).parents[:-1]:
                        (output / folder).rmdir()
        manifest.unlink()


def adopt_first_release(output: Path, names: Iterable[str]) -> None:
    """That release kept no manifest. Its folders are known by their receipts, and its files by their names."""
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
