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
        row: Row = plain.names | {"n": len(plain.labels)}
        for name, score in (("accuracy", results.bootstrap.accuracy), ("macro_f1", results.bootstrap.macro_f1)):
            before, after = score(plain.answers), score(described.answers)
            row |= {name: before.value, f"cot_{name}": after.value} | (after - before).columns(f"delta_{name}")
        yield row | {
            "unparsed": np.sum(plain.answers == UNPARSED),
            "cot_unparsed": np.sum(described.answers == UNPARSED),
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
