"""The two controls that shuffle labels within groups, and why either was not made."""

import numpy as np

from routeprobe.config.conditions import Role
from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.config.settings import ControlSettings
from routeprobe.probe.permutations import why_no_shuffled_score, why_no_test
from routeprobe.results.cell import CONSTANT_STATE, Cell
from routeprobe.stats.auroc import rounded


def is_shuffled(cell: Cell, pooling: str) -> bool:
    """Return whether these controls apply to this probe at all."""
    return pooling in PAPER_POOLINGS and cell.condition.role in (Role.FORMAT, Role.CLAIM_ONLY)


def permutation_p(cell: Cell, pooling: str, controls: ControlSettings) -> tuple[float, str]:
    """Return the controlled probe's p-value, or NaN with the reason. A probe that is never shuffled has none."""
    if not is_shuffled(cell, pooling):
        return np.nan, ""
    reason = cell.why_uncontrolled or why_no_test(cell.labels, cell.claims.groups)
    if reason := reason or _why_no_shuffles(cell, pooling, controls.permutations):
        return np.nan, reason
    aurocs = rounded(cell.shuffles(pooling, "controlled"))
    # The true labels come first, and count as one of the permutations.
    return float(np.mean(aurocs >= aurocs[0])), ""


def shuffled_auroc(cell: Cell, pooling: str, controls: ControlSettings) -> tuple[float, str]:
    """Return the shuffles' mean AUROC under the paper's protocol, or NaN with the reason as above."""
    if not is_shuffled(cell, pooling):
        return np.nan, ""
    reason = why_no_shuffled_score(cell.labels, cell.claims.groups)
    if reason := reason or _why_no_shuffles(cell, pooling, min(controls.permutations, controls.paper_shuffles)):
        return np.nan, reason
    return float(cell.shuffles(pooling, "paper").mean()), ""


def _why_no_shuffles(cell: Cell, pooling: str, count: int) -> str:
    if not count:
        return "The number of shuffles was set to 0."
    return CONSTANT_STATE if cell.is_constant(pooling) else ""
