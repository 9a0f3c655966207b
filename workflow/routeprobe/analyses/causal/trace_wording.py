"""What a trace shows, in sentences, and whether the diagnosis's probes tell the same story."""

from __future__ import annotations

from typing import TYPE_CHECKING

from routeprobe.analyses.causal.on_sets import Gap, percent_with_interval
from routeprobe.diagnosis.rule import FAULTS, HIGH, USED
from routeprobe.results.base import Row
from routeprobe.stats.bootstrap import MIN_GROUPS

if TYPE_CHECKING:
    import pandas as pd

_PROBES = {
    "seen": "the values in the image tokens",
    "computed": "the label in the text's states",
    "routed": "the label at the last token",
}
_LOST_BEFORE_MARGIN = [FAULTS[stage] for stage in (*_PROBES, "preferred")]
_REACHES_MARGIN = [FAULTS["answered"], USED]
_CHANCE = 0.5
_SAME_STATES = 1e-6


def route(rows: pd.DataFrame, gap: Gap) -> str:
    """Return the way that the difference takes in one run's rows, or how far it gets where there is no gap."""
    if gap.size.groups < MIN_GROUPS:
        return f"Not made: {gap.why_none}"
    low, high = gap.size.interval
    size = f"The twin's evidence moves the margin by {gap.size.value:z.3f} nats [{low:z.3f}, {high:z.3f}]."
    if gap.why_none:
        return f"{size} {gap.why_none} {_how_far(rows)}"
    shown = rows[(rows["effect_low"] > 0) & rows["above_floor"].eq(True)]
    evidence, claim, last = (shown[shown["place"] == place] for place in ("evidence", "claim", "last"))
    steps = []
    if len(most := evidence[evidence["effect"] >= 0.5]):
        steps.append(f"The evidence's tokens carry half of that or more up to layer {most['layer'].max()}.")
    if len(claim):
        peak = max(claim.to_dict("records"), key=lambda row: row["effect"])
        steps.append(f"The claim carries most at layer {peak['layer']}: {percent_with_interval(peak, 'effect')}.")
    elif rows.loc[rows["place"] == "claim", "effect"].notna().any():
        steps.append("The claim is not shown to carry any.")
    if len(most := last[last["effect"] >= 0.5]):
        steps.append(f"The last token first carries half at layer {most['layer'].min()}.")
    return " ".join([size, *steps])


def _how_far(rows: pd.DataFrame) -> str:
    largest = rows.groupby("place", sort=False)["difference"].max().dropna()
    if (largest < _SAME_STATES).all():
        return "The twins' states are the same from the start, so the difference never enters the decoder."
    words = {"evidence": "in the evidence", "claim": "in the claim", "last": "at the last token"}
    sizes = ", ".join(f"{100 * size:.1f}% {words[str(place)]}" for place, size in largest.items())
    return f"The twins' states differ by up to this share of their length: {sizes}."


def beside_probes(diagnosed: Row | None, gap: Gap) -> str:
    """Return whether a row of the diagnosis and the trace on its sets agree on what reaches the margin.

    A gap alone does not count against a fault, as even a model at chance can have a small one. The margin must move
    the right way about as often as the diagnosis asks of evidence that is used.
    """
    if diagnosed is None:
        return "There is no diagnosis on these sets to compare the trace with."
    if gap.size.groups < MIN_GROUPS:
        return "There are too few sets to compare the trace with the probes."
    name, has_gap = diagnosed["diagnosis"], not gap.why_none
    moves = f"moves the margin the right way for {100 * gap.follows.value:.0f}% of claims, by {gap.size.value:.2g} nats"
    is_followed = has_gap and gap.follows.interval[0] >= HIGH
    found = [stage for stage in _PROBES if diagnosed[f"{stage}_low"] > _CHANCE]
    missed = [stage for stage in _PROBES if diagnosed[f"{stage}_low"] <= _CHANCE]
    if is_followed and missed:
        return (
            f"The probes and the trace disagree. The probes don't find {' or '.join(map(_PROBES.__getitem__, missed))}"
            f", yet the twin's evidence {moves}. The model holds more than a linear probe of pooled states reads."
        )
    if is_followed and name in _LOST_BEFORE_MARGIN:
        return (
            f"The probes and the trace disagree. The diagnosis is '{name}', yet the twin's evidence {moves}. The "
            "difference gets through, though it may be too small beside the wording's pull to decide the answer."
        )
    if not has_gap and name in _REACHES_MARGIN:
        return (
            f"The probes and the trace disagree. The diagnosis is '{name}', yet the trace shows no gap. If it has "
            "fewer sets than the diagnosis, raise interventions.claims."
        )
    if not has_gap and found and name not in _LOST_BEFORE_MARGIN:
        return (
            f"The probes and the trace disagree. The probes find {_PROBES[found[-1]]}, yet the margin is not shown "
            "to follow the evidence."
        )
    if name in _REACHES_MARGIN:
        return f"The trace agrees with the diagnosis, '{name}': the twin's evidence {moves}."
    if name in _LOST_BEFORE_MARGIN and not has_gap:
        held = f" The probes find {_PROBES[found[-1]]}, but the margin is not shown to follow." if found else ""
        return f"The trace agrees with the diagnosis, '{name}'.{held}"
    if has_gap:
        return f"The trace neither confirms nor contradicts the diagnosis, '{name}': the twin's evidence {moves}."
    return "Neither the probes nor the trace find the difference between the twins."
