"""Each module here is a kind of counterbalanced set, and is found by being here. `diagnosis.skills` gives its name."""

import pkgutil
import random
from importlib import import_module
from typing import Protocol, cast

from routeprobe.core.errors import InputError, quoted
from routeprobe.data.records import Table
from routeprobe.data.sets.edits import Edit, Values


class SetKind(Protocol):
    """What the module of a kind of set holds."""

    TOPIC: str
    """What its claims are, in the plural, as in "it scores 70% on ..."."""

    def edit(self, table: Table, values: Values, rng: random.Random) -> Edit | None:
        """Return the table's twin and the two claims, or None if the table allows none. `rng` makes every choice."""


def set_kind(skill: str) -> SetKind:
    """Return the kind of set with this name."""
    modules = {found.name.rpartition(".")[2]: found.name for found in pkgutil.walk_packages(__path__, f"{__name__}.")}
    if skill not in modules:
        raise InputError(f"diagnosis.skills: {quoted(skill)} is no kind of set. The kinds are: {', '.join(modules)}")
    return cast(SetKind, import_module(modules[skill]))
