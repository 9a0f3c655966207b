"""The study's own result: each model's accuracy on its claims, and whether a probe does any better."""

from collections.abc import Iterator

import numpy as np

from routeprobe.answers.thinking import after_thinking, thinks
from routeprobe.config.conditions import CLAIM_ONLY
from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.outputs.columns import FORMAT, INTERVALS, NOT_MADE, Column, named, p_value, percent, points, ranged
from routeprobe.outputs.kinds import Finding, Table
from routeprobe.outputs.sections import RESULT
from routeprobe.results.cell import Cell
from routeprobe.results.results import Results, Row
from routeprobe.stats.significance import with_holm

_LEVEL = 0.05
_BETTER, _NOT_SHOWN, _NO_BETTER, _UNTESTED = "better", "not shown better", "no better", "not tested"
_IN_A_SENTENCE = {_BETTER: "does better", _NOT_SHOWN: "is not shown to do better", _NO_BETTER: "does no better"}
_A_PROBE = "A classifier trained on the model's hidden states"


def rows(results: Results) -> Iterator[Row]:
    """Yield a row per model and format, for the better of its two controlled probes.

    Both are tested, and Holm's correction runs over all, so taking the better one flatters no p-value.
    """
    cells = list(results.cells(results.formats))
    tested = with_holm(_comparison(results, cell, pooling) for cell in cells for pooling in PAPER_POOLINGS)
    for cell in cells:
        own = [row | {"probe": _outcome(row)} for row in tested if cell.names.items() <= row.items()]
        best = max(own, key=lambda row: (row["probe"] == _BETTER, np.nan_to_num(row["probe_auroc"])))
        yield {
            **cell.names,
            "n": len(cell.labels),
            "groups": results.bootstrap_for(cell).groups,
            **results.bootstrap_for(cell).accuracy(cell.answers).columns("accuracy"),
            "commoner_label": np.bincount(cell.labels).max() / len(cell.labels),
            **best,
        }


def _comparison(results: Results, cell: Cell, pooling: str) -> Row:
    probe = cell.controlled_auroc(pooling, results.bootstrap)
    model = cell.margin_auroc(results.bootstrap)
    difference = probe - model
    return {
        **cell.names,
        "pooling": None if np.isnan(probe.value) else pooling,
        **probe.columns("probe_auroc"),
        **model.columns("margin_auroc"),
        **difference.columns("difference"),
        "claim_only_auroc": results.controlled_auroc(cell.model, CLAIM_ONLY, pooling).value,
        "p": difference.p_two_sided,
        NOT_MADE: difference.not_made,
    }


def _outcome(row: Row) -> str:
    if np.isnan(row["p_holm"]):
        return _UNTESTED
    if round(row["difference"], 3) <= 0:
        return _NO_BETTER
    # A probe that only guesses is ahead of a model that ranks the claims the wrong way round.
    return _BETTER if row["p_holm"] < _LEVEL and row["probe_auroc_low"] > 0.5 else _NOT_SHOWN


def findings(results: Results) -> Iterator[Finding]:
    """Yield the accuracy and the probe's outcome: in full for one model and format, and else a line for each."""
    table = results.table(rows)
    found = table.to_dict("records")
    baseline = f"Always giving the commoner label scores {percent(found[0]['commoner_label'])}%."
    if len(found) == 1:
        subject = f"Accuracy, {results.labels[found[0]['format']]}"
        yield Finding(subject, f"{_accuracy(found[0], ' (95% interval {} to {})')}. {baseline}")
        yield Finding("Probe", _probe_in_full(found[0]))
        return
    lowest, highest = percent(table["accuracy"].min()), percent(table["accuracy"].max())
    span = f"{lowest}% in every case" if lowest == highest else f"{lowest}% to {highest}%"
    brackets = " Brackets are 95% intervals." if table["accuracy_low"].notna().any() else ""
    yield Finding("Accuracy", f"{span}. {baseline}{brackets}")
    if (tested := table[table["probe"] != _UNTESTED]).empty:
        yield Finding("Probe", _probe_in_full(found[0]))
    else:
        cases = f"{(tested['probe'] == _BETTER).sum()} of {len(tested)} cases"
        yield Finding(
            "Probe", f"{_A_PROBE} is shown to do better than the model in {cases}. An AUROC of 50 is guessing."
        )
    for model, part in table.groupby("model", sort=False):
        lines = [
            f"{results.labels[row['format']]}: {_accuracy(row, ' [{}, {}]')}; probe {row['probe']}{_aurocs(row)}"
            for row in part.to_dict("records")
        ]
        yield Finding(str(model), "", lines)


def _accuracy(row: Row, interval: str) -> str:
    if np.isnan(row["accuracy_low"]):
        return f"{percent(row['accuracy'])}% (too few groups for an interval)"
    return f"{percent(row['accuracy'])}%" + interval.format(percent(row["accuracy_low"]), percent(row["accuracy_high"]))


def _aurocs(row: Row) -> str:
    if row["probe"] == _UNTESTED:
        return ""
    wording = f"; {percent(row['claim_only_auroc'])} without the evidence" if row["probe"] == _BETTER else ""
    return f" (AUROC {percent(row['probe_auroc'])} against {percent(row['margin_auroc'])}{wording})"


def _probe_in_full(row: Row) -> str:
    if row["probe"] == _UNTESTED:
        return f"{_A_PROBE} was not tested against the model. {row[NOT_MADE]}"
    sentence = (
        f"{_A_PROBE} {_IN_A_SENTENCE[row['probe']]} than the model at ranking these claims: an AUROC of "
        f"{percent(row['probe_auroc'])} against {percent(row['margin_auroc'])}, where 50 is guessing."
    )
    if row["probe"] == _BETTER:
        sentence += f" From the claims' wording alone, a probe reaches {percent(row['claim_only_auroc'])}."
    return sentence


def notices(results: Results) -> Iterator[str]:
    """Yield how many claims the result leaves out, and where a margin comes before the model has thought."""
    if left_out := max(len(cell.all_claims.labels) - len(cell.labels) for cell in results.cells(results.formats)):
        yield f"Claims that lack a format are left out of this result: {left_out} besides those counted."
    for model in results.models:
        files = [cell.all_claims for cell in results.cells(results.formats) if cell.model == model]
        said = [
            pair
            for one in files
            if one.has_states
            for pair in zip(one.read("prompt"), one.read("response"), strict=True)
        ]
        if any(thinks(*pair) for pair in said):
            is_opened = any(after_thinking(prompt, "") is None for prompt, _ in said)
            where = "inside the think block that its template opens" if is_opened else "before it has thought"
            yield (
                f"{model} thinks before it answers, but the margin that stands for it here is forced {where}. So are "
                "those of the logit lens, the interventions and the repairs. They may say little about its answers: "
                "to compare like with like, set generation.thinking to false."
            )


DECLARED = [
    Table(
        name="result",
        section=RESULT,
        is_folded=True,
        title="The model and the best probe",
        caption="Accuracy (%) of the model's answers, where an unparsed answer counts as wrong, beside that of always "
        "giving the commoner label. The AUROC (%) of the better controlled probe is set against that of the model's "
        "margin. A probe is better where the two-sided test of the difference gives a Holm p under "
        f"{_LEVEL}, and its own interval lies above 50. {INTERVALS}",
        rows=rows,
        findings=findings,
        notices=notices,
        bears_on_result=True,
        columns=[
            FORMAT,
            ranged("Accuracy", "accuracy"),
            Column("Commoner label", "commoner_label"),
            named("Probe", "pooling"),
            Column("Probe AUROC", "probe_auroc"),
            Column("Margin AUROC", "margin_auroc"),
            ranged("Difference", "difference", points),
            Column("Holm p", "p_holm", p_value),
            Column("Probe is", "probe", None),
        ],
    )
]
