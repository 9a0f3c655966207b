"""Short hashes of files."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from routeprobe.core.files import STATE, digest, write_text

_SMALL_FILE = 1_000_000


def _whole_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def file_digest(path: Path, compute: Callable[[Path], str] = _whole_digest) -> str:
    """The hash of the whole file. A large one is read once, and again when its size or one of its times changes."""
    status = path.stat()
    if status.st_size < _SMALL_FILE:
        return digest(path.read_bytes())
    # The change time notices a copy that kept the earlier modification time.
    version = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    note = STATE / "digests" / digest([str(path.resolve()), compute.__name__])
    with suppress(OSError, ValueError):
        *noted, known = json.loads(note.read_text())
        if noted == version:
            return known
    found = compute(path)
    write_text(note, json.dumps([*version, found]))
    return found
