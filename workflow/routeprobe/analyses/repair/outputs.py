"""Repair: does fixing the diagnosed fault at prediction time bring the answers back?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from routeprobe.analyses import diagnosis
from routeprobe.analyses.intervention import Intervention
from routeprobe.analyses.repair.agreement import agreement
from routeprobe.analyses.repair.scores import chosen_in, method_rows
from routeprobe.causal.trials import Trials
from routeprobe.config.conditions import Condition, Role, shape_name
from routeprobe.config.settings import Settings
from routeprobe.data.prompts.building import Prompt
from routeprobe.outputs.columns import FORMAT, INTERVALS, Column, named, p_value, points, ranged
from routeprobe.outputs.kinds import Figure, Finding, Made, Output, Table
from routeprobe.outputs.sections import REPAIR
from routeprobe.repair.methods import METHODS
from routeprobe.results.results import Results, Row
from routeprobe.store.activations import ClaimsView
from routeprobe.store.runs import Run

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

OWN = "own"


class Repair(Intervention):
    name = "repair"
    version = 1
    section = REPAIR

    def conditions(self, settings: Settings) -> list[Condition]:
        formats = [condition.format for condition in settings.intervened]
        return [
            *(condition for condition in settings.set_conditions if condition.format in formats),
            *settings.intervened,
        ]

    def also_shown(self, settings: Settings, condition: Condition) -> list[Condition]:
        reference = settings.reference_condition
        is_comparable = reference in settings.format_conditions and reference.format != condition.format
        # The sets have only the evidence that is made from their tables.
        if condition.shape and reference.format and not reference.format.is_made_from_table:
            is_comparable = False
        return [condition.mismatched(), *[reference] * is_comparable]

    def method(self, settings: Settings) -> dict[str, Any]:
        return {"search": self.version, "seed": settings.dataset.seed}

    def trials(self, run: Run, prompts: Sequence[list[Prompt]]) -> Trials:
        from routeprobe.repair.search import Search

        others = {
            "mismatched" if condition.role is Role.MISMATCHED else "reference": shown
            for (condition, _), shown in zip(run.shown[1:], prompts[1:], strict=True)
        }
        search = Search(run.entry.checkpoint, prompts[0], others, run.method["seed"])
        return Trials(search.run, {}, search.conclusions)

    def summary(self, results: Results, claims: ClaimsView) -> Iterator[Row]:
        return method_rows(results, claims)

    def rows(self, results: Results) -> Iterator[Row]:
        conditions = {condition.name: condition for condition in self.conditions(results.settings)}
        for row in super().rows(results):
            format, shape = conditions[row["format"]].format, conditions[row["format"]].shape
            assert format is not None
            names = {"model": row["model"], "format": format.name, "claims": _sets(shape_name(shape)) if shape else OWN}
            yield names | row | names


REPAIRS = Repair()


def _sets(shape: str) -> str:
    return f"{shape} sets"


@dataclass(frozen=True, kw_only=True)
class RepairFiles(Output):
    def paths(self, settings: Settings) -> list[str]:
        return [f"repairs/{model}/{one.name}.safetensors" for model in settings.models for one in settings.intervened]

    def make(self, results: Results) -> Made:
        sources, formats = results.study.interventions[REPAIRS.name], results.settings.intervened
        runs = (results.open(model, sources[model][one.name]) for model in results.models for one in formats)
        files = (chosen_in(claims).as_safetensors() for claims in runs)
        return Made(dict(zip(self.paths(results.settings), files, strict=True)))


def findings(results: Results) -> Iterator[Finding]:
    """One sentence per model, about its first diagnosed format besides the reference. The others are the details."""
    diagnoses = {}
    if results.settings.diagnosis.enabled:
        for row in results.table(diagnosis.rows).to_dict("records"):
            names = row["model"], row["format"]
            diagnoses[*names, _sets(row["shape"])] = row["diagnosis"]
            diagnoses.setdefault((*names, OWN), row["diagnosis"])
    for model, part in results.table(REPAIRS.rows).groupby("model", sort=False):
        sentences = {
            names: agreement(diagnoses.get((model, *names)), rows.to_dict("records"))
            for names, rows in part.groupby(["format", "claims"], sort=False)
        }
        lead = min(sentences, key=lambda names: names[0] == results.settings.reference)
        details = [f"{_title(results, *names)}: {said}" for names, said in sentences.items() if names != lead]
        yield Finding(f"{model}, {_title(results, *lead)}", sentences[lead], details)


def _title(results: Results, format: Any, claims: Any) -> str:
    return f"{results.labels[format]}, " + ("the study's own claims" if claims == OWN else f"the diagnosis's {claims}")


def draw(results: Results) -> Canvas:
    style, table = results.style, results.table(REPAIRS.rows)
    formats, parts = list(table["format"].unique()), table.groupby(["model", "claims"], sort=False)
    figure, grid = style.panels(len(parts), len(formats), width=3.1, height=2.0, sharex=True, sharey=True)
    for line, ((model, claims), part) in zip(grid, parts, strict=True):
        for axes, format in zip(line, formats, strict=True):
            if (rows := part[part["format"] == format]).empty:
                style.say(axes, "This format has no such sets.")
                continue
            _draw_run(results, axes, rows, format)
            axes.set_title(f"{model}\n{_title(results, format, claims)}")
    for axes in grid[-1]:
        axes.set(xlabel="Held-out accuracy (%)", xlim=(min(35, axes.get_xlim()[0]), 103))
    style.legend(
        figure,
        (),
        style.entry("Repaired", marker="o"),
        style.entry("Before", ls=(0, (4, 3)), lw=0.7),
        *[style.entry("Reference format", ls=":")] * bool(table["reference_before"].notna().any()),
        style.entry("Random control", marker="x", ls=""),
        style.entry("Mismatched evidence", marker="o", mfc="none", ls=""),
    )
    return figure


def _draw_run(results: Results, axes: Axes, rows: pd.DataFrame, format: str) -> None:
    style, places, colour = results.style, np.arange(len(rows)), results.style.colours[format]
    before = 100 * rows["accuracy_before"].iloc[0]
    axes.axvline(before, color=style.GREY, lw=0.7, ls=(0, (4, 3)), zorder=0)
    axes.axvline(100 * rows["reference_before"].iloc[0], color=style.GREY, ls=":", zorder=0)
    low, high = (np.clip(before + 100 * rows[f"change_{end}"], 0, 100) for end in ("low", "high"))
    axes.hlines(places - 0.12, low, high, colour, lw=1.2)
    axes.plot(100 * rows["accuracy_after"], places - 0.12, "o", color=colour, ms=5)
    axes.plot(100 * rows["accuracy_random"], places + 0.2, "x", color=style.GREY, ms=4, mew=0.9)
    axes.plot(100 * rows["accuracy_mismatched"], places + 0.2, "o", color=style.GREY, mfc="none", ms=5, mew=0.7)
    for place in places[rows["accuracy_after"].isna()]:
        axes.text(0.02, place, "does not apply", color=style.GREY, va="center", transform=axes.get_yaxis_transform())
    axes.set_yticks(places, [METHODS[method] for method in rows["method"]])
    axes.set_ylim(len(rows) - 0.4, -0.6)


DECLARED = [
    REPAIRS,
    Figure(
        name="repair",
        section=REPAIR,
        place=1,
        applies=REPAIRS.applies,
        title="Does a repair bring the answers back?",
        caption="Each method's settings are chosen on half of the groups, and its forced answers are scored on the "
        "other half. Lines are 95% intervals of the change. A real repair beats both the same change in a random "
        "direction or window, and itself under another group's evidence. The readout answers with a probe and repairs "
        "nothing: it shows how much the last token holds.",
        draw=draw,
    ),
    Table(
        name="repair",
        section=REPAIR,
        place=2,
        applies=REPAIRS.applies,
        title="Repairs",
        caption="Accuracy of the forced answer on held-out groups (%), with its change (points), the share of the gap "
        "to the reference format that is closed (%), the accuracy under each control, and the change in the reference "
        "format under the same repair. Steering that writes puts the probe's answer into the output, and says nothing "
        f"about the model's own circuits. Holm's correction is over a run's methods. {INTERVALS}",
        rows=REPAIRS.rows,
        findings=findings,
        columns=[
            FORMAT,
            Column("Claims", "claims", None),
            named("Method", "method", METHODS),
            Column("Before", "accuracy_before"),
            Column("After", "accuracy_after"),
            ranged("Change", "change", points),
            Column("Holm p", "p_holm", p_value),
            Column("Gap closed", "gap_closed"),
            Column("Random", "accuracy_random"),
            Column("Mismatched", "accuracy_mismatched"),
            Column("Reference", "reference_change", points),
            Column("Settings", "settings", None),
        ],
    ),
    RepairFiles(
        name="repairs",
        section=REPAIR,
        applies=REPAIRS.applies,
        title="The chosen repairs",
        caption="For routeprobe.repaired. They were chosen on the training half of the study's own claims.",
    ),
]
