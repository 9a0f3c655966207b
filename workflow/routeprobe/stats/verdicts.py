"""The rule that turns gains over mismatched evidence into a verdict. docs/controls.md states it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from routeprobe.stats.bootstrap import MIN_GROUPS, Estimate
from routeprobe.stats.significance import holm

ALPHA = 0.05
NO_SIGNAL, ROUTED, NOT_ROUTED, INCONCLUSIVE = (
    "no evidence signal",
    "encoded and routed",
    "encoded but not routed",
    "inconclusive",
)
COLUMNS = [
    "verdict",
    "reason",
    *(f"{name}{end}" for name in ("mean_gain", "last_gain", "gap") for end in ("", "_low", "_high", "_p", "_p_holm")),
    "detectable_gain",
    "detectable_gap",
]


class Gains(NamedTuple):
    """Controlled AUROC with true evidence, less that with mismatched evidence."""

    mean: Estimate
    last: Estimate


def decide(cells: Sequence[Gains | str]) -> list[dict[str, Any]]:
    """A row for each cell. A cell that can't be tested is given as the reason why."""
    cells = [cell if isinstance(cell, str) else too_few_groups(cell.mean.groups) or cell for cell in cells]
    testable = [cell for cell in cells if not isinstance(cell, str)]
    gain_p = holm([[cell.mean.p_above_zero, cell.last.p_above_zero] for cell in testable])
    gap_p = holm([(cell.mean - cell.last).p_above_zero for cell in testable])
    rows = (_row(cell, p[0], p[1], gap, len(testable)) for cell, p, gap in zip(testable, gain_p, gap_p, strict=True))
    untested = dict.fromkeys(COLUMNS, np.nan) | {"verdict": INCONCLUSIVE}
    return [untested | {"reason": cell} if isinstance(cell, str) else next(rows) for cell in cells]


def too_few_groups(groups: int) -> str | None:
    return f"Too few groups for a test: {groups}, where {MIN_GROUPS} are needed." if groups < MIN_GROUPS else None


def _row(cell: Gains, mean_p: float, last_p: float, gap_p: float, count: int) -> dict[str, Any]:
    gap = cell.mean - cell.last
    missable_gain = max(gain.detectable(ALPHA / (2 * count)) for gain in cell)
    missable_gap = gap.detectable(ALPHA / count)
    mean, last = (f"{100 * gain.value:+.1f}" for gain in cell)
    gains = f"True evidence changes the AUROC by {mean} points in the mean pool and {last} at the last token."
    if last_p < ALPHA and gap_p < ALPHA:
        verdict, why = ROUTED, "The last token gains, though less than the mean pool: it is routed in part."
    elif last_p < ALPHA:
        verdict, why = (
            ROUTED,
            f"The last token gains. A gap under {100 * missable_gap:.0f} points could have been missed.",
        )
    elif mean_p >= ALPHA:
        verdict, why = (
            NO_SIGNAL,
            f"Neither is a significant gain. One under {100 * missable_gain:.0f} points could have been missed.",
        )
    elif gap_p < ALPHA:
        verdict, why = (
            NOT_ROUTED,
            (
                "The mean pool gains, and by significantly more than the last token. "
                f"A gain there under {100 * missable_gain:.0f} points could have been missed."
            ),
        )
    else:
        verdict, why = (
            INCONCLUSIVE,
            (
                "The mean pool gains, but neither the last token's gain nor the gap is significant. "
                f"A gap under {100 * missable_gap:.0f} points could have been missed."
            ),
        )
    row: dict[str, Any] = {"verdict": verdict, "reason": f"{gains} {why}"}
    for name, estimate, adjusted in (
        ("mean_gain", cell.mean, mean_p),
        ("last_gain", cell.last, last_p),
        ("gap", gap, gap_p),
    ):
        row |= estimate.columns(name) | {f"{name}_p": estimate.p_above_zero, f"{name}_p_holm": adjusted}
    return row | {"detectable_gain": missable_gain, "detectable_gap": missable_gap}
