"""Whether the repairs that work are those that the diagnosis calls for, in one sentence."""

from collections.abc import Sequence

from routeprobe.diagnosis.rule import FAULTS, HIGH, INCONCLUSIVE, USED
from routeprobe.repair.methods import CEILING
from routeprobe.results.results import Row
from routeprobe.stats.bootstrap import MIN_GROUPS

CALLED_FOR = {
    FAULTS["seen"]: None,
    FAULTS["computed"]: "back_patching",
    FAULTS["routed"]: "attention_boost",
    FAULTS["preferred"]: "steering",
    FAULTS["answered"]: "threshold",
    USED: None,
}


def agreement(diagnosis: str | None, rows: Sequence[Row]) -> str:
    """`rows` are one run's, a method each."""
    if (groups := rows[0]["groups"]) < MIN_GROUPS:
        return f"The repairs can't be judged: {groups} held-out group(s) are too few, and {MIN_GROUPS} are needed."
    working = {row["method"]: row for row in rows if row["works"] and row["method"] != CEILING}
    outcome = _listed([_gain(row) for row in working.values()]) if working else "no repair is shown to help"
    if diagnosis is None or diagnosis == INCONCLUSIVE:
        return f"There is no diagnosis to test the repairs against; {outcome}."
    named, wanted = f"the diagnosis '{diagnosis}'", CALLED_FOR[diagnosis]
    if wanted is None:
        return f"The repairs {'do not ' * bool(working)}agree with {named}, which calls for none: {outcome}."
    if wanted in working:
        return f"The repairs agree with {named}, which calls for {wanted}: {outcome}."
    if diagnosis == FAULTS["answered"] and (forced := rows[0]["accuracy_before"]) >= HIGH:
        return f"The repairs agree with {named}: forcing the answer is enough, and scores {forced:.0%} with no repair."
    if working:
        return f"The repairs do not agree with {named}: {wanted} is not shown to help, while {outcome}."
    return f"The repairs do not confirm {named}, which calls for {wanted}: {outcome}."


def _gain(row: Row) -> str:
    how = ""
    if row["method"] == "steering":
        is_written = row["settings"].startswith("write")
        how = " (by writing the probe's own answer)" if is_written else " (by amplifying what the model holds)"
    return f"{row['method']}{how} lifts accuracy from {row['accuracy_before']:.0%} to {row['accuracy_after']:.0%}"


def _listed(phrases: list[str]) -> str:
    return ", and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
