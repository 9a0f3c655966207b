"""The report's parts, in the page's order. One job makes each, so each says which files and settings it reads."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from routeprobe.config.settings import Settings

_SHUFFLES = {"permutations", "paper_shuffles"}
_OPTIONS = {"interventions": True, "diagnosis": True, "slices": True}


@dataclass(frozen=True, eq=False)
class Section:
    name: str
    heading: str
    reads: tuple[str, ...] = ()
    """Fields of `Study` besides the activations."""
    ignores: dict[str, Any] = field(default_factory=lambda: _OPTIONS | {"controls": _SHUFFLES})
    """Settings that it is not made again for, other than through its files."""
    introduction: str = ""
    applies: Callable[[Settings], bool] = lambda settings: True
    is_in_variants: bool = True


DIAGNOSIS = Section(
    "diagnosis",
    "Diagnosis",
    ("sets", "table_values"),
    {"interventions": True, "slices": True, "probe": True, "controls": _SHUFFLES},
)
REPAIR = Section(
    "repair",
    "Repair",
    ("sets", "table_values", "interventions"),
    {"slices": True, "probe": True, "controls": _SHUFFLES},
)
COMPARISON = Section("comparison", "Comparison", ("probes", "inner_folds", "variants"), is_in_variants=False)
CONTROLS = Section(
    "controls",
    "Controls",
    ("probes", "inner_folds", "permutations", "evidence_tests"),
    _OPTIONS,
    applies=lambda settings: settings.controls.enabled,
)
SLICES = Section(
    "slices", "Slices", ("probes", "inner_folds", "columns"), {"interventions": True, "controls": _SHUFFLES}
)
TRANSFER = Section("transfer", "Transfer", ("transfer",))
PAPER = Section(
    "paper",
    "The paper's protocol",
    ("probes", "similarity"),
    introduction="This is the method of Kumar et al., “Encoded but Not Routed”. Each probe leaves out one claim, or "
    "one fold where probe.folds is set. An AUROC under 50 is flipped to 100 less it, which gives the corrected AUROC.",
)
CAUSAL = Section(
    "causal",
    "Causal tests",
    ("interventions",),
    {"diagnosis": True, "slices": True, "probe": True, "controls": _SHUFFLES, "interventions": {"repair"}},
    "These read a forced answer, so nothing is generated or parsed. Mean margins weigh both labels equally.",
)
PREDICTIONS = Section("predictions", "", ("probes", "inner_folds", "columns"))
BROWSER = Section("browser", "", ("probes", "inner_folds", "columns"))
SECTIONS = (DIAGNOSIS, REPAIR, COMPARISON, CONTROLS, SLICES, TRANSFER, PAPER, CAUSAL, PREDICTIONS, BROWSER)
