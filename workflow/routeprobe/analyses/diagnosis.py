"""The stage at which each model loses each format, and the charts on which that was found."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from routeprobe.config.settings import Settings
from routeprobe.diagnosis import STAGES, Origin, diagnosis_row
from routeprobe.diagnosis.origin import OWN, merged
from routeprobe.diagnosis.row import undiagnosed
from routeprobe.diagnosis.wording import plain_statement
from routeprobe.outputs.columns import FORMAT, NOT_MADE, Column, ranged
from routeprobe.outputs.kinds import Figure, Finding, Made, Table
from routeprobe.outputs.sections import DIAGNOSIS
from routeprobe.results.results import Results, Row
from routeprobe.results.sets import NoSets, sets_of
from routeprobe.store.responses import unparsed_warning

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

_QUESTIONS = {
    "seen": "values in the\nimage tokens",
    "computed": "label anywhere\nin the text",
    "routed": "label at the\nlast token",
    "preferred": "logits follow\nthe label",
    "answered": "response is\nright",
}
_COUNTS = {"sets_own": "own", "sets_cut": "cut", "sets_generated": "generated", "sets_left_out": "left out"}


class _Diagnosis(NamedTuple):
    row: Row
    origin: Origin

    @property
    def is_made(self) -> bool:
        return not np.isnan(self.row["answered"])

    @property
    def name(self) -> str:
        return self.row["diagnosis"] if self.is_made else "not made"


def applies(settings: Settings) -> bool:
    """Return whether the study has a diagnosis."""
    return settings.diagnosis.enabled


def rows(results: Results) -> Iterator[Row]:
    """Yield a row for each model, format and shape of set."""
    controls = results.settings.controls
    for cell in results.cells(results.formats):
        own = results.bootstrap.accuracy(cell.answers).columns("own_accuracy")
        for sets in sets_of(results, cell):
            if isinstance(sets, NoSets):
                row = undiagnosed(sets.why, sets.advice)
            else:
                measurements = sets.measurements(results)
                row = diagnosis_row(measurements, sets.origin, controls.folds, controls.bootstrap, controls.seed)
            last = {**_origin_columns(sets.origin), NOT_MADE: row.pop(NOT_MADE)}
            yield {**cell.names, "shape": sets.shape, "diagnosis": row["diagnosis"], **row, **own, **last}


def _origin_columns(origin: Origin) -> Row:
    counts = origin.own, origin.cut, origin.generated, len(origin.left_out)
    names = {"origin": origin.kind, "charts": origin.phrase} if any(counts) else {"origin": "", "charts": ""}
    return names | {"skill": origin.skill} | dict(zip(_COUNTS, counts, strict=True))


def _diagnoses(results: Results) -> list[_Diagnosis]:
    origins = (sets.origin for cell in results.cells(results.formats) for sets in sets_of(results, cell))
    return [_Diagnosis(*pair) for pair in zip(results.table(rows).to_dict("records"), origins, strict=True)]


def _origins(diagnoses: Iterable[_Diagnosis]) -> list[Origin]:
    return merged([one.origin for one in diagnoses if one.is_made])


def heading(results: Results) -> str:
    """Return the section's heading, which names the charts."""
    if not (origins := _origins(_diagnoses(results))):
        return "Diagnosis: not made"
    names = " and on ".join(dict.fromkeys(origin.name for origin in origins))
    return f"Diagnosis, on {names}" + (
        "" if any(o.kind == OWN for o in origins) else " (not on the study's own claims)"
    )


def findings(results: Results) -> Iterator[Finding]:
    """Yield a finding for each model. It leads with a diagnosed format other than the reference, if there is one."""
    diagnoses, has_shapes = _diagnoses(results), len(results.settings.diagnosis.shape) > 1

    def format_of(one: _Diagnosis) -> str:
        label = results.labels[one.row["format"]]
        return f"{label} ({one.row['shape']})" if has_shapes and one.row["shape"] else label

    def detail(one: _Diagnosis) -> str:
        row = one.row
        on = f", on {row['charts']}" if row["charts"] else ""
        untested = f" Not made: {row[NOT_MADE]}" if one.is_made and row[NOT_MADE] else ""
        return f"{format_of(one)}{on}: {one.name}. {row['reason']}{untested} Next: {row['next']}"

    for model in results.models:
        own = [one for one in diagnoses if one.row["model"] == model]
        lead = min(own, key=lambda one: (not one.is_made, one.row["format"] == results.settings.reference))
        yield Finding(f"{model}, {format_of(lead)}", plain_statement(*lead), list(map(detail, own)))


def notices(results: Results) -> Iterator[str]:
    """Yield a warning for each format in which many answers on the drawn sets are unparsed."""
    for cell in results.cells(results.formats):
        for sets in sets_of(results, cell):
            if isinstance(sets, NoSets) or sets.origin.kind == OWN:
                continue
            if warning := unparsed_warning(sets.claims, results.settings.answers.for_claims):
                yield f"{cell.model}, {cell.condition.label}, on {sets.origin.name} ({sets.shape} sets): {warning}"


def draw(results: Results) -> Canvas:
    """Return a panel for each model and source of sets, and a line of text for each diagnosis that was not made."""
    panels: dict[tuple[str, ...], list[_Diagnosis]] = {}
    for one in _diagnoses(results):
        alike = (one.row["shape"], one.origin.kind) if one.is_made else (one.row["reason"],)
        panels.setdefault((one.row["model"], *alike), []).append(one)
    heights = [3.3 if part[0].is_made else 0.8 for part in panels.values()]
    figure, grid = results.style.panels(len(panels), 1, 7.6, sum(heights) / len(heights), height_ratios=heights)
    for axes, part in zip(grid.flat, panels.values(), strict=True):
        row = part[0].row
        if part[0].is_made:
            charts = " and on ".join(origin.phrase for origin in _origins(part))
            shape = f" ({row['shape'].replace('x', ' x ')} values)" if row["shape"] else ""
            axes.set_title(textwrap.fill(f"{row['model']}{shape}, on {charts}", 80))
            _draw_stages(results, axes, part)
        else:
            formats = ", ".join(dict.fromkeys(results.labels[one.row["format"]] for one in part))
            results.style.say(axes, textwrap.fill(f"{row['model']}, {formats}: not made. {row['reason']}", 85))
    return figure


def _draw_stages(results: Results, axes: Axes, diagnoses: list[_Diagnosis]) -> None:
    style, shifts = results.style, 0.05 * (np.arange(len(diagnoses)) - (len(diagnoses) - 1) / 2)
    for shift, (row, _) in zip(shifts, diagnoses, strict=True):
        look = {"color": style.colours[row["format"]], "marker": style.markers[row["format"]]}
        values, low, high = (100 * np.array([row[stage + end] for stage in STAGES]) for end in ("", "_low", "_high"))
        untested = [f"('{stage}' not made)" for stage in STAGES if np.isnan(row[stage])]
        label = "\n".join([f"{results.labels[row['format']]}:", row["diagnosis"], *untested])
        places = np.arange(len(STAGES)) + shift
        axes.plot(places, values, ms=5, label=label, **look)
        axes.vlines(places, low, high, look["color"], lw=1, alpha=0.5)
    style.reference_line(axes, 50)
    axes.set_xticks(range(len(STAGES)), [f"{stage.capitalize()}:\n{_QUESTIONS[stage]}" for stage in STAGES])
    axes.set(ylabel="Held-out accuracy (%)", xlim=(-0.4, len(STAGES) - 0.6), ylim=(min(35, axes.get_ylim()[0]), 103))
    title = textwrap.fill("On " + " and on ".join(dict.fromkeys(one.name for one in _origins(diagnoses))), 26)
    axes.legend(title=title, alignment="left", loc="upper left", bbox_to_anchor=(1, 1), frameon=False, labelspacing=1)


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    counts = [
        ", ".join(f"{row[column]} {word}" for column, word in _COUNTS.items() if row[column]) or None
        for row in table.to_dict("records")
    ]
    return table.assign(
        counts=counts,
        shape=table["shape"].where(table["shape"] != ""),
        diagnosis=table["diagnosis"].where(table["answered"].notna(), "not made"),
    )


def _whole_percent(value: float) -> str:
    return f"{100 * value:.0f}"


def _with_charts(caption: str, results: Results) -> str:
    """A table or figure goes into a paper alone, so its caption begins with the charts."""
    if not (origins := _origins(_diagnoses(results))):
        return caption
    cautions = dict.fromkeys(f"They hold {one.topic}. {one.caution}" for one in origins if one.kind != OWN)
    return " ".join([f"Measured on {' and on '.join(origin.phrase for origin in origins)}.", *cautions, caption])


class _DiagnosisFigure(Figure[Results]):
    def make(self, results: Results) -> Made:
        return Figure.make(replace(self, caption=_with_charts(self.caption, results)), results)


class _DiagnosisTable(Table[Results]):
    def make(self, results: Results) -> Made:
        return Table.make(replace(self, caption=_with_charts(self.caption, results)), results)


DECLARED = [
    _DiagnosisFigure(
        name="diagnosis",
        section=DIAGNOSIS,
        place=1,
        applies=applies,
        title="From the chart to the answer",
        caption="A set is two charts and two opposite claims, so that neither the wording nor the picture alone gives "
        "the answer. Each point is how often the answer can still be recovered at that stage, on sets that were held "
        "out from fitting, with its 95% interval; the dashed line is guessing. The diagnosis names the largest fall "
        "that is shown to be real.",
        draw=draw,
    ),
    _DiagnosisTable(
        name="diagnosis",
        section=DIAGNOSIS,
        place=2,
        applies=applies,
        title="The five stages",
        caption="Each stage is a held-out accuracy (%) on those sets, with its 95% interval. Guessing scores 50, and "
        "an unparsed answer counts a half. Shape is a table's rows and columns of values. The last column is the "
        "model's accuracy on all of the study's own claims, where an unparsed answer counts as wrong.",
        rows=rows,
        shown=_shown,
        heading=heading,
        findings=findings,
        notices=notices,
        columns=[
            FORMAT,
            Column("Sets", "counts", None),
            Column("Shape", "shape", None),
            Column("Diagnosis", "diagnosis", None),
            *(ranged(stage.capitalize(), stage, _whole_percent) for stage in STAGES),
            Column("Own claims", "own_accuracy"),
        ],
    ),
]
