"""Several files as one zip archive, so that a job has one output, and one that was cut short is known at a glance."""

import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from routeprobe.core.errors import InputError
from routeprobe.core.files import atomic


def write_files(path: Path, files: Mapping[str, bytes]) -> None:
    """Write an archive of these files, whole or not at all."""
    write_members(path, files.items())


def write_members(path: Path, members: Iterable[tuple[str, bytes]]) -> None:
    """Write an archive of names and contents, of which only one is in memory at a time."""
    with atomic(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in members:
            archive.writestr(name, content)


def read_files(path: Path, *starts: str) -> dict[str, bytes]:
    """An archive's contents, by name. With `starts`, only those whose names start with one of them."""
    return dict(read_members(path, *starts))


def read_members(path: Path, *starts: str) -> Iterator[tuple[str, bytes]]:
    """Yield the same as names and contents, of which only one is in memory at a time."""
    with removed_if_damaged(path), zipfile.ZipFile(path) as archive:
        yield from ((name, archive.read(name)) for name in archive.namelist() if name.startswith(starts or ""))


@contextmanager
def removed_if_damaged(path: Path) -> Iterator[None]:
    """Delete the archive if the block can't read it, and raise an error that says to run again."""
    try:
        yield
    except (zipfile.BadZipFile, ValueError, EOFError):
        path.unlink()
        raise InputError(f"{path} was damaged, and has been removed. Run again to make it anew.") from None
