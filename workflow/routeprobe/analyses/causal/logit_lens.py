"""Each layer's state at the answer position, read through the final norm and the output head."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.config.conditions import CLAIM_ONLY
from routeprobe.outputs.columns import BANDS, FORMAT, INTERVALS, LAYER, NOT_MADE, five_layers, number, ranged
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import CAUSAL
from routeprobe.results.results import Results, Row
from routeprobe.stats.auroc import predictions
from routeprobe.stats.bootstrap import UNDEFINED

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure as Canvas


_LEFT_OUT = "the model's logits are not its output head's alone"
UNREAD = {"note": f"left out: {_LEFT_OUT}", NOT_MADE: f"The lens can't be read, as {_LEFT_OUT}."}
"""The last columns of a row whose lens was not measured."""
UNDRAWN = "Left out: the model's logits are\nnot its output head's alone"
_LENS = (
    "On the study's own claims, each layer's state at the position of the answer is read through the model's final "
    "norm and output head. The margin is the correct label's logit less the other's. The AUROC (%) is how often that "
    "reading ranks a true claim above a false one, where 50 is guessing."
)


def rows(results: Results) -> Iterator[Row]:
    """Yield the margin, AUROC and accuracy of the lens, for each model, condition and layer."""
    bootstrap = results.bootstrap
    for cell in results.cells([*results.formats, CLAIM_ONLY]):
        lens = cell.claims.read("lens").astype(float)
        is_measured = np.isfinite(lens).all()
        reason = "" if np.ptp(cell.claims.labels) else "The claims have one label, so there is no AUROC."
        notes = {"note": "", NOT_MADE: reason} if is_measured else UNREAD
        for layer, margins in enumerate(lens):
            estimates = {
                "margin": bootstrap.balanced_mean(cell.claims.signs * margins),
                # Layer 0 is one token's embedding for all claims. What differs there is rounding.
                "auroc": bootstrap.auroc(margins if layer else np.zeros_like(margins)),
                "accuracy": bootstrap.accuracy(predictions(margins)),
            }
            row: Row = {**cell.names, "layer": layer, "n": len(margins)}
            for name, estimate in estimates.items():
                row |= (estimate if is_measured else UNDEFINED).columns(name)
            yield row | notes


def unread_notices(table: pd.DataFrame) -> Iterator[str]:
    """Yield a sentence for each model of the table whose lens can't be read."""
    for model in table.query("note != ''")["model"].unique():
        yield f"The logit lens is left out for {model}: {_LEFT_OUT}."


def draw(results: Results) -> Canvas:
    """Draw the lens's margin and AUROC by layer, with a row for each model."""
    measures = [
        ("margin", 1.0, "Correct label's margin (logits)", 0.0),
        ("auroc", 100.0, "AUROC of the margin (%)", 50.0),
    ]
    parts = [(str(model), part) for model, part in results.table(rows).groupby("model", sort=False)]
    return results.style.measures_by_layer(parts, measures, UNDRAWN)


DECLARED = [
    Figure(
        name="logit_lens",
        section=CAUSAL,
        place=1,
        title="At which depth does the answer appear?",
        caption=f"{_LENS} The answer has appeared where the AUROC leaves the dashed line of guessing and stays away. "
        "Where it appears for one format and never for another, that other format does not reach the answer. Claim "
        "only has no evidence, so a rise that it shares can come from the wording alone. Early layers may hold the "
        f"answer in a form that the head can't read. {BANDS}",
        draw=draw,
    ),
    Table(
        name="logit_lens",
        section=CAUSAL,
        place=2,
        title="Logit lens",
        caption=f"{_LENS} Evenly spaced layers are shown. {INTERVALS}",
        rows=rows,
        notices=lambda results: unread_notices(results.table(rows)),
        shown=five_layers,
        columns=[FORMAT, LAYER, ranged("Margin", "margin", number), ranged("AUROC", "auroc")],
    ),
]
