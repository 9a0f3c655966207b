"""The repair methods. Each module here sets `METHOD` to its class, and is found by being here."""

import pkgutil
from functools import cache
from importlib import import_module

from routeprobe.repair.method import Repair


@cache
def methods() -> dict[str, type[Repair]]:
    """Return the methods by name, in the order of the tables."""
    found = [import_module(module.name).METHOD for module in pkgutil.walk_packages(__path__, f"{__name__}.")]
    found.sort(key=lambda method: (method.is_ceiling, method.place))
    return {method.model_fields["method"].default: method for method in found}
