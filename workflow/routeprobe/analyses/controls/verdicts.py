"""Whether true evidence reaches the mean pool and the last token, on the study's own claims."""

from collections.abc import Iterator

from routeprobe.analyses.controls import phrases
from routeprobe.outputs.columns import FORMAT, INTERVALS, Column, p_value, points, ranged
from routeprobe.outputs.kinds import Finding, Table
from routeprobe.outputs.sections import CONTROLS
from routeprobe.results.cell import Cell
from routeprobe.results.results import NO_MISMATCH, Results, Row
from routeprobe.stats.evidence import verdicts

_PLAIN = {
    verdicts.NO_SIGNAL: "The states are not shown to hold what the evidence says about the claim.",
    verdicts.ROUTED: "What the evidence says about the claim reaches the position that answers.",
    verdicts.NOT_ROUTED: "The states hold what the evidence says, but less of it reaches the position that answers.",
    verdicts.INCONCLUSIVE: "These data can't settle it.",
}


def rows(results: Results) -> list[Row]:
    """Return the verdict for each model and format."""
    cells = list(results.cells(results.formats))
    counts = {"n": len(results.first.labels), "groups": results.bootstrap.groups}
    decided = verdicts.decide([_evidence(results, cell) for cell in cells])
    return [cell.names | row | counts for cell, row in zip(cells, decided, strict=True)]


def _evidence(results: Results, cell: Cell) -> verdicts.Evidence | str:
    if reason := verdicts.too_few_groups(results.bootstrap.groups):
        return reason
    if cell.folds is None:
        return cell.why_uncontrolled
    if (wrong := cell.condition.mismatched()) not in results.study.conditions:
        return NO_MISMATCH
    if cell.is_constant("last"):
        return "The last token's state is the same for every claim in the layers probed."
    mean, last = (
        cell.controlled_auroc(pooling, results.bootstrap) - results.controlled_auroc(cell.model, wrong, pooling)
        for pooling in ("mean", "last")
    )
    return verdicts.Evidence(mean, last, cell.evidence_test)


def findings(results: Results) -> Iterator[Finding]:
    """Yield each verdict in plain words, with its reason."""
    for row in results.table(rows).itertuples():
        subject = f"{row.model}, {results.labels[row.format]}"
        is_tested = row.verdict != verdicts.INCONCLUSIVE or not row.not_made
        plain = _PLAIN[row.verdict] if is_tested else "The test of whether the states hold the evidence was not made."
        yield Finding(subject, f"{row.verdict}. {plain}", [row.reason])


DECLARED = [
    Table(
        name="verdicts",
        section=CONTROLS,
        place=2,
        title="Verdicts",
        caption="Whether the model's states hold what the evidence says about a claim (encoded), and whether that "
        "reaches the token that answers (routed). A gain is a controlled probe's AUROC with true evidence less that "
        "with mismatched evidence, in points, and the gap is the mean pool's gain less the last token's. Each p is "
        "one-sided and Holm-adjusted over models and formats. A gain's p is from an exact test on the states, and the "
        "gap's from a test that the last token has under half of the mean pool's effect. A gain under the missable "
        f"size could have gone unseen. {phrases.POOLINGS} {phrases.CONTROLLED} {phrases.MISMATCHED} {INTERVALS}",
        rows=rows,
        findings=findings,
        columns=[
            FORMAT,
            Column("Verdict", "verdict", None),
            ranged("Mean-pool gain", "mean_gain", points),
            Column("Holm p", "mean_gain_p_holm", p_value),
            ranged("Last-token gain", "last_gain", points),
            Column("Holm p", "last_gain_p_holm", p_value),
            ranged("Gap", "gap", points),
            Column("Holm p", "gap_p_holm", p_value),
            Column("Missable", "detectable_gain"),
        ],
    )
]
