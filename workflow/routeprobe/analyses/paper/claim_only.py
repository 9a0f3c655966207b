"""The best probe with and without the image: the paper's Table 4."""

from collections.abc import Iterator

from routeprobe.config.conditions import BASIC_CHART, BUILT_IN_FORMATS, CLAIM_ONLY, Condition
from routeprobe.config.settings import Settings
from routeprobe.outputs.columns import FORMAT, INTERVALS, MODEL, points, ranged
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import PAPER
from routeprobe.results.results import Results, Row


def compared(settings: Settings) -> list[Condition]:
    """Return the formats that are set against the claim alone: the basic chart and the user's own images."""
    return [c for c in settings.image_conditions if c == BASIC_CHART or c.name not in BUILT_IN_FORMATS]


def rows(results: Results) -> Iterator[Row]:
    """Yield the best mean-pool probe's AUROC without and with the image, and their paired difference."""
    for cell in results.cells(compared(results.settings)):
        row: Row = dict(cell.names)
        scores = []
        for name, one in (("claim_only", results[cell.model, CLAIM_ONLY]), ("chart", cell)):
            best = one.best_layer("mean")
            scores.append(results.bootstrap.auroc(best.scores).of_probe())
            row |= scores[-1].columns(f"{name}_auroc") | {f"{name}_layer": best.layer, f"{name}_flipped": best.flipped}
        row |= (scores[1] - scores[0]).columns("delta_auroc")
        yield row | {"flipped": row["claim_only_flipped"] or row["chart_flipped"]}


DECLARED = [
    Table(
        name="claim_only",
        section=PAPER,
        place=7,
        applies=compared,
        title="Claim-only probes",
        in_paper="Table 4",
        caption=f"Best corrected mean-pool AUROC (%), without evidence and with the image. {INTERVALS}",
        rows=rows,
        columns=[
            MODEL,
            FORMAT,
            ranged("Claim only", "claim_only_auroc", flip="claim_only_flipped"),
            ranged("With the image", "chart_auroc", flip="chart_flipped"),
            ranged("Difference", "delta_auroc", points, flip="flipped"),
        ],
    )
]
