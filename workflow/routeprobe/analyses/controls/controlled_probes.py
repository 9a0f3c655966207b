"""Every controlled probe, with its permutation test."""

import numpy as np

from routeprobe.outputs.columns import FORMAT, INTERVALS, POOLING, Column, p_value, ranged
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import CONTROLS
from routeprobe.probe.fitting import distinct_poolings
from routeprobe.results.results import Results, Row
from routeprobe.stats.auroc import rounded
from routeprobe.stats.bootstrap import MIN_GROUPS, UNDEFINED
from routeprobe.stats.significance import holm


def rows(results: Results) -> list[Row]:
    found: list[Row] = []
    bootstrap = results.bootstrap
    for cell in results.cells(results.study.conditions):
        for pooling in distinct_poolings(cell.claims):
            controlled = cell.controlled(pooling)
            row: Row = {**cell.names, "pooling": pooling, "n": len(cell.labels)}
            row |= cell.controlled_auroc(pooling, bootstrap).columns("auroc")
            for name, score in (("accuracy", bootstrap.accuracy), ("macro_f1", bootstrap.macro_f1)):
                row |= (score(controlled.predicted).of_probe() if controlled else UNDEFINED).columns(name)
            row["layers"] = " ".join(map(str, controlled.layers)) if controlled else ""
            aurocs = rounded(cell.shuffles(pooling, "controlled"))
            # The true labels come first, and count as one of the permutations.
            is_tested = aurocs.size and bootstrap.groups >= MIN_GROUPS
            found.append(row | {"permutation_p": float(np.mean(aurocs >= aurocs[0])) if is_tested else np.nan})
    adjusted = holm([row["permutation_p"] for row in found])
    return [row | {"permutation_p_holm": p} for row, p in zip(found, adjusted, strict=True)]


DECLARED = [
    Table(
        name="controlled_probes",
        section=CONTROLS,
        place=10,
        is_folded=True,
        title="Controlled probes",
        caption="Whole groups are held out, and each fold's layer is chosen on its training claims (%). The p-value is "
        f"from shuffling labels within groups, so a claim's wording alone can make it small. {INTERVALS}",
        rows=rows,
        columns=[
            FORMAT,
            POOLING,
            ranged("AUROC", "auroc"),
            ranged("Accuracy", "accuracy"),
            Column("p", "permutation_p", p_value),
            Column("Holm p", "permutation_p_holm", p_value),
        ],
    )
]
