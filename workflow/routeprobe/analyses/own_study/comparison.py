"""Variants and models side by side, with paired differences."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.analyses.controls import phrases
from routeprobe.analyses.own_study import thinking
from routeprobe.config.settings import MAIN, Settings
from routeprobe.outputs.columns import FORMAT, INTERVALS, TEST, Column, named, points, ranged
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import COMPARISON
from routeprobe.results.cell import Cell
from routeprobe.results.results import Results, Row
from routeprobe.results.scores import CONTROLLED_SCORES, SCORES, scores
from routeprobe.stats.bootstrap import UNDEFINED, Estimate
from routeprobe.stats.significance import not_made, with_holm

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

_ACCURACY = "accuracy"


def applies(settings: Settings) -> bool:
    """Return whether the study has anything to compare."""
    return bool(settings.variants) or len(settings.models) > 1


def rows(results: Results) -> list[Row]:
    """Return a row for each measure, variant, model and format.

    A variant is set against the same model in the main study. Another model is set against the first that has
    the measure. A served model has only its accuracy.
    """
    studies = {MAIN: results} | {name: Results(results.output, study) for name, study in results.study.variants.items()}
    cells: dict[tuple[str, str, str], Cell] = {}
    for variant, study in studies.items():
        results.require_same_claims(study.first)
        cells |= {(variant, cell.model, cell.condition.name): cell for cell in study.cells(study.formats)}
    scored = cache(lambda cell: scores(cell, results.bootstrap_for(cell)))
    by_measure: dict[str, list[Row]] = {}
    for (variant, model, format), cell in cells.items():
        for measure, estimate in scored(cell).items():
            is_switched_off = measure in CONTROLLED_SCORES and not studies[variant].settings.controls.enabled
            if is_switched_off or not (cell.has_states or measure == _ACCURACY):
                continue
            having = results.models if measure == _ACCURACY else results.settings.local_models or results.models
            other = model if variant != MAIN and model in having else having[0]
            baseline, is_baseline = cells[MAIN, other, format], (variant, model) == (MAIN, other)
            if is_baseline:
                difference = UNDEFINED
            elif measure == _ACCURACY:
                difference = _accuracy_less(results, cell, baseline)
            else:
                difference = estimate - scored(baseline)[measure]
            row: Row = {"variant": variant, "model": model, "format": format, "measure": measure}
            row |= estimate.columns("value")
            row |= {"baseline_variant": None if is_baseline else MAIN, "baseline_model": None if is_baseline else other}
            row |= difference.columns("difference") | {"p": difference.p_two_sided, "p_holm": None}
            by_measure.setdefault(measure, []).append(row | not_made(estimate.not_made, difference.not_made))
    return [row for part in by_measure.values() for row in with_holm(part)]


def _accuracy_less(results: Results, cell: Cell, baseline: Cell) -> Estimate:
    """Return the paired difference, on the claims that both answered."""
    if (shared := results.in_common(cell, baseline)) is None:
        return Estimate.missing("No claim was answered by both.")
    bootstrap, rows, baseline_rows = shared
    return bootstrap.accuracy(cell.answers[rows]) - bootstrap.accuracy(baseline.answers[baseline_rows])


def draw(results: Results) -> Canvas:
    """Return a pair of panels for each measure: the scores, and their differences from their baselines."""
    style, table = results.style, results.table(rows)
    table = table.assign(name=table["model"] + np.where(table["variant"] == MAIN, "", ": " + table["variant"]))
    names, formats = list(table["name"].unique()), list(table["format"].unique())
    parts = table.groupby("measure", sort=False)
    height = 0.8 + len(names) * (0.14 + 0.07 * len(formats))
    figure, grid = style.panels(len(parts), 2, width=4, height=height, sharey=True)
    for pair, (measure, part) in zip(grid, parts, strict=True):
        for axes, column, level, title in zip(
            pair, ("value", "difference"), (50, 0), (SCORES[measure], "Less its baseline"), strict=True
        ):
            shown = part if column == "value" else part.dropna(subset="baseline_model")
            style.points(axes, shown, shown["name"].map(names.index), column, level)
            axes.set_title(title)
        pair[0].set_yticks(range(len(names)), names)
        pair[0].set_ylim(len(names) - 0.5, -0.5)
    grid[-1, 0].set_xlabel("Percent")
    grid[-1, 1].set_xlabel("Points")
    style.legend(figure, formats)
    return figure


def _against_baseline(column: Column) -> Column:
    return column._replace(applies=lambda row: row["baseline_variant"] == MAIN)


_TERMS = (
    "A variant is the study with some settings changed, and its baseline is the same model in the main study. Another "
    f"model's baseline is the first model. {phrases.MARGIN} {phrases.POOLINGS} {phrases.CONTROLLED} A corrected AUROC "
    "follows Kumar et al.: it is the best layer's, and is flipped to 100% less it if under 50%. " + phrases.UNPARSED
)
DECLARED = [
    Figure(
        name="comparison",
        section=COMPARISON,
        place=1,
        applies=applies,
        title="Variants and models",
        caption=f"Scores and paired differences, with 95% intervals over groups. Dashed lines mark 50% and no "
        f"difference. {_TERMS}",
        draw=draw,
    ),
    Table(
        name="comparison",
        section=COMPARISON,
        place=2,
        applies=applies,
        is_folded=True,
        title="Variants and models",
        caption=f"Scores (%) and paired differences (points). {_TERMS} Tests are two-sided, and Holm's correction "
        f"runs over each measure. {INTERVALS}",
        rows=rows,
        notices=thinking.notices,
        columns=[
            named("Measure", "measure", SCORES),
            Column("Variant", "variant", None),
            FORMAT,
            ranged("Score", "value"),
            *map(_against_baseline, [ranged("Difference", "difference", points), *TEST]),
        ],
    ),
]
