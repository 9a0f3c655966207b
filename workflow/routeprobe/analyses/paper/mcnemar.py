"""The probes against the model's own answers, claim by claim, under both protocols."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from routeprobe.analyses.controls import phrases
from routeprobe.answers.kind import UNPARSED
from routeprobe.outputs.columns import FLIP_MARK, FORMAT, LAYER, MCNEMAR, POOLING, Column, count
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import CONTROLS, PAPER
from routeprobe.results.cell import CONSTANT_STATE, Cell
from routeprobe.results.results import Results, Row
from routeprobe.stats.auroc import predictions
from routeprobe.stats.significance import mcnemar_columns, not_made, with_holm

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


Rows = Callable[[Results], list[Row]]
_POOLINGS = ("mean", "last")
_BAR_LABEL = {"size": 8, "padding": 2, "bbox": {"fc": "white", "ec": "none", "pad": 0.5}}


def paper_rows(results: Results) -> list[Row]:
    """Return the test of each model, format and pooling's best probe, with Holm's correction over all of them."""
    return with_holm(_paper_row(cell, pooling) for cell in results.cells(results.formats) for pooling in _POOLINGS)


def controlled_rows(results: Results) -> list[Row]:
    """Return the test of each model, format and pooling's controlled probe, with Holm's correction likewise."""
    return with_holm(_controlled_row(cell, pooling) for cell in results.cells(results.formats) for pooling in _POOLINGS)


def mean_pool_rows(rows: Rows, results: Results) -> list[Row]:
    """Return the mean pool's rows, corrected among themselves as for a pooling that was chosen in advance."""
    table = results.table(rows).query("pooling == 'mean'").drop(columns="pooling")
    return with_holm(table.to_dict("records"))


def _paper_row(cell: Cell, pooling: str) -> Row:
    best = cell.best_layer(pooling)
    unflipped = np.nan if cell.is_constant(pooling) else np.mean(predictions(best.signed_scores) == cell.labels)
    probe = {"pooling": pooling, "layer": best.layer, "flipped": best.flipped, "probe_accuracy_unflipped": unflipped}
    return cell.names | probe | _test(cell, pooling, best.predicted)


def _controlled_row(cell: Cell, pooling: str) -> Row:
    controlled = cell.controlled(pooling)
    return cell.names | {"pooling": pooling} | _test(cell, pooling, controlled.predicted if controlled else None)


def _test(cell: Cell, pooling: str, predicted: np.ndarray | None) -> Row:
    model_right = cell.answers == cell.labels
    if predicted is not None and not cell.is_constant(pooling):
        test, reason = mcnemar_columns(predicted == cell.labels, model_right), ""
    else:
        test = mcnemar_columns(model_right, model_right) | dict.fromkeys(["probe_accuracy", "b", "c", "p"], np.nan)
        reason = cell.why_uncontrolled if predicted is None else CONSTANT_STATE
    return {**test, "p_holm": np.nan, "unparsed": np.sum(cell.answers == UNPARSED), **not_made(reason)}


def draw(rows: Rows, results: Results) -> Canvas:
    """Return a panel for each model, with both probes' accuracy and the model's for each format."""
    style, table = results.style, results.table(rows)
    table = table if "flipped" in table else table.assign(flipped=False)
    width = max(4, 1 + 0.8 * len(results.formats))
    figure, grid = style.panels(1, len(results.models), width=width, height=2.7, sharey=True)
    places, colours = np.arange(len(results.formats)), [style.colours[format.name] for format in results.formats]
    bars: list[tuple[str, str, str, dict[str, Any]]] = [
        ("Mean-pool probe", "mean", "probe_accuracy", {}),
        ("Last-token probe", "last", "probe_accuracy", {"alpha": 0.45}),
        ("Model", "mean", "model_accuracy", {"facecolor": "white", "hatch": "////"}),
    ]
    for axes, (model, part) in zip(grid.flat, table.groupby("model", sort=False), strict=True):
        for offset, (_, pooling, column, look) in zip((-0.29, 0, 0.29), bars, strict=True):
            own = part[part["pooling"] == pooling]
            shares = 100 * own[column]
            drawn = axes.bar(places + offset, shares.fillna(0), 0.27, color=colours, edgecolor=colours, **look)
            marks = np.where(own["flipped"] & (column == "probe_accuracy"), FLIP_MARK, "")
            labels = [
                "not\nmade" if np.isnan(share) else f"{share:.0f}{mark}"
                for share, mark in zip(shares, marks, strict=True)
            ]
            axes.bar_label(drawn, labels, **_BAR_LABEL)
        axes.set_xticks(places, [style.tick(format.name) for format in results.formats])
        spare = max(0, 3 - len(places)) / 2  # Keeps the bars of one or two formats narrow.
        axes.set(title=model, ylim=(0, 108), xlim=(-0.55 - spare, len(places) - 0.45 + spare))
        style.reference_line(axes, 50)
    grid[0, 0].set_ylabel("Accuracy (%)")
    plain = {"facecolor": style.GREY, "edgecolor": style.GREY}
    entries: list[Any] = [style.swatch(label, **plain | look) for label, _, _, look in bars]
    if table["flipped"].any():
        entries.append(style.entry(f"{FLIP_MARK} flipped", ls=""))
    style.legend(figure, [], *entries)
    return figure


_UNPARSED = (
    "An answer that could not be parsed counts as the model's mistake, so a probe that only guesses can be ahead."
)
_BARS = f"accuracy beside that of the model's own answers. {_UNPARSED} The dashed line is 50%, and no test is shown."
_TEST = (
    "Accuracy (%) and McNemar's exact, two-sided test, which treats claims as independent. Only the probe got b claims "
    "right, and only the model c. "
    f"{_UNPARSED}"
)
_FAVOURED = "The layer and the flip are chosen on the claims tested, which favours the probe and is not corrected for."
_BOTH = "Holm's correction runs over models, formats and both poolings, so it allows for taking the better one."
_MEAN_ONLY = (
    "The probe is a linear classifier of the model's states, averaged over all tokens. Holm's correction runs over "
    "models and formats, so it holds only if this pooling was chosen in advance."
)
_AGAINST_MODEL = [MCNEMAR[0], Column("Unparsed answers", "unparsed", count), *MCNEMAR[1:]]
_PAPER_COLUMNS = [
    LAYER,
    Column("Probe", "probe_accuracy", flip="flipped"),
    Column("Unflipped", "probe_accuracy_unflipped"),
    *_AGAINST_MODEL,
]
_CONTROLLED_COLUMNS = [Column("Probe", "probe_accuracy"), *_AGAINST_MODEL]
DECLARED = [
    Figure(
        name="probe_vs_model",
        section=PAPER,
        place=5,
        in_paper="Figure 3",
        title="Best probes against the model",
        caption=f"The probes' {_BARS} {phrases.POOLINGS} {phrases.KUMAR} {FLIP_MARK} marks a flipped probe.",
        draw=partial(draw, paper_rows),
    ),
    Table(
        name="probe_vs_model",
        section=PAPER,
        place=6,
        title="Best probes against the model",
        caption=f"{_TEST} {phrases.POOLINGS} {phrases.KUMAR} {_FAVOURED} {_BOTH}",
        rows=paper_rows,
        columns=[FORMAT, POOLING, *_PAPER_COLUMNS],
    ),
    Table(
        name="mcnemar",
        section=PAPER,
        place=6.5,
        is_folded=True,
        in_paper="Section 4",
        title="Best mean-pool probe against the model",
        caption=f"{_TEST} {_MEAN_ONLY} {phrases.KUMAR} {_FAVOURED}",
        rows=partial(mean_pool_rows, paper_rows),
        columns=[FORMAT, *_PAPER_COLUMNS],
    ),
    Figure(
        name="probe_vs_model_controlled",
        section=CONTROLS,
        place=6,
        title="Controlled probes against the model",
        caption=f"The controlled probes' {_BARS} {phrases.POOLINGS} {phrases.CONTROLLED}",
        draw=partial(draw, controlled_rows),
    ),
    Table(
        name="probe_vs_model_controlled",
        section=CONTROLS,
        place=7,
        title="Controlled probes against the model",
        caption=f"{_TEST} {phrases.POOLINGS} {phrases.CONTROLLED} {_BOTH}",
        rows=controlled_rows,
        columns=[FORMAT, POOLING, *_CONTROLLED_COLUMNS],
    ),
    Table(
        name="mcnemar_controlled",
        section=CONTROLS,
        place=7.5,
        is_folded=True,
        title="Controlled mean-pool probe against the model",
        caption=f"{_TEST} {_MEAN_ONLY} {phrases.CONTROLLED}",
        rows=partial(mean_pool_rows, controlled_rows),
        columns=[FORMAT, *_CONTROLLED_COLUMNS],
    ),
]
