"""Short hashes of values, of files and of code."""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from routeprobe.core.files import PACKAGE, STATE, digest, write_text

_SMALL_FILE = 1_000_000
_IMPORT = re.compile(r"^\s*from routeprobe([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_TEMPLATE = re.compile(r'"([\w.]+\.(?:html|css|js))"')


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


@cache
def code_digest(*modules: str) -> str:
    """A hash of these modules, and of every module and template of the package that they use."""
    waiting = [path for module in modules for path in _sources(module.removeprefix("routeprobe"))]
    seen: set[Path] = set()
    while waiting:
        if (path := waiting.pop()) not in seen:
            seen.add(path)
            waiting += _used_by(path)
    return digest([digest(path.read_bytes()) for path in sorted(seen)])


def _sources(dotted: str) -> list[Path]:
    path = PACKAGE.joinpath(*dotted.split("."))
    return [file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()]


@cache
def _used_by(path: Path) -> list[Path]:
    if path.suffix != ".py" or path == PACKAGE / "__init__.py":
        return []  # The package's own file names every public function, but loads none.
    text = path.read_text(encoding="utf-8")
    used = [path.with_name(name) for name in _TEMPLATE.findall(text) if path.with_name(name).is_file()]
    for module, names in _IMPORT.findall(text):
        used += [file for name in ["", *re.findall(r"\w+", names)] for file in _sources(f"{module}.{name}")]
    # A package that finds its modules by itself uses all of them.
    return used + (sorted(path.parent.rglob("*.py")) if path.name == "__init__.py" and "walk_packages" in text else [])
