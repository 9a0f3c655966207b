"""Whether a repair that was chosen on drawn sets carries over to free responses on the study's own data."""

from collections.abc import Iterator
from dataclasses import replace
from math import isnan, nan

from routeprobe.analyses.remedies.compared import Compared, comparisons
from routeprobe.analyses.remedies.scores import remedy_rows
from routeprobe.analyses.repair.outputs import REPAIRS, search_rows, searches_in
from routeprobe.outputs.columns import FORMAT, INTERVALS, NOT_MADE, Column, N, p_value, points, ranged
from routeprobe.outputs.kinds import Finding, Table
from routeprobe.outputs.sections import QUESTION_REMEDIES, REMEDIES
from routeprobe.repair.methods import methods
from routeprobe.results.base import BaseResults, Row

YES, NO, UNCLEAR, NOTHING_TO_CARRY = "yes", "no", "unclear", "no gain to carry"
_CHANGE = ("change", "change_low", "change_high")
_SAID = {
    YES: "carried over",
    NO: "did not carry over",
    UNCLEAR: "is not shown to carry over, and these data can't rule it out",
}


def least_gain(drawn: Row, compared: Compared) -> float:
    """Return the low end of the gain on drawn sets, scaled down to the answers that the repair could fix on own data.

    It may apply to few of the questions, or few may be wrong. A smaller gain is then no sign that it failed.
    """
    if not compared.pairs or drawn["accuracy_before"] == 1:
        return nan
    applied = [pair for pair in compared.pairs if pair.id not in compared.record.fell_back]
    like_drawn = sum(not pair.before.is_right for pair in applied) / (1 - drawn["accuracy_before"])
    return float(drawn["change_low"] * min(len(applied), like_drawn) / len(compared.pairs))


def verdict(drawn: Row, own: Row, least: float) -> str:
    """Return whether a repair carried over, given its rows of the two tables. Nothing where it was not tested."""
    if isnan(own["p"]):
        return ""
    if not drawn["works"]:
        return NOTHING_TO_CARRY
    if own["helps"]:
        return YES
    return NO if own["change_low"] <= 0 and own["change_high"] < least else UNCLEAR


def rows(results: BaseResults) -> Iterator[Row]:
    """Yield a row for each model, format, kind of drawn set and method."""
    scored = {
        (row["model"], row["format"], row["remedy"]): (row, compared)
        for row, compared in zip(remedy_rows(results), comparisons(results), strict=True)
    }
    for model, format, search in searches_in(results):
        for drawn in search_rows(results, model, search) if search.condition.shape else ():
            if found := scored.get((model, format.name, search.name_of(drawn["method"]))):
                own, least = found[0], least_gain(drawn, found[1])
                yield {
                    **{name: own[name] for name in ("model", "format", "remedy", "label")},
                    **{name: drawn[name] for name in ("method", "charts")},
                    **{f"drawn_{name}": drawn[name] for name in (*_CHANGE, "works")},
                    **{name: own[name] for name in ("n", *_CHANGE, "p_holm")},
                    "least_gain": least,
                    "carried_over": verdict(drawn, own, least),
                    NOT_MADE: own[NOT_MADE],
                }


def findings(results: BaseResults) -> Iterator[Finding]:
    """Yield for each model and format what became of the repairs that work on drawn sets."""
    if (table := results.table(rows)).empty:
        return
    for (model, format), part in table.groupby(["model", "format"], sort=False):
        usable = [row for row in part.to_dict("records") if not methods()[row["method"]].is_ceiling]
        working = sorted((row for row in usable if row["drawn_works"]), key=lambda row: row["carried_over"] != YES)
        said = list(map(_sentence, working)) or [
            "No repair is shown to work on the drawn sets, so there is no gain to carry over."
        ]
        yield Finding(f"{model}, {results.labels[str(format)]}, from drawn sets", said[0], said[1:])


def _sentence(row: Row) -> str:
    gain = f"{points(row['drawn_change'])} points on drawn sets with a forced answer"
    if not row["carried_over"]:
        return f"“{row['label']}” gives {gain}. Whether it carries over was not tested: {row[NOT_MADE]}"
    own, low, high = (points(row[name]) for name in _CHANGE)
    return (
        f"“{row['label']}” {_SAID[row['carried_over']]}. It gives {gain}, and {own} (95% interval {low} to {high}) "
        "on the study's own held-out data with a free response."
    )


TABLE = Table(
    name="repair_carry_over",
    section=REMEDIES,
    place=5,
    applies=REPAIRS.applies,
    title="The repairs from drawn sets, on the own data",
    caption="The change in accuracy, in points, on held-out drawn sets with a forced answer, and on the study's own "
    "held-out data with a free response. A repair that works on the drawn sets carried over if it is shown to help on "
    "the own data too. It did not if its interval there reaches down to zero and lies wholly under the one on the "
    f"drawn sets, after allowing for how few answers it could fix. {INTERVALS}",
    if_empty="No repair was both chosen on drawn sets and tried on the study's own data.",
    rows=rows,
    findings=findings,
    columns=[
        FORMAT,
        Column("Repair", "label", None),
        ranged("Drawn sets", "drawn_change", points),
        N,
        ranged("Own data", "change", points),
        Column("Holm p", "p_holm", p_value),
        Column("Carried over", "carried_over", None, applies=lambda row: False),
    ],
)
DECLARED = [TABLE, replace(TABLE, section=QUESTION_REMEDIES)]
