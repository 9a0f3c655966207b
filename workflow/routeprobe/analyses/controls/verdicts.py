"""Whether true evidence reaches the mean pool and the last token, on the study's own claims."""

from collections.abc import Iterator

from routeprobe.outputs.columns import FORMAT, INTERVALS, Column, p_value, points, ranged
from routeprobe.outputs.kinds import Finding, Table
from routeprobe.outputs.sections import CONTROLS
from routeprobe.results.cell import Cell
from routeprobe.results.results import Results, Row
from routeprobe.stats.evidence import verdicts

_PLAIN = {
    verdicts.NO_SIGNAL: "The states are not shown to hold what the evidence says about the claim.",
    verdicts.ROUTED: "What the evidence says about the claim reaches the position that answers.",
    verdicts.NOT_ROUTED: "The states hold what the evidence says, but less of it reaches the position that answers.",
    verdicts.INCONCLUSIVE: "These data can't settle it.",
}


def rows(results: Results) -> list[Row]:
    cells = list(results.cells(results.formats))
    counts = {"n": len(results.first.labels), "groups": results.bootstrap.groups}
    decided = verdicts.decide([_evidence(results, cell) for cell in cells])
    return [cell.names | row | counts for cell, row in zip(cells, decided, strict=True)]


def _evidence(results: Results, cell: Cell) -> verdicts.Evidence | str:
    if reason := verdicts.too_few_groups(results.bootstrap.groups):
        return reason
    if cell.folds is None:
        return "Too few groups hold each label: a training fold would have one class."
    if (wrong := cell.condition.mismatched()) not in results.study.conditions:
        return "All claims have the same evidence, so there is none to mismatch."
    if all(cell.probes("last", "constant")):
        return "The last token's state is the same for every claim in the layers probed."
    mean, last = (
        cell.controlled_auroc(pooling, results.bootstrap) - results.controlled_auroc(cell.model, wrong, pooling)
        for pooling in ("mean", "last")
    )
    return verdicts.Evidence(mean, last, cell.evidence_test)


def findings(results: Results) -> Iterator[Finding]:
    for row in results.table(rows).itertuples():
        subject = f"{row.model}, {results.labels[row.format]}"
        yield Finding(subject, f"{row.verdict}. {_PLAIN[row.verdict]}", [row.reason])


DECLARED = [
    Table(
        name="verdicts",
        section=CONTROLS,
        place=2,
        title="Verdicts",
        caption="A gain is the controlled AUROC with true evidence less that with mismatched evidence, in points. The "
        "gap is the mean pool's gain less the last token's. The verdict rests on exact tests, whose Holm-adjusted "
        f"p-values stand beside the gains. A gain under the missable size could have gone unseen. {INTERVALS}",
        rows=rows,
        findings=findings,
        columns=[
            FORMAT,
            Column("Verdict", "verdict", None),
            ranged("Mean-pool gain", "mean_gain", points),
            Column("p", "mean_gain_p_holm", p_value),
            ranged("Last-token gain", "last_gain", points),
            Column("p", "last_gain_p_holm", p_value),
            ranged("Gap", "gap", points),
            Column("Missable", "detectable_gain"),
        ],
    )
]
