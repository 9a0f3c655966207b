"""The causal trace: where does the difference between a chart and its twin travel, and where does it stop?"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from routeprobe.analyses import diagnosis
from routeprobe.analyses.causal.floor import FLOOR, FLOOR_COLUMN, draw_floor, floor_entry, floor_of, with_floor_text
from routeprobe.analyses.causal.on_sets import (
    GAP,
    NO_RUNS,
    RUN_COLUMNS,
    SETS,
    Gap,
    OnSets,
    SetsRun,
    for_questions_too,
    rows_of,
)
from routeprobe.analyses.causal.trace_wording import beside_probes, route
from routeprobe.analyses.diagnosis import questions
from routeprobe.causal.routes import PLACES, strided_layers
from routeprobe.causal.trials import Trials
from routeprobe.config.settings import Settings
from routeprobe.data.prompts.building import Prompt
from routeprobe.diagnosis.origin import OWN
from routeprobe.outputs.columns import BANDS, FORMAT, INTERVALS, LAYER, NOT_MADE, five_layers, named, number, ranged
from routeprobe.outputs.kinds import Figure, Finding, Table
from routeprobe.outputs.sections import TRACE
from routeprobe.results.base import BaseResults, Row
from routeprobe.store.runs import Run

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure as Canvas

    from routeprobe.model.loading.load import Placement
    from routeprobe.model.reader import Reader
    from routeprobe.store.activations import MeasuredRows
    from routeprobe.store.saved_work import Batches

_NOT_EXCHANGED = {
    "evidence": "The twins' evidence takes different tokens, so its states can't be exchanged.",
    "claim": "The claim stands before the end of the evidence in this prompt, so it is not traced.",
}
_LOOKS = {"evidence": ("#0173b2", "s"), "claim": ("#de8f05", "^"), "last": ("#029e73", "o")}


class Trace(OnSets):
    """Gives a prompt its twin's states at each layer, for the evidence, the claim and the last token."""

    name = "trace"
    version = 1

    def applies(self, settings: Settings) -> bool:
        return settings.interventions.trace or settings.interventions.heads

    def method(self, settings: Settings) -> dict[str, Any]:
        return settings.interventions.model_dump(include={"stride"})

    def trials(self, run: Run, prompts: Sequence[list[Prompt]]) -> Trials:
        from routeprobe.causal.trace import trace_twins
        from routeprobe.causal.twins import measure_sets

        layers = strided_layers(run.entry.layer_count, run.method["stride"])

        def trace(reader: Reader, placement: Placement, saved: Batches) -> MeasuredRows:
            return measure_sets(
                reader, prompts[0], lambda one, other: trace_twins(reader, one, other, layers, placement), saved.rows()
            )

        return Trials(trace, {"layers": layers})

    def rows(self, results: BaseResults) -> Iterator[Row]:
        for run in self.runs(results):
            for place in PLACES:
                yield from (run.names | row for row in _place_rows(results, run, place))


def _floor(run: SetsRun) -> float:
    """The highest of the places' floors, so that one gap is judged in one way."""
    return float(np.nanmax([floor_of(run.claims, f"margin_null/{place}", "margin") for place in PLACES]))


def _place_rows(results: BaseResults, run: SetsRun, place: str) -> Iterator[Row]:
    claims, layers = run.claims, run.claims.attributes["layers"]
    if not claims.has(f"margin_patched/{place}"):
        blank: Row = dict.fromkeys(Gap(results, claims, np.nan).effect(np.zeros(len(claims.labels))), np.nan)
        blank |= {"above_floor": None, NOT_MADE: _NOT_EXCHANGED[place]}
        yield from ({"place": place, "layer": layer, "n": 0, "difference": np.nan} | blank for layer in layers)
        return
    claims = claims.only(np.isfinite(claims.read(f"margin_null/{place}")))
    gap = Gap(results, claims, _floor(run))
    by_layer = zip(layers, claims.read(f"margin_patched/{place}"), claims.read(f"difference/{place}"), strict=True)
    for layer, patched, distances in by_layer:
        names = {"place": place, "layer": layer, "n": len(patched), "difference": distances.mean(dtype=float)}
        yield names | gap.effect(patched - gap.own)


TRACING = Trace()


def findings(results: BaseResults) -> Iterator[Finding]:
    """Yield for each run whether the probes agree with the trace, and the way that the difference takes."""
    rows: Callable[[Any], Iterator[Row]] = questions.rows if results.settings.asks_questions else diagnosis.rows
    diagnoses = results.table(rows).to_dict("records") if diagnosis.applies(results.settings) else []
    for run in TRACING.runs(results):
        gap = Gap(results, run.claims, _floor(run))
        probed = next((row for row in diagnoses if _is_on_same_sets(row, run)), None)
        yield Finding(run.title, route(rows_of(results.table(TRACING.rows), run), gap), [beside_probes(probed, gap)])


def _is_on_same_sets(diagnosed: Row, run: SetsRun) -> bool:
    names = run.names
    if np.isnan(diagnosed["answered"]) or (diagnosed["origin"] == OWN) != (run.condition.shape is None):
        return False
    return all(diagnosed[key] == names[key] for key in (RUN_COLUMNS if run.condition.shape else ("model", "format")))


def draw(results: BaseResults) -> Canvas:
    """Draw for each run what the twin's states do to the answer, and how much they differ from the prompt's own."""
    style, runs = results.style, list(TRACING.runs(results))
    if not runs:
        return style.message(NO_RUNS)
    table = results.table(TRACING.rows)
    figure, grid = style.panels(len(runs), 2, width=3.7, height=2.4)
    for (moved, differing), run in zip(grid, runs, strict=True):
        rows = rows_of(table, run)
        for place, part in rows[rows["n"] > 0].groupby("place", sort=False):
            colour, marker = _LOOKS[str(place)]
            style.by_layer(moved, part, "margin_change", color=colour, marker=marker)
            style.by_layer(differing, part, "difference", 100, color=colour, marker=marker)
        moved.axhline(rows["gap"].iloc[-1], color=style.GREY, lw=0.9, ls=":", zorder=0)
        style.reference_line(moved, 0)
        draw_floor(moved, rows["floor"].max())
        remark = "\nNo gap is shown" if rows["effect"].isna().all() else ""
        if remark:
            # Fitted to its lines, the axis would make a trifle look like a route.
            reach = max(0.5, *np.abs(moved.get_ylim()))
            moved.set_ylim(-reach, reach)
        moved.set(title=textwrap.fill(run.title, 45), ylabel="Margin moved (nats)", xlabel=f"Layer{remark}")
        differing.set(title="How much the twins' states differ", ylabel="Distance (%)", ylim=(0, None))
    places = [style.entry(PLACES[place], color=colour, marker=marker) for place, (colour, marker) in _LOOKS.items()]
    style.legend(figure, (), *places, style.entry("The whole gap", ls=":"), floor_entry(style, table["floor"]))
    return figure


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    return with_floor_text(five_layers(table))


DECLARED = for_questions_too(
    TRACING,
    Figure(
        name="trace",
        section=TRACE,
        place=1,
        applies=TRACING.applies,
        title="Where does the difference between twins travel?",
        caption=f"{GAP} On the left, a prompt is run with its twin's states at one layer and place. The difference "
        "leaves a place where its line falls, and arrives where another rises. On the right is how far apart the "
        "twins' states are, as a share of their length. Where they differ and the margin does not move, the difference "
        f"has stopped. Each panel names its sets. {FLOOR} {BANDS}",
        draw=draw,
    ),
    Table(
        name="trace",
        section=TRACE,
        place=2,
        applies=TRACING.applies,
        title="The causal trace",
        caption=f"{GAP} The effect is the share of it (%) that the twin's states close at one layer and place. The "
        f"evidence closes all of it at layer 0, and the last token at the last layer. {FLOOR} {INTERVALS}",
        rows=TRACING.rows,
        shown=_shown,
        findings=findings,
        notices=TRACING.notices,
        is_folded=True,
        if_empty=NO_RUNS,
        columns=[
            FORMAT,
            SETS,
            named("Place", "place", PLACES),
            LAYER,
            ranged("Gap (nats)", "gap", number),
            ranged("Effect", "effect"),
            FLOOR_COLUMN,
        ],
    ),
)
