"""The paper's Table 2, and what a reader must know about the model's answers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.answers.kind import UNPARSED
from routeprobe.outputs.columns import FORMAT, INTERVALS, Column, N, count, ranged
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import PAPER
from routeprobe.results.results import Results, Row
from routeprobe.store.responses import answers, unparsed_warning

if TYPE_CHECKING:
    import pandas as pd


def _said(label: str) -> str:
    return f"said_{label.lower()}"


def rows(results: Results) -> Iterator[Row]:
    kind = results.settings.answers
    for cell in results.answered:
        sets = {"paired": (cell.claims, results.bootstrap)}
        if len(cell.all_claims.labels) > len(cell.labels):
            sets["all"] = (cell.all_claims, results.bootstrap_of(cell.all_claims))
        for name, (claims, bootstrap) in sets.items():
            given = answers(claims, kind)
            yield {
                **cell.names,
                "claims": name,
                "n": len(given),
                **bootstrap.accuracy(given).columns("accuracy"),
                **bootstrap.macro_f1(given).columns("macro_f1"),
                "unparsed": np.sum(given == UNPARSED),
                "truncated": np.sum(claims.read("stop_reason") == "length"),
                **{_said(label): np.sum(given == kind.code(label)) for label in reversed(kind.labels)},
            }


def notices(results: Results) -> Iterator[str]:
    for cell in results.answered:
        if warning := unparsed_warning(cell.all_claims, results.settings.answers):
            yield f"{cell.model}, {cell.condition.label}: {warning}"

    def listed(affected: pd.DataFrame, counted: str | None = None) -> str:
        return "; ".join(
            results.labels[row["format"]] + (f" ({row[counted]} of {row['n']})" if counted else "")
            for _, row in affected.iterrows()
        )

    kind = results.settings.answers
    for model, table in (
        results.table(rows).drop_duplicates(["model", "format"], keep="last").groupby("model", sort=False)
    ):
        for label in reversed(kind.labels):
            word, other = kind.written(label), _said(kind.foil(label))
            if len(one_sided := table[(table[other] == 0) & (table["unparsed"] < table["n"])]):
                yield (
                    f"{model} gave one answer, {word}, to every claim that it answered, under: {listed(one_sided)}. "
                    "Its accuracy there shows the share of that label, not skill."
                )
        if len(unparsed := table[table["unparsed"] > 0]):
            yield f"Answers of {model} went unparsed, and count as wrong: {listed(unparsed, 'unparsed')}."
        if len(truncated := table[table["truncated"] > 0]):
            yield f"Responses of {model} were cut off at generation.max_new_tokens: {listed(truncated, 'truncated')}."


DECLARED = [
    Table(
        name="model_accuracy",
        section=PAPER,
        place=1,
        title="The model's own answers",
        in_paper="Table 2",
        bears_on_result=True,
        caption="Accuracy and macro-F1 (%). An unparsed answer counts as wrong. Paired claims have every format; "
        f"all claims include those with a table alone. {INTERVALS}",
        rows=rows,
        notices=notices,
        columns=[
            FORMAT,
            Column("Claims", "claims", None),
            N,
            ranged("Accuracy", "accuracy"),
            ranged("Macro-F1", "macro_f1"),
            Column("Unparsed", "unparsed", count),
            Column("Truncated", "truncated", count),
        ],
    )
]
