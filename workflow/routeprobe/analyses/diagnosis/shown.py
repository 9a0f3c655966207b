"""A diagnosis as a row, in words and in a figure, for studies of claims and of questions alike."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from routeprobe.config.poolings import BEFORE_ANSWER
from routeprobe.config.settings import Settings
from routeprobe.diagnosis import STAGES, Origin, diagnosis_row
from routeprobe.diagnosis.origin import OWN, merged
from routeprobe.diagnosis.parts import ENCODER, PROJECTOR
from routeprobe.diagnosis.row import undiagnosed
from routeprobe.diagnosis.thinking import READS_THE_TEXT
from routeprobe.outputs.columns import FORMAT, NOT_MADE, Column, ranged
from routeprobe.outputs.kinds import Figure, Made, Read, Table
from routeprobe.outputs.sections import Section
from routeprobe.results.base import BaseResults, Row
from routeprobe.results.sets import NoSets, StoredSets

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
_PARTS = {ENCODER: -1.6, PROJECTOR: -0.85}
"""With each one's place on the figure's axis, on which the first stage is at 0."""
_MAY_BE_EMPTY = ("skill", "shape", "lost_in", "causes", "reproduced")
_COUNTS = {"sets_own": "own", "sets_cut": "cut", "sets_generated": "generated", "sets_left_out": "left out"}


class Diagnosis(NamedTuple):
    """A row of the table, and where its sets come from."""

    row: Row
    origin: Origin

    @property
    def is_made(self) -> bool:
        """Whether it had sets to be made on."""
        return not np.isnan(self.row["answered"])

    @property
    def is_after_reasoning(self) -> bool:
        """Whether it reads the token before the answer in place of the prompt's last."""
        return bool(self.row["routed_at"] == BEFORE_ANSWER.name)

    @property
    def name(self) -> str:
        """Its stage and its part, in a few words."""
        part = f", lost in the {self.row['lost_in']}" if self.row["lost_in"] else ""
        return self.row["diagnosis"] + part if self.is_made else "not made"


def diagnosed(results: BaseResults, names: Row, sets: StoredSets | NoSets, beside: Row) -> Row:
    """Return the table's row for these sets. `beside` holds its columns on the study's own claims or questions."""
    controls = results.settings.controls
    if isinstance(sets, NoSets):
        row = undiagnosed(sets.why, sets.advice)
    else:
        row = diagnosis_row(sets.measurements(results), sets.origin, controls.folds, controls.bootstrap, controls.seed)
    last = {**_origin_columns(sets.origin), NOT_MADE: row.pop(NOT_MADE)}
    return {**names, "shape": sets.shape, "diagnosis": row["diagnosis"], **row, **beside, **last}


def _origin_columns(origin: Origin) -> Row:
    counts = origin.own, origin.cut, origin.generated, len(origin.left_out)
    names = {"origin": origin.kind, "charts": origin.phrase} if any(counts) else {"origin": "", "charts": ""}
    return names | {"skill": origin.skill} | dict(zip(_COUNTS, counts, strict=True))


def with_origins(table: pd.DataFrame, origins: Iterable[Origin]) -> list[Diagnosis]:
    """Return the table's rows, each with the origin of its sets."""
    return [Diagnosis(*pair) for pair in zip(table.to_dict("records"), origins, strict=True)]


def _origins(diagnoses: Iterable[Diagnosis]) -> list[Origin]:
    return merged([one.origin for one in diagnoses if one.is_made])


def heading_of(diagnoses: list[Diagnosis]) -> str:
    """Return the section's heading, which names the charts."""
    if not (origins := _origins(diagnoses)):
        return "Diagnosis: not made"
    names = " and on ".join(dict.fromkeys(origin.name for origin in origins))
    is_own = any(origin.kind == OWN for origin in origins)
    return f"Diagnosis, on {names}" + ("" if is_own else f" (not on the study's own {origins[0].noun})")


def subject_of(results: BaseResults, one: Diagnosis) -> str:
    """Return the label of its format, with the skill and the shape where the study may have several."""
    settings, row = results.settings, one.row
    has_skills = settings.asks_questions or len(settings.set_skills) > 1
    which = [row["skill"] if has_skills else "", row["shape"] if len(settings.diagnosis.shape) > 1 else ""]
    return results.labels[row["format"]] + (f" ({', '.join(filter(None, which))})" if any(which) else "")


def detail(results: BaseResults, one: Diagnosis) -> str:
    """Return all that a row says in words."""
    row = one.row
    on = f", on {row['charts']}" if row["charts"] else ""
    untested = f" Not made: {row[NOT_MADE]}" if one.is_made and row[NOT_MADE] else ""
    advice = f" Next: {row['next']}" if row["next"] else ""
    return f"{subject_of(results, one)}{on}: {one.name}. {row['reason']}{untested}{advice}"


def draw(results: BaseResults, diagnoses: list[Diagnosis]) -> Canvas:
    """Return a panel for each model and kind of sets, and a line of text for each diagnosis that was not made."""
    panels: dict[tuple[str, ...], list[Diagnosis]] = {}
    for one in diagnoses:
        alike = (one.row["skill"], one.row["shape"], one.origin.kind) if one.is_made else (one.row["reason"],)
        panels.setdefault((one.row["model"], *alike), []).append(one)
    heights = [3.3 if part[0].is_made else 0.9 for part in panels.values()]
    figure, grid = results.style.panels(len(panels), 1, 8.4, sum(heights) / len(heights), height_ratios=heights)
    for axes, part in zip(grid.flat, panels.values(), strict=True):
        row = part[0].row
        if part[0].is_made:
            charts = " and on ".join(dict.fromkeys(origin.phrase for origin in _origins(part)))
            which = ", ".join(
                filter(None, [row["skill"], row["shape"] and f"{row['shape'].replace('x', ' x ')} values"])
            )
            axes.set_title(textwrap.fill(f"{row['model']}{which and f' ({which})'}, on {charts}", 80))
            _draw_stages(results, axes, part)
        else:
            formats = ", ".join(dict.fromkeys(subject_of(results, one) for one in part))
            results.style.say(axes, textwrap.fill(f"{row['model']}, {formats}: not made. {row['reason']}", 85))
    return figure


def _draw_stages(results: BaseResults, axes: Axes, diagnoses: list[Diagnosis]) -> None:
    style, shifts = results.style, 0.05 * (np.arange(len(diagnoses)) - (len(diagnoses) - 1) / 2)
    for shift, (row, _) in zip(shifts, diagnoses, strict=True):
        look = {"color": style.colours[row["format"]], "marker": style.markers[row["format"]]}
        values, low, high = (100 * np.array([row[stage + end] for stage in STAGES]) for end in ("", "_low", "_high"))
        untested = [f"('{stage}' not made)" for stage in STAGES if np.isnan(row[stage])]
        lost_in = [f"(lost in the {row['lost_in']})"] if row["lost_in"] else []
        label = "\n".join([f"{results.labels[row['format']]}:", row["diagnosis"], *lost_in, *untested])
        places = np.arange(len(STAGES)) + shift
        axes.plot(places, values, ms=5, label=label, **look)
        axes.vlines(places, low, high, look["color"], lw=1, alpha=0.5)
        values, low, high = (100 * np.array([row[part + end] for part in _PARTS]) for end in ("", "_low", "_high"))
        places = np.array(list(_PARTS.values())) + shift
        axes.plot(places, values, ms=5, ls=":", mfc="white", **look)
        axes.vlines(places, low, high, look["color"], lw=1, alpha=0.5)
    style.reference_line(axes, 50)
    ticks = {at: part.capitalize() for part, at in _PARTS.items() if any(one.row[part] >= 0 for one in diagnoses)}
    thinks = any(one.is_after_reasoning for one in diagnoses)
    questions = _QUESTIONS | ({"routed": "label after\nthe reasoning"} if thinks else {})
    ticks |= {at: f"{stage.capitalize()}:\n{questions[stage]}" for at, stage in enumerate(STAGES)}
    axes.set_xticks(list(ticks), list(ticks.values()), fontsize=7.5)
    axes.set(
        ylabel="Held-out accuracy (%)",
        xlim=(min(ticks) - 0.4, len(STAGES) - 0.6),
        ylim=(min(35, axes.get_ylim()[0]), 103),
    )
    title = textwrap.fill("On " + " and on ".join(dict.fromkeys(one.name for one in _origins(diagnoses))), 26)
    axes.legend(title=title, alignment="left", loc="upper left", bbox_to_anchor=(1, 1), frameon=False, labelspacing=1)


def shown(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows as they are typeset."""
    counts = [
        ", ".join(f"{row[column]} {word}" for column, word in _COUNTS.items() if row[column]) or None
        for row in table.to_dict("records")
    ]
    return table.assign(
        counts=counts,
        **{name: table[name].where(table[name] != "") for name in _MAY_BE_EMPTY if name in table},
        diagnosis=table["diagnosis"].where(table["answered"].notna(), "not made"),
    )


def _whole_percent(value: float) -> str:
    return f"{100 * value:.0f}"


def _with_charts(caption: str, diagnoses: list[Diagnosis]) -> str:
    """A table or figure goes into a paper alone, so its caption begins with the charts."""
    if not (origins := _origins(diagnoses)):
        return caption
    if thinkers := dict.fromkeys(one.row["model"] for one in diagnoses if one.is_after_reasoning):
        caption += (
            f" For {' and '.join(thinkers)}, Computed, Routed and Preferred use the token before the answer, after any "
            f"reasoning of the model's own. {READS_THE_TEXT}"
        )
    measured = f"Measured on {' and on '.join(dict.fromkeys(origin.phrase for origin in origins))}."
    if not (drawn := [origin for origin in origins if origin.kind != OWN]):
        return f"{measured} {caption}"
    topics = "; ".join(dict.fromkeys(origin.topic for origin in drawn))
    return " ".join([measured, f"They hold {topics}.", *dict.fromkeys(origin.caution for origin in drawn), caption])


@dataclass(frozen=True, kw_only=True)
class DiagnosisFigure(Figure[Read]):
    """The figure of the stages, whose caption names the charts."""

    diagnoses: Callable[[Read], list[Diagnosis]]

    def make(self, results: Read) -> Made:
        return Figure.make(replace(self, caption=_with_charts(self.caption, self.diagnoses(results))), results)


@dataclass(frozen=True, kw_only=True)
class DiagnosisTable(Table[Read]):
    """The table of the stages, whose caption names the charts."""

    diagnoses: Callable[[Read], list[Diagnosis]]

    def make(self, results: Read) -> Made:
        return Table.make(replace(self, caption=_with_charts(self.caption, self.diagnoses(results))), results)


def stages_figure(
    section: Section, applies: Callable[[Settings], bool], diagnoses: Callable[[Read], list[Diagnosis]]
) -> DiagnosisFigure[Read]:
    """Return the figure's declaration for a study of claims or of questions."""
    return DiagnosisFigure(
        name="diagnosis",
        section=section,
        place=1,
        applies=applies,
        title="From the chart to the answer",
        caption="A set is two charts and two opposite claims, so that neither the wording nor the picture alone gives "
        "the answer. Each point is how often the answer can still be recovered at that stage, on sets that were held "
        "out from fitting, with its 95% interval; the dashed line is guessing. The diagnosis names the largest fall "
        "that is shown to be real. Hollow points are the values' probe on the image encoder's and the projector's "
        "output.",
        draw=lambda results: draw(results, diagnoses(results)),
        diagnoses=diagnoses,
    )


STAGES_CAPTION = (
    "Each stage is a held-out accuracy (%) on those sets, with its 95% interval. Guessing scores 50, and an unparsed "
    "answer counts a half. Shape is a table's rows and columns of values. “Lost in” is the part of the model that "
    "loses the values, where that is shown."
)
COLUMNS = [
    FORMAT,
    Column("Skill", "skill", None, applies=lambda row: False),
    Column("Sets", "counts", None),
    Column("Shape", "shape", None),
    Column("Diagnosis", "diagnosis", None),
    Column("Lost in", "lost_in", None, applies=lambda row: False),
    *(ranged(stage.capitalize(), stage, _whole_percent) for stage in STAGES),
]
