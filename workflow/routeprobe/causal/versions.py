"""How the code behind an intervention or a repair method enters a run's fingerprint."""

from collections.abc import Mapping
from typing import ClassVar, Protocol

from routeprobe.core.digests import code_digest


class Versioned(Protocol):
    """A class that is built in and has a version, or that a user added and has none."""

    version: ClassVar[int | None]


def code_identity(classes: Mapping[str, type[Versioned]]) -> dict[str, int | str]:
    """Return the fingerprint's entries for these classes, which are given by name.

    A version counts only in the class that states it, so a user's subclass of a built-in one is known by its source.
    Version 1 adds nothing, since the releases' fingerprints hold none.
    """
    found = {name: vars(one).get("version") or code_digest(one.__module__) for name, one in classes.items()}
    return {f"code of {name}": identity for name, identity in found.items() if identity != 1}
