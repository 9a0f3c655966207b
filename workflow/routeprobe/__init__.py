"""When a vision-language model gets a chart wrong, at which stage did it lose the chart?

The functions in `__all__` are public. Every module of the package is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from routeprobe.answers.binary import parse_answer
    from routeprobe.data.sources.custom import read_claims
    from routeprobe.repair.notebook import repaired
    from routeprobe.stats.evidence.swap import swap_test
    from routeprobe.stats.logistic.held_out import held_out_scores
    from routeprobe.store.activations import open_activations

__version__ = "0.1.0"
__all__ = ["held_out_scores", "open_activations", "parse_answer", "read_claims", "repaired", "swap_test"]

# Imported on first use, so that a job or `--help` loads only what it needs.
_HOMES = {
    "held_out_scores": "stats.logistic.held_out",
    "open_activations": "store.activations",
    "parse_answer": "answers.binary",
    "read_claims": "data.sources.custom",
    "repaired": "repair.notebook",
    "swap_test": "stats.evidence.swap",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'routeprobe' has no attribute {name!r}")
    return getattr(import_module(f"routeprobe.{_HOMES[name]}"), name)
