"""Each format's scores less those of the reference format and of each baseline, on the same resamples."""

from collections.abc import Iterator

from routeprobe.analyses.controls import phrases, verdicts
from routeprobe.config.conditions import CLAIM_ONLY
from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.outputs.columns import FORMAT, INTERVALS, TEST, named, points, ranged
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import CONTROLS
from routeprobe.results.cell import Cell
from routeprobe.results.results import NO_MISMATCH, Results, Row
from routeprobe.stats.bootstrap import Estimate
from routeprobe.stats.significance import not_made, with_holm

_GAINS = {"mean_auroc": "mean_gain", "last_auroc": "last_gain"}
_LABELS = {
    "mismatched": "Mismatched",
    "bag_of_words": "Bag of words",
    "accuracy": "Model accuracy",
    "margin_auroc": "Margin AUROC",
    "last_auroc": "Last-token AUROC",
    "mean_auroc": "Mean-pool AUROC",
}


def rows(results: Results) -> list[Row]:
    """Return a row for each model, format, measure and baseline."""
    by_question: dict[tuple[str, str], list[Row]] = {}
    for cell in results.cells(results.formats):
        for measure, baseline, difference in _differences(results, cell):
            row: Row = {**cell.names, "measure": measure, "baseline": baseline, **difference.columns("difference")}
            row |= {"p": difference.p_two_sided, "p_holm": None, **not_made(difference.not_made)}
            by_question.setdefault((measure, baseline), []).append(row)
    table = [row for found in by_question.values() for row in with_holm(found)]
    # A probe's gain over mismatched evidence has an exact test, and one p-value in all tables.
    decided = {(row["model"], row["format"]): row for row in results.table(verdicts.rows).to_dict("records")}
    for row in table:
        if row["baseline"] == "mismatched" and (gain := _GAINS.get(row["measure"])):
            verdict = decided[row["model"], row["format"]]
            row |= {"p": verdict[f"{gain}_p"], "p_holm": verdict[f"{gain}_p_holm"], **not_made(verdict["not_made"])}
    return table


def _differences(results: Results, cell: Cell) -> Iterator[tuple[str, str, Estimate]]:
    bootstrap, reference = results.bootstrap, results.reference
    baselines = {reference.name: reference} if reference and reference != cell.condition else {}
    baselines |= {CLAIM_ONLY.name: CLAIM_ONLY, "mismatched": cell.condition.mismatched()}
    others = {name: results[cell.model, c] for name, c in baselines.items() if c in results.study.conditions}
    for name, other in others.items():
        if other.condition.generates:
            yield "accuracy", name, bootstrap.accuracy(cell.answers) - bootstrap.accuracy(other.answers)
        own, theirs = (bootstrap.auroc(one.claims.read("margin")) for one in (cell, other))
        yield "margin_auroc", name, own - theirs
    if "mismatched" not in others:
        yield "margin_auroc", "mismatched", Estimate.missing(NO_MISMATCH)
    for pooling in PAPER_POOLINGS if cell.folds is not None else ():
        own = cell.controlled_auroc(pooling, bootstrap)
        for name, condition in baselines.items():
            yield f"{pooling}_auroc", name, own - results.controlled_auroc(cell.model, condition, pooling)
        yield f"{pooling}_auroc", "bag_of_words", own - results.bag_of_words


def notices(results: Results) -> Iterator[str]:
    """Yield why the table has no rows for the probes, where that is so."""
    if reason := next(results.cells(results.formats)).why_uncontrolled:
        yield f"The controlled probes, and their differences from the baselines, were not made. {reason}"


DECLARED = [
    Table(
        name="differences",
        section=CONTROLS,
        place=11,
        is_folded=True,
        title="Paired differences",
        caption="Each format's score less a baseline's on the same claims, in points. The last-token and mean-pool "
        "AUROCs are those of controlled probes. Tests are two-sided and come from the intervals, and Holm's "
        "correction runs over the models and formats of each comparison. A probe's gain over mismatched evidence has "
        "the verdict's exact, one-sided test instead. Claim only has no evidence, and the bag of words is a "
        f"classifier of the claim's words with no model. {phrases.MISMATCHED} {phrases.MARGIN} "
        f"{phrases.UNPARSED} {INTERVALS}",
        rows=rows,
        notices=notices,
        columns=[
            named("Measure", "measure", _LABELS),
            named("Baseline", "baseline", _LABELS),
            FORMAT,
            ranged("Difference", "difference", points),
            *TEST,
        ],
    )
]
