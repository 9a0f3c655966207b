"""Whether the repairs that work are those that the diagnosis calls for, in one sentence."""

from collections.abc import Sequence
from math import isnan

from routeprobe.analyses.repair.scores import NO_MISMATCH
from routeprobe.diagnosis.rule import FAULTS, HIGH, INCONCLUSIVE
from routeprobe.repair.methods import methods
from routeprobe.results.results import Row
from routeprobe.stats.bootstrap import MIN_GROUPS


def agreement(diagnosis: str | None, rows: Sequence[Row]) -> str:
    """Return the sentence for one run's rows, a method each, given the diagnosis of the same charts, if any."""
    if (groups := rows[0]["groups"]) < MIN_GROUPS:
        return f"The repairs can't be judged: {groups} held-out group(s) are too few, and {MIN_GROUPS} are needed."
    if all(isnan(row["p_mismatched"]) for row in rows):
        return f"The repairs can't be judged. {NO_MISMATCH}"
    working = {row["method"]: row for row in rows if row["works"] and not methods()[row["method"]].is_ceiling}
    outcome = _listed([_gain(row) for row in working.values()]) if working else "no repair is shown to help"
    if diagnosis is None or diagnosis == INCONCLUSIVE:
        return f"These charts have no diagnosis to test the repairs against; {outcome}."
    called_for = {name for name, method in methods().items() if method.stage and FAULTS[method.stage] == diagnosis}
    named, wanted = f"the diagnosis '{diagnosis}'", " or ".join(sorted(called_for))
    if not called_for:
        return f"The repairs {'do not agree' if working else 'agree'} with {named}, which calls for none: {outcome}."
    if called_for & working.keys():
        return f"The repairs agree with {named}, which calls for {wanted}: {outcome}."
    if diagnosis == FAULTS["answered"] and (forced := rows[0]["accuracy_before"]) >= HIGH:
        return f"The repairs agree with {named}: forcing the answer is enough, and scores {forced:.0%} with no repair."
    if all(isnan(row["p"]) for row in rows if row["method"] in called_for):
        return f"The repairs can't test {named}: it calls for {wanted}, which does not apply here; {outcome}."
    if working:
        return f"The repairs do not agree with {named}: {wanted} is not shown to help, while {outcome}."
    return f"The repairs do not confirm {named}, which calls for {wanted}: {outcome}."


def _gain(row: Row) -> str:
    remark = methods()[row["method"]].remark(row["settings"])
    how = f" ({remark})" if remark else ""
    return f"{row['method']}{how} lifts accuracy from {row['accuracy_before']:.0%} to {row['accuracy_after']:.0%}"


def _listed(phrases: list[str]) -> str:
    return ", and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
