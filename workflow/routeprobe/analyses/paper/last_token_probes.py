"""The best last-token probe of each format: the paper's Table 1."""

from collections.abc import Iterator

import numpy as np

from routeprobe.outputs.columns import FORMAT, INTERVALS, LAYER, Column, ranged
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import PAPER
from routeprobe.results.results import Results, Row
from routeprobe.stats.auroc import predictions


def rows(results: Results) -> Iterator[Row]:
    """Yield the last token's probe at its best layer, for each model and format."""
    for cell in results.cells(results.formats):
        best = cell.best_layer("last")
        yield {
            **cell.names,
            "layer": best.layer,
            "n": len(cell.labels),
            "auroc": best.signed_auroc,
            **results.bootstrap.auroc(best.scores).of_probe().columns("auroc_corrected"),
            **results.bootstrap.macro_f1(best.predicted).of_probe().columns("macro_f1"),
            "accuracy": np.mean(best.predicted == cell.labels),
            "flipped": best.flipped,
            "accuracy_unflipped": np.mean(predictions(best.signed_scores) == cell.labels),
        }


DECLARED = [
    Table(
        name="last_token_probes",
        section=PAPER,
        place=2,
        title="Best last-token probe",
        in_paper="Table 1",
        caption=f"Corrected AUROC and macro-F1 (%) at the best layer. {INTERVALS} They do not allow for the layer "
        "being chosen on these claims.",
        rows=rows,
        columns=[
            FORMAT,
            LAYER,
            ranged("AUROC", "auroc_corrected", flip="flipped"),
            ranged("Macro-F1", "macro_f1", flip="flipped"),
            Column("Signed AUROC", "auroc"),
        ],
    )
]
