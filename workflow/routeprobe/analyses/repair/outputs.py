"""Repair: does fixing the diagnosed fault at prediction time bring the answers back?"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from routeprobe.analyses import diagnosis
from routeprobe.analyses.causal.wording import FORCED
from routeprobe.analyses.diagnosis import questions
from routeprobe.analyses.intervention import Intervention
from routeprobe.analyses.repair.agreement import agreement
from routeprobe.analyses.repair.scores import method_rows
from routeprobe.causal.trials import Trials
from routeprobe.causal.versions import code_identity
from routeprobe.config.conditions import DEFAULT_SKILL, Condition, Role, shape_name
from routeprobe.config.settings import Settings
from routeprobe.data.prepare import prepared_dataset
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.split import split_of
from routeprobe.outputs.columns import FORMAT, INTERVALS, Column, named, p_value, points, ranged
from routeprobe.outputs.kinds import Figure, Finding, Made, Output, Table
from routeprobe.outputs.sections import QUESTION_REMEDIES, QUESTION_REPAIR, REMEDIES, REPAIR, Section
from routeprobe.repair.chosen import file_without_repairs
from routeprobe.repair.methods import methods
from routeprobe.repair.searches import (
    Searched,
    Searches,
    searches_of_claims,
    searches_of_questions,
    sets_of_held_out_tables,
)
from routeprobe.results.base import BaseResults, Row, require_same_weights
from routeprobe.results.questions import QuestionResults
from routeprobe.results.sets import drawn_origin
from routeprobe.store.activations import ClaimsView
from routeprobe.store.runs import Run

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

OWN = "own"
TRIED_ON_OWN_DATA = "tried_on_own_data"
"""An attribute of a search whose free responses are part of its work. Those of earlier releases lack it."""
_NONE_MADE = "No repair was searched for."
_OWN_CHARTS = {"claims": OWN, "charts": "the study's own claims", "charts_label": "own claims"}


class RepairSearch(Intervention):
    """The search for repairs, on the study's own claims and on the sets that were drawn for the diagnosis."""

    name = "repair"
    version = 1

    def is_shown_in(self, section: Section) -> bool:
        return section in (REPAIR, QUESTION_REPAIR, REMEDIES, QUESTION_REMEDIES)

    def conditions(self, settings: Settings) -> list[Condition]:
        formats = [condition.format for condition in settings.intervened]
        return [
            *(condition for condition in settings.set_conditions if condition.format in formats),
            *([] if settings.asks_questions else settings.intervened),
        ]

    def also_shown(self, settings: Settings, condition: Condition) -> list[Condition]:
        reference = settings.reference_condition
        is_comparable = reference in settings.format_conditions and reference.format != condition.format
        # The sets have only the evidence that is made from their tables.
        if condition.shape and reference.format and not reference.format.is_made_from_table:
            is_comparable = False
        return [condition.mismatched(), reference] if is_comparable else [condition.mismatched()]

    def method(self, settings: Settings) -> dict[str, Any]:
        return {"search": self.version, "seed": settings.dataset.seed} | code_identity(methods())

    def trials(self, run: Run, prompts: Sequence[list[Prompt]]) -> Trials:
        from routeprobe.repair.search import Search

        others = {
            "mismatched" if condition.role is Role.MISMATCHED else "reference": shown
            for (condition, _), shown in zip(run.shown[1:], prompts[1:], strict=True)
        }
        barred: set[str] = set()
        if run.condition.shape and (dataset := prepared_dataset(Path(run.settings.output))):
            barred = sets_of_held_out_tables(dataset, split_of(dataset, run.settings), run.condition)
        search = Search(run.entry.checkpoint, prompts[0], others, run.method["seed"], barred)
        return Trials(search.run, {TRIED_ON_OWN_DATA: True}, search.conclusions)

    def rows(self, results: BaseResults) -> Iterator[Row]:
        searches = {(model, search.condition.name): search for model, _, search in searches_in(results)}
        for model, sources in results.study.interventions.get(self.name, {}).items():
            for search in filter(None, (searches.get((model, name)) for name in sources)):
                yield from search_rows(results, model, search)


REPAIRS = RepairSearch()


def searched_files(results: BaseResults, model: str) -> dict[str, ClaimsView]:
    """Return the files of a model's searches, by condition."""
    sources = results.study.interventions.get(REPAIRS.name, {}).get(model, {})
    files = {name: source.open(results.output) for name, source in sources.items()}
    extracted = next(iter(results.study.activations[model].values())).open(results.output)
    for file in files.values():
        require_same_weights(file, extracted)
    return files


@lru_cache(maxsize=4)
def _searches(results: BaseResults) -> dict[tuple[str, Condition], Searches]:
    """By model and format."""
    settings, found = results.settings, {}
    for model in settings.local_models:
        files = searched_files(results, model)
        for format in settings.intervened:
            if isinstance(results, QuestionResults):
                source, dataset = results.study.activations[model].get(format.name), results.dataset
                own, split = source.open(results.output) if source else None, split_of(dataset, settings)
                found[model, format] = searches_of_questions(settings, format, files, own, dataset, split)
            else:
                found[model, format] = searches_of_claims(settings, format, files)
    return found


def searches_in(results: BaseResults) -> Iterator[tuple[str, Condition, Searched]]:
    """Yield each finished search, after its model and its format."""
    return ((*names, search) for names, searches in _searches(results).items() for search in searches)


def charts_of(results: BaseResults, model: str, search: Searched) -> Row:
    """Return the columns that say which charts a search ran on."""
    condition = search.condition
    if not (condition.shape and condition.format):
        return _OWN_CHARTS
    own = results.study.activations[model][condition.format.name].open(results.output)
    origin = drawn_origin(results, own, condition, search.file)
    size = _size(shape_name(condition.shape), origin.skill)
    return {"claims": f"{size} sets", "charts": origin.phrase, "charts_label": f"{origin.name} ({size})"}


def search_rows(results: BaseResults, model: str, search: Searched) -> Iterator[Row]:
    """Yield one search's rows of the table."""
    assert search.condition.format
    charts = charts_of(results, model, search)
    names = {"model": model, "format": search.condition.format.name, "claims": charts["claims"]}
    return (names | row | charts for row in method_rows(results, search.file))


def _size(shape: str, skill: str) -> str:
    return shape if skill == DEFAULT_SKILL else f"{shape} {skill}"


def file_path(model: str, format: Condition) -> str:
    """Return where a model's repairs for one format are saved, under `output`."""
    return f"repairs/{model}/{format.name}.safetensors"


@dataclass(frozen=True, kw_only=True)
class RepairFiles(Output[BaseResults]):
    """The repairs that were chosen, as files for `routeprobe.repaired`."""

    def paths(self, settings: Settings) -> list[str]:
        return [file_path(model, format) for model in settings.local_models for format in settings.intervened]

    def make(self, results: BaseResults) -> Made:
        return Made(
            {
                file_path(*names): file_without_repairs(one.why_none) if one.why_none else one.chosen.as_safetensors()
                for names, one in _searches(results).items()
            }
        )


def notices(results: BaseResults) -> Iterator[str]:
    """Yield a sentence for each model and format that has no search."""
    for (model, format), searches in _searches(results).items():
        if searches.why_none:
            yield f"{model}, {format.label}: no repair was searched for, as {searches.why_none}."


def findings(results: BaseResults) -> Iterator[Finding]:
    """Yield a sentence per model in the first format besides the reference, on the own claims if there are any.

    The other runs are its details. A run is held only against a diagnosis of the same charts.
    """
    if results.table(REPAIRS.rows).empty:
        return
    diagnoses = {}
    if results.settings.diagnosis.enabled:
        rows_of_diagnosis: Any = questions.rows if results.settings.asks_questions else diagnosis.rows
        for row in results.table(rows_of_diagnosis).dropna(subset="answered").to_dict("records"):
            claims = OWN if row["origin"] == OWN else f"{_size(row['shape'], row['skill'])} sets"
            diagnoses[row["model"], row["format"], claims] = row["diagnosis"]
    for model, part in results.table(REPAIRS.rows).groupby("model", sort=False):
        said = {
            (
                format,
                claims,
            ): f"On {charts}: {agreement(diagnoses.get((model, format, claims)), rows.to_dict('records'))}"
            for (format, claims, charts), rows in part.groupby(["format", "claims", "charts"], sort=False)
        }
        lead = min(said, key=lambda run: (run[1] != OWN, run[0] == results.settings.reference))
        details = [f"{_title(results, *run)}. {sentence}" for run, sentence in said.items() if run != lead]
        yield Finding(f"{model}, {_title(results, *lead)}", said[lead], details)


def _title(results: BaseResults, format: Hashable, claims: Hashable) -> str:
    label = results.labels[str(format)]
    return label if claims == OWN else f"{label}, {claims}"


def draw(results: BaseResults) -> Canvas:
    """Draw a panel for each model, format and kind of charts, with each method's accuracy and its controls."""
    style, table = results.style, results.table(REPAIRS.rows)
    if table.empty:
        figure, grid = style.panels(1, 1, width=3.4, height=1.0)
        style.say(grid[0][0], _NONE_MADE)
        return figure
    formats, parts = list(table["format"].unique()), table.groupby(["model", "claims"], sort=False)
    figure, grid = style.panels(len(parts), len(formats), width=3.4, height=2.0, sharex=True, sharey=True)
    for line, ((model, _), part) in zip(grid, parts, strict=True):
        for axes, format in zip(line, formats, strict=True):
            if (rows := part[part["format"] == format]).empty:
                style.say(axes, "This format has no such sets.")
                continue
            _draw_run(results, axes, rows, format)
            axes.set_title(f"{model}, {results.labels[format]}\non {rows['charts_label'].iloc[0]}")
    for axes in grid[-1]:
        axes.set(xlabel="Held-out accuracy (%)", xlim=(min(35, axes.get_xlim()[0]), 103))
    entries = {
        "accuracy_after": style.entry("Repaired", marker="o"),
        "accuracy_before": style.entry("Before", ls=(0, (4, 3)), lw=0.7),
        "reference_before": style.entry("Reference format", ls=":"),
        "accuracy_random": style.entry("Random control", marker="x", ls=""),
        "accuracy_mismatched": style.entry("Mismatched evidence", marker="o", mfc="none", ls=""),
    }
    style.legend(figure, (), *(entry for column, entry in entries.items() if table[column].notna().any()))
    return figure


def _draw_run(results: BaseResults, axes: Axes, rows: pd.DataFrame, format: str) -> None:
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
    axes.set_yticks(places, [methods()[method].label for method in rows["method"]])
    axes.set_ylim(len(rows) - 0.4, -0.6)


_OUTPUTS: list[Output[BaseResults]] = [
    Figure(
        name="repair",
        section=REPAIR,
        place=1,
        applies=REPAIRS.applies,
        title="Does a repair bring the answers back?",
        caption="A repair changes the model's computation at prediction time. Its settings are chosen on half of the "
        f"groups of claims, and scored on the held-out half. {FORCED} Lines are 95% intervals of the change. A real "
        "repair beats the random control, which is the same change in a random direction or in other layers. It also "
        "beats itself under mismatched evidence, which is another group's. The readout answers with a linear probe and "
        "repairs nothing: it shows how much the prompt's last token holds. Each panel names its charts.",
        draw=draw,
    ),
    Table(
        name="repair",
        section=REPAIR,
        place=2,
        applies=REPAIRS.applies,
        title="Repairs",
        caption="Accuracy (%) on held-out groups of claims before and after each repair, and its change in points. "
        f"{FORCED} A repair works if it gains (Holm p, corrected over the methods on those charts) and does better "
        "with a claim's own evidence than with another group's (Mismatched). Gap closed is the share (%) of the gap to "
        "the reference format, and Reference what the same repair does to that format's accuracy. Random is the same "
        "change in a random direction or in other layers. Steering that writes puts a probe's answer into the output, "
        "and says nothing about the model's own circuits. The readout is that probe alone, and no repair. "
        f"{INTERVALS}",
        rows=REPAIRS.rows,
        findings=findings,
        notices=notices,
        if_empty=_NONE_MADE,
        columns=[
            FORMAT,
            Column("Charts", "charts_label", None),
            named("Method", "method", {name: method.label for name, method in methods().items()}),
            Column("Before", "accuracy_before"),
            Column("After", "accuracy_after"),
            ranged("Change", "change", points),
            Column("Holm p", "p_holm", p_value),
            Column("Gap closed", "gap_closed"),
            Column("Random", "accuracy_random"),
            Column("Mismatched", "accuracy_mismatched"),
            Column("Mismatched p", "p_mismatched", p_value),
            Column("Reference", "reference_change", points),
            Column("Settings", "settings", None),
        ],
    ),
]
# They go with the remedies, whose advice names them, so that the target `remedies` writes them too.
_FILES = RepairFiles(
    name="repairs",
    section=REMEDIES,
    applies=REPAIRS.applies,
    title="The chosen repairs",
    caption="For routeprobe.repaired. They were chosen on the training half of the own claims or of drawn sets.",
)
DECLARED = [
    *(REPAIRS, *_OUTPUTS, _FILES),
    *(replace(output, section=QUESTION_REPAIR) for output in _OUTPUTS),
    replace(_FILES, section=QUESTION_REMEDIES),
]
