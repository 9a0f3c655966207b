"""The logit lens of each question's stated answer against its foil, beside the same questions with no evidence."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.analyses.causal.logit_lens import UNDRAWN, UNREAD, unread_notices
from routeprobe.config.conditions import QUESTION_ONLY
from routeprobe.outputs.columns import BANDS, FORMAT, INTERVALS, LAYER, N, five_layers, number, ranged
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import QUESTION_INSIDE
from routeprobe.results.base import Row
from routeprobe.results.questions import Answers, QuestionResults
from routeprobe.stats.auroc import predictions
from routeprobe.stats.bootstrap import UNDEFINED
from routeprobe.stats.significance import not_made

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure as Canvas

_LENS = (
    "Each layer's state at the position of the answer is read through the model's final norm and output head. The "
    "margin is the stated answer's logit less that of its foil, a wrong answer of the same type, at the first token in "
    "which they differ, averaged over questions. A model may prefer one of the two whatever it is shown, so each "
    "format stands beside the same questions with no evidence. The gain is the first margin less the second. "
    "Any image or table can also shift a lean, such as one towards yes, so a small gain need not come from reading it."
)


def rows(results: QuestionResults) -> Iterator[Row]:
    """Yield the margin and accuracy of the lens, with and without evidence, for each model, condition and layer."""
    unaided = {answers.model: answers for answers in results.under([QUESTION_ONLY])}
    for answers in results.unturned:
        if answers.file is None:
            continue
        bootstrap, has_evidence = results.bootstrap_of(answers.places), answers.condition != QUESTION_ONLY
        lens, baseline = (_lens(one, answers.places) for one in (answers, unaided[answers.model]))
        is_measured = np.isfinite([lens, baseline]).all()
        for layer, (margins, without) in enumerate(zip(lens, baseline, strict=True)):
            estimates = {
                "margin": bootstrap.mean(margins),
                "accuracy": bootstrap.share(predictions(margins)),
                "no_evidence_margin": bootstrap.mean(without),
                "no_evidence_accuracy": bootstrap.share(predictions(without)),
                # Layer 0 is one token's embedding, whatever the evidence. What differs there is rounding.
                "gain": bootstrap.mean((margins - without) * (layer > 0)) if has_evidence else UNDEFINED,
            }
            row: Row = {**answers.names, "layer": layer, "n": len(margins)}
            for name, estimate in estimates.items():
                row |= (estimate if is_measured else UNDEFINED).columns(name)
            yield row | ({"note": ""} | not_made(estimates["margin"].not_made) if is_measured else UNREAD)


def _lens(answers: Answers, places: np.ndarray) -> np.ndarray:
    """Return the lens of the questions at these places, all of which were asked: (layers, questions)."""
    assert answers.file is not None
    return answers.file.read("lens")[:, np.searchsorted(answers.places, places)].astype(float)


def _with_evidence(table: pd.DataFrame) -> pd.DataFrame:
    """Return the formats' rows, or all where no question has evidence."""
    has_evidence = table["format"] != QUESTION_ONLY.name
    return table[has_evidence] if has_evidence.any() else table


def draw(results: QuestionResults) -> Canvas:
    """Draw for each model a panel per format, since each has its own questions, and then one of all their gains."""
    style, table = results.style, _with_evidence(results.table(rows))
    unaided = {"color": style.colours[QUESTION_ONLY.name], "marker": style.markers[QUESTION_ONLY.name]}
    figure, grid = style.panels(len(results.models), table["format"].nunique() + 1, width=2.3)
    for line, (model, part) in zip(grid, table.groupby("model", sort=False), strict=True):
        if part["margin"].isna().all():
            for axes in line:
                axes.set_axis_off()
            style.say(line[0], f"{model}\n\n{UNDRAWN}")
            continue
        for axes in line[1:-1]:
            axes.sharey(line[0])
        for axes, (format, shown) in zip(line[:-1], part.groupby("format", sort=False), strict=True):
            axes.set_title(results.labels[format])
            style.by_layer(axes, shown, "margin")
            style.by_layer(axes, shown, "no_evidence_margin", **unaided)
        style.by_layer(line[-1], part, "gain")
        line[0].set_ylabel(f"{model}\nStated answer's margin (logits)")
        line[-1].set(title="Gain from the evidence", ylabel="Gain (logits)")
        for axes in line:
            style.reference_line(axes, 0)
    style.legend(figure, table["format"], style.entry("No evidence, same questions", **unaided))
    return figure


DECLARED = [
    Figure(
        name="logit_lens",
        section=QUESTION_INSIDE,
        place=20,
        title="At which depth does the evidence favour the answer?",
        caption=f"{_LENS} Early layers may hold the answer in a form that the head can't read. {BANDS}",
        draw=draw,
    ),
    Table(
        name="logit_lens",
        section=QUESTION_INSIDE,
        place=21,
        title="Logit lens",
        caption=f"{_LENS} Evenly spaced layers are shown. {INTERVALS}",
        rows=rows,
        notices=lambda results: unread_notices(results.table(rows)),
        shown=lambda table: five_layers(_with_evidence(table)),
        columns=[
            FORMAT,
            LAYER,
            N,
            ranged("Margin", "margin", number),
            ranged("With no evidence", "no_evidence_margin", number),
            ranged("Gain", "gain", number),
        ],
    ),
]
