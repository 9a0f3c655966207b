"""How the code behind an intervention or a repair method enters a run's fingerprint."""

from collections.abc import Mapping
from typing import ClassVar, Protocol

from routeprobe.core.code import source_files
from routeprobe.core.files import digest

# What runs or shows any intervention. An edit there costs a user's own intervention no more than a built-in one.
_MACHINERY = [
    f"routeprobe.{module}"
    for module in ("analyses.intervention", "extract.job", "outputs.kinds", "outputs.columns", "repair.method")
]


class Versioned(Protocol):
    """A class that is built in and has a version, or that a user added and has none."""

    version: ClassVar[int | None]


def code_identity(classes: Mapping[str, type[Versioned]]) -> dict[str, int | str]:
    """Return the fingerprint's entries for these classes, which are given by name.

    A version counts only in the class that states it, so a user's subclass of a built-in one is known by its source.
    Version 1 adds nothing, since the releases' fingerprints hold none.
    """
    found = {name: vars(one).get("version") or _source_digest(one.__module__) for name, one in classes.items()}
    return {f"code of {name}": identity for name, identity in found.items() if identity != 1}


def _source_digest(module: str) -> str:
    """A hash of the module, and of the package's other code that it imports."""
    return digest(sorted(digest(path.read_bytes()) for path in source_files(module) - source_files(*_MACHINERY)))
