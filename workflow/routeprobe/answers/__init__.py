"""The kinds of answer. A module here that sets `KIND` is one, and `answers.kind` selects it by the module's name."""

import pkgutil
from functools import cache
from importlib import import_module

from routeprobe.answers.kind import AnswerSettings


@cache
def kinds() -> dict[str, type[AnswerSettings]]:
    """Every kind of answer, by name."""
    modules = {found.name: import_module(f"{__name__}.{found.name}") for found in pkgutil.walk_packages(__path__)}
    return {name: module.KIND for name, module in modules.items() if hasattr(module, "KIND")}
