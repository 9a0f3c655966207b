"""The stage at which each model loses each format."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.config.settings import Settings
from routeprobe.diagnosis import STAGES, diagnosis_row, plain_sentence, undiagnosed
from routeprobe.outputs.columns import FORMAT, INTERVALS, Column, ranged
from routeprobe.outputs.kinds import Figure, Finding, Table
from routeprobe.outputs.sections import DIAGNOSIS
from routeprobe.results.results import Results, Row
from routeprobe.results.sets import sets_of
from routeprobe.store.responses import unparsed_warning

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


_QUESTIONS = {
    "seen": "values in the\nimage tokens",
    "computed": "label anywhere\nin the text",
    "routed": "label at the\nlast token",
    "preferred": "logits follow\nthe label",
    "answered": "response is\nright",
}


def applies(settings: Settings) -> bool:
    return settings.diagnosis.enabled


def rows(results: Results) -> Iterator[Row]:
    controls = results.settings.controls
    for cell in results.cells(results.formats):
        own = results.bootstrap.accuracy(cell.answers).columns("own_accuracy")
        for sets in sets_of(results, cell):
            if sets.claims is None:
                row = undiagnosed(sets.missing, sets.remedy)
            else:
                row = diagnosis_row(sets.measurements(results), controls.folds, controls.bootstrap, controls.seed)
            yield {**cell.names, "shape": sets.shape, "diagnosis": row["diagnosis"], **row, **own}


def findings(results: Results) -> Iterator[Finding]:
    """One sentence per model, about the first format besides the reference that could be measured."""
    has_shapes = len(results.settings.diagnosis.shape) > 1
    for model, part in results.table(rows).groupby("model", sort=False):
        found = part.to_dict("records")
        names = [results.labels[row["format"]] + f" ({row['shape']})" * has_shapes for row in found]
        lead = min(
            range(len(found)), key=lambda n: (not found[n]["sets"], found[n]["format"] == results.settings.reference)
        )
        details = [
            f"{name}: {row['diagnosis']}. {row['reason']}" + f" Next: {row['next']}" * bool(row["next"])
            for name, row in zip(names, found, strict=True)
        ]
        yield Finding(f"{model}, {names[lead]}", plain_sentence(found[lead]), details)


def notices(results: Results) -> Iterator[str]:
    for cell in results.cells(results.formats):
        for sets in sets_of(results, cell):
            if sets.claims and not sets.is_own and (warning := unparsed_warning(sets.claims, results.settings.answers)):
                yield f"{cell.model}, {cell.condition.label}, on the diagnosis's {sets.shape} sets: {warning}"


def draw(results: Results) -> Canvas:
    style, table = results.style, results.table(rows)
    parts = table.groupby(["model", "shape"], sort=False)
    figure, grid = style.panels(len(parts), 1, width=7.6, height=3.1 if table["answered"].notna().any() else 0.6)
    for axes, ((model, shape), part) in zip(grid.flat, parts, strict=True):
        axes.set_title(f"{model}" + f", on {shape.replace('x', ' x ')} values" * bool(shape))
        measured = part[part["answered"].notna()].to_dict("records")
        if not measured:
            style.say(axes, "No diagnosis. tables/diagnosis says why.")
            continue
        for shift, row in zip(0.05 * (np.arange(len(measured)) - (len(measured) - 1) / 2), measured, strict=True):
            look = {"color": style.colours[row["format"]], "marker": style.markers[row["format"]]}
            values, low, high = (
                100 * np.array([row[stage + end] for stage in STAGES]) for end in ("", "_low", "_high")
            )
            places = np.arange(len(STAGES)) + shift
            axes.plot(places, values, ms=5, label=f"{results.labels[row['format']]}:\n{row['diagnosis']}", **look)
            axes.vlines(places, low, high, look["color"], lw=1, alpha=0.5)
        style.reference_line(axes, 50)
        axes.set_xticks(range(len(STAGES)), [f"{stage.capitalize()}:\n{_QUESTIONS[stage]}" for stage in STAGES])
        axes.set(
            ylabel="Held-out accuracy (%)", xlim=(-0.4, len(STAGES) - 0.6), ylim=(min(35, axes.get_ylim()[0]), 103)
        )
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, labelspacing=1)
    return figure


DECLARED = [
    Figure(
        name="diagnosis",
        section=DIAGNOSIS,
        place=1,
        applies=applies,
        title="From the chart to the answer",
        caption="The model is shown sets of two charts and two opposite claims, so that neither the wording nor the "
        "picture alone gives the answer. Each point is how often the answer can still be recovered at that stage, with "
        "its 95% interval; the dashed line is guessing. The diagnosis names the largest fall that is shown to be real. "
        "It is about these simple comparisons, so the table gives the accuracy on the study's own claims beside it.",
        draw=draw,
    ),
    Table(
        name="diagnosis",
        section=DIAGNOSIS,
        place=2,
        applies=applies,
        title="The five stages",
        caption="Held-out accuracy (%) on counterbalanced sets, where an unparsed answer counts a half. The last "
        f"column is the model's accuracy on the study's own claims, where it counts as wrong. {INTERVALS}",
        rows=rows,
        findings=findings,
        notices=notices,
        columns=[
            FORMAT,
            Column("Shape", "shape", None),
            Column("Diagnosis", "diagnosis", None),
            *(ranged(stage.capitalize(), stage) for stage in STAGES),
            Column("Own claims", "own_accuracy"),
        ],
    ),
]
