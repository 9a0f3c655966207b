"""Each layer's state at the answer position, read through the final norm and the output head."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.config.conditions import CLAIM_ONLY
from routeprobe.outputs.columns import BANDS, FORMAT, INTERVALS, LAYER, five_layers, number, ranged
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import CAUSAL
from routeprobe.results.results import Results, Row
from routeprobe.stats.auroc import predictions
from routeprobe.stats.bootstrap import UNDEFINED

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


_LEFT_OUT = "the model's logits are not its output head's alone"


def rows(results: Results) -> Iterator[Row]:
    bootstrap = results.bootstrap
    for cell in results.cells([*results.formats, CLAIM_ONLY]):
        lens = cell.claims.read("lens").astype(float)
        is_measured = np.isfinite(lens).all()
        for layer, margins in enumerate(lens):
            estimates = {
                "margin": bootstrap.balanced_mean(cell.claims.signs * margins),
                # Layer 0 is one token's embedding for all claims. What differs there is rounding.
                "auroc": bootstrap.auroc(margins * (layer > 0)),
                "accuracy": bootstrap.accuracy(predictions(margins)),
            }
            row: Row = {**cell.names, "layer": layer, "n": len(margins)}
            for name, estimate in estimates.items():
                row |= (estimate if is_measured else UNDEFINED).columns(name)
            yield row | {"note": "" if is_measured else f"left out: {_LEFT_OUT}"}


def notices(results: Results) -> Iterator[str]:
    for model in results.table(rows).query("note != ''")["model"].unique():
        yield f"The logit lens is left out for {model}: {_LEFT_OUT}."


def draw(results: Results) -> Canvas:
    measures = [
        ("margin", 1.0, "Correct label's margin (logits)", 0.0),
        ("auroc", 100.0, "AUROC of the margin (%)", 50.0),
    ]
    parts = [(str(model), part) for model, part in results.table(rows).groupby("model", sort=False)]
    return results.style.measures_by_layer(
        parts, measures, "Left out: the model's logits are\nnot its output head's alone"
    )


DECLARED = [
    Figure(
        name="logit_lens",
        section=CAUSAL,
        place=1,
        title="At which depth does the answer appear?",
        caption="Each layer's state at the answer position is read through the final norm and the output head. The "
        "answer has appeared where the AUROC leaves 50 and stays away. If that happens for tables and never for "
        "charts, "
        "the chart does not reach the answer. A rise that the claim-only line shares can come from the wording alone. "
        f"Early layers may hold the answer in a form that the head can't read. {BANDS}",
        draw=draw,
    ),
    Table(
        name="logit_lens",
        section=CAUSAL,
        place=2,
        title="Logit lens",
        caption="The correct label's margin in logits, and the AUROC (%), at evenly spaced layers. The CSV has all. "
        f"{INTERVALS}",
        rows=rows,
        notices=notices,
        shown=five_layers,
        columns=[FORMAT, LAYER, ranged("Margin", "margin", number), ranged("AUROC", "auroc")],
    ),
]
