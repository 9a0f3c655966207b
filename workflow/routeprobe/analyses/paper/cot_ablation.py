"""The model's answers with and without the chain-of-thought prompt: the paper's Table 3."""

from collections.abc import Iterator

import numpy as np

from routeprobe.answers.kind import UNPARSED
from routeprobe.config.conditions import BASIC_CHART, CHAIN_OF_THOUGHT
from routeprobe.outputs.columns import INTERVALS, MODEL, Column, points, ranged
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import PAPER
from routeprobe.results.results import Results, Row


def rows(results: Results) -> Iterator[Row]:
    """Yield each model's scores on basic charts under both prompts, and their paired differences."""
    for plain in results.cells([BASIC_CHART]):
        described = results[plain.model, CHAIN_OF_THOUGHT]
        if (shared := results.in_common(plain, described)) is None:
            continue
        bootstrap, answers, cot_answers = shared[0], plain.answers[shared[1]], described.answers[shared[2]]
        row: Row = plain.names | {"n": len(answers)}
        for name, score in (("accuracy", bootstrap.accuracy), ("macro_f1", bootstrap.macro_f1)):
            before, after = score(answers), score(cot_answers)
            row |= {name: before.value, f"cot_{name}": after.value} | (after - before).columns(f"delta_{name}")
        yield row | {
            "unparsed": np.sum(answers == UNPARSED),
            "cot_unparsed": np.sum(cot_answers == UNPARSED),
        }


DECLARED = [
    Table(
        name="cot_ablation",
        section=PAPER,
        place=8,
        applies=lambda settings: CHAIN_OF_THOUGHT in settings.conditions,
        title="Chain of thought",
        in_paper="Table 3",
        caption="Accuracy and macro-F1 (%) on basic charts, with the standard and the chain-of-thought prompt. "
        f"{INTERVALS}",
        takes_served=True,
        if_empty="No claim was answered under both prompts.",
        rows=rows,
        columns=[
            MODEL,
            Column("Acc.", "accuracy"),
            Column("F1", "macro_f1"),
            Column("CoT acc.", "cot_accuracy"),
            Column("CoT F1", "cot_macro_f1"),
            ranged("Acc. change", "delta_accuracy", points),
            ranged("F1 change", "delta_macro_f1", points),
        ],
    )
]
