"""Every controlled probe, with its permutation test."""

import numpy as np

from routeprobe.analyses.controls import phrases
from routeprobe.analyses.controls.shuffles import is_shuffled, permutation_p
from routeprobe.outputs.columns import FORMAT, INTERVALS, POOLING, Column, p_value, ranged
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import CONTROLS
from routeprobe.probe.fitting import distinct_poolings
from routeprobe.results.results import Results, Row
from routeprobe.stats.bootstrap import UNDEFINED
from routeprobe.stats.significance import holm, not_made


def rows(results: Results) -> list[Row]:
    """Return a row for each model, condition and pooling."""
    found: list[Row] = []
    bootstrap, controls = results.bootstrap, results.settings.controls
    for cell in results.cells(results.study.conditions):
        for pooling in distinct_poolings(cell.claims):
            controlled, auroc = cell.controlled(pooling), cell.controlled_auroc(pooling, bootstrap)
            row: Row = {**cell.names, "pooling": pooling, "n": len(cell.labels), **auroc.columns("auroc")}
            for name, score in (("accuracy", bootstrap.accuracy), ("macro_f1", bootstrap.macro_f1)):
                row |= (score(controlled.predicted).of_probe() if controlled else UNDEFINED).columns(name)
            row["layers"] = " ".join(map(str, controlled.layers)) if controlled else ""
            row["permutation_p"], reason = permutation_p(cell, pooling, controls)
            row |= {"permutation_p_holm": np.nan, "least_p_holm": np.nan, "has_test": is_shuffled(cell, pooling)}
            found.append(row | not_made(auroc.not_made, reason))
    tested = [row for row in found if not np.isnan(row["permutation_p"])]
    for row, adjusted in zip(tested, holm([row["permutation_p"] for row in tested]), strict=True):
        row |= {"permutation_p_holm": adjusted, "least_p_holm": min(1, len(tested) / (controls.permutations + 1))}
    return found


def _test(heading: str, source: str) -> Column:
    return Column(heading, source, p_value, applies=lambda row: row["has_test"])


DECLARED = [
    Table(
        name="controlled_probes",
        section=CONTROLS,
        place=10,
        is_folded=True,
        title="Controlled probes",
        caption=f"AUROC and accuracy (%). {phrases.POOLINGS} Image tokens and text tokens are the averages over those "
        f"alone. {phrases.REASONING} {phrases.CONTROLLED} {phrases.MISMATCHED} "
        "The p-value is from shuffling labels within groups, so a "
        "claim's wording alone can make it small. Only the mean pool and the last token are tested, on each format "
        "and on the claim alone. Holm's correction runs over the table. Floor is the least Holm p "
        f"that the number of shuffles allows: from 0.05 up, no result could have been significant. {INTERVALS}",
        rows=rows,
        columns=[
            FORMAT,
            POOLING,
            ranged("AUROC", "auroc"),
            ranged("Accuracy", "accuracy"),
            _test("p", "permutation_p"),
            _test("Holm p", "permutation_p_holm"),
            _test("Floor", "least_p_holm"),
        ],
    )
]
