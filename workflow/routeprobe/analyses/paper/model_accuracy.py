"""The paper's Table 2, and what a reader must know about the model's answers."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from routeprobe.answers.kind import UNPARSED
from routeprobe.outputs.columns import FORMAT, INTERVALS, Column, N, count, ranged
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import PAPER
from routeprobe.results.results import Results, Row
from routeprobe.store.responses import answers, unparsed_advice, unparsed_warning


def rows(results: Results) -> Iterator[Row]:
    """For each model and condition, the scores of the answers that were read from its responses."""
    kind = results.settings.answers.for_claims
    for cell in results.answered:
        sets = {"paired": (cell.claims, results.bootstrap_for(cell))}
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
                **{f"said_{label.lower()}": np.sum(given == kind.code(label)) for label in reversed(kind.labels)},
            }


def notices(results: Results) -> Iterator[str]:
    """Where a model gave only one answer, and where its responses gave none. Each response is counted once."""
    kind = results.settings.answers.for_claims
    for model in results.models:
        one_sided: dict[str, list[str]] = defaultdict(list)
        few_unparsed, stop_reasons = [], []
        for cell in (cell for cell in results.answered if cell.model == model):
            given, label = answers(cell.all_claims, kind), cell.condition.label
            is_unparsed = given == UNPARSED
            if len(said := set(given[~is_unparsed])) == 1:
                one_sided[kind.written(kind.labels[said.pop()])].append(label)
            if warning := unparsed_warning(cell.all_claims, kind):
                yield f"{model}, {label}: {warning}"
            elif is_unparsed.any():
                few_unparsed.append(f"{label} ({is_unparsed.sum()} of {len(given)})")
                stop_reasons += cell.all_claims.read("stop_reason")[is_unparsed].tolist()
        if few_unparsed:
            advice = unparsed_advice(stop_reasons, kind)
            yield f"Answers of {model} went unparsed, and count as wrong: {'; '.join(few_unparsed)}. {advice}"
        for word, labels in one_sided.items():
            yield (
                f"{model} gave one answer, {word}, to every claim that it answered, under: {'; '.join(labels)}. "
                "Its accuracy there shows the share of that label, not skill."
            )


DECLARED = [
    Table(
        name="model_accuracy",
        section=PAPER,
        place=1,
        title="The model's own answers",
        in_paper="Table 2",
        bears_on_result=True,
        takes_served=True,
        caption="Accuracy and macro-F1 (%). An unparsed answer counts as wrong. A response that was cut off at "
        "the token limit counts like any other if it had given its answer. Paired claims are those that have every "
        f"format of the study. {INTERVALS}",
        rows=rows,
        notices=notices,
        columns=[
            FORMAT,
            Column("Claims", "claims", None),
            N,
            ranged("Accuracy", "accuracy"),
            ranged("Macro-F1", "macro_f1"),
            Column("Unparsed", "unparsed", count),
            Column("Cut off", "truncated", count),
        ],
    )
]
