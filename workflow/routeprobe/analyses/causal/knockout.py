"""Attention knockout: which route does the answer need, and at which depth?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from routeprobe.analyses.causal.floor import (
    FLOOR,
    FLOOR_COLUMN,
    draw_floor,
    floor_columns,
    floor_entry,
    floor_of,
    unmeasured_notice,
    with_floor_text,
)
from routeprobe.analyses.causal.wording import MARGIN
from routeprobe.analyses.intervention import Intervention
from routeprobe.causal.routes import ROUTES
from routeprobe.causal.trials import Trials, claim_by_claim
from routeprobe.config.settings import Settings
from routeprobe.data.prompts.building import Prompt
from routeprobe.outputs.columns import BANDS, FORMAT, INTERVALS, NOT_MADE, Column, count, named, number, points, ranged
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import CAUSAL
from routeprobe.results.results import Results, Row
from routeprobe.stats.auroc import predictions
from routeprobe.store.activations import ClaimsView
from routeprobe.store.runs import Run

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure as Canvas

_ALL_RECURRENT = "Every layer of the window is recurrent, so it has no attention to block."
_STILL_FLOWS = (
    "Only attention is blocked. The recurrent layers, inside the window too, still carry the evidence and the claim "
    "to every later token, so a route that shows no effect may be in use."
)


class Knockout(Intervention):
    """Blocks each route of attention in each window of layers."""

    name = "knockout"
    version = 1

    def method(self, settings: Settings) -> dict[str, Any]:
        return settings.interventions.model_dump(include={"window", "stride"})

    def trials(self, run: Run, prompts: Sequence[list[Prompt]]) -> Trials:
        from routeprobe.causal.knockout import knock_out, sliding_windows

        windows = sliding_windows(run.entry.layer_count, run.method["window"], run.method["stride"])
        return claim_by_claim(
            prompts[0],
            lambda reader, encoded, placement: knock_out(reader, encoded, windows, placement),
            first_layer=[window[0] for window in windows],
            last_layer=[window[-1] for window in windows],
        )

    def summary(self, results: Results, claims: ClaimsView) -> Iterator[Row]:
        bootstrap = results.bootstrap_of(claims)
        windows = list(zip(claims.attributes["first_layer"], claims.attributes["last_layer"], strict=True))
        for route in ROUTES:
            before = claims.read(f"margin_unblocked/{route}")
            accuracy = bootstrap.accuracy(predictions(before))
            absent = _why_not_made(claims, route)
            floor = floor_of(claims, f"margin_null/{route}", f"margin_unblocked/{route}")
            for (first, last), after in zip(windows, claims.read(f"margin_blocked/{route}"), strict=True):
                recurrent = sum(first <= layer <= last for layer in claims.recurrent_layers)
                reason = absent or (_ALL_RECURRENT if recurrent > last - first else "")
                changes = {
                    **bootstrap.balanced_mean(claims.signs * (after - before)).columns("margin_change"),
                    **(bootstrap.accuracy(predictions(after)) - accuracy).columns("accuracy_change"),
                    "mean_absolute_change": np.abs(after - before).mean(dtype=float),
                }
                yield {
                    "route": route,
                    "first_layer": first,
                    "last_layer": last,
                    "n": len(before),
                    "baseline_margin": bootstrap.balanced_mean(claims.signs * before).value,
                    "baseline_accuracy": accuracy.value,
                    **(dict.fromkeys(changes, np.nan) if reason else changes),
                    NOT_MADE: reason,
                    **floor_columns(np.nan if reason else changes["margin_change"], floor),
                    **({"recurrent_layers": recurrent} if claims.recurrent_layers else {}),
                }


def _why_not_made(claims: ClaimsView, route: str) -> str:
    """Blocking a route that does not exist changes nothing, which would read as a route that is not needed."""
    if route != "claim_to_evidence" or claims.read("image").any():
        return ""
    shown = zip(*map(claims.read, ("prompt", "claim", "table")), strict=True)
    if all(-1 < prompt.rfind(claim) < prompt.rfind(table) for prompt, claim, table in shown):
        return "The claim stands before the evidence in this prompt, so it can't attend to it."
    return ""


KNOCKOUT = Knockout()


def deepest_dips(table: pd.DataFrame) -> pd.DataFrame:
    """Return each route's row with the lowest change of the margin, or its first where the test was not made."""
    changes = table.fillna({"margin_change": np.inf}).groupby(["model", "format", "route"], sort=False)["margin_change"]
    return table.loc[changes.idxmin()]


def _with_recurrence(table: pd.DataFrame) -> list[str]:
    """The models that have recurrent layers."""
    return list(table.dropna(subset="recurrent_layers")["model"].unique()) if "recurrent_layers" in table else []


def notices(results: Results) -> Iterator[str]:
    """Yield a sentence for each model in which knockout leaves a way open, and one where the floor is missing."""
    table = results.table(KNOCKOUT.rows)
    yield from (f"Knockout in {model}: {_STILL_FLOWS}" for model in _with_recurrence(table))
    yield from unmeasured_notice(table, KNOCKOUT.name)


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    return with_floor_text(deepest_dips(table))


def draw(results: Results) -> Canvas:
    """Draw the change of the margin and of accuracy by window, with a column for each route."""
    style, table = results.style, results.table(KNOCKOUT.rows)
    table = table.assign(centre=(table["first_layer"] + table["last_layer"]) / 2)
    measures = [("margin_change", "Margin change (nats)", 1), ("accuracy_change", "Accuracy change (points)", 100)]
    figure, grid = style.panels(2 * len(results.models), 3, width=3.1, height=2.2, sharey="row")
    lines = [(model, part, *measure) for model, part in table.groupby("model", sort=False) for measure in measures]
    for line, (model, part, column, label, scale) in zip(grid, lines, strict=True):
        for axes, (route, sweep) in zip(line, part.groupby("route", sort=False), strict=True):
            style.by_layer(axes, sweep, column, scale, x="centre")
            style.reference_line(axes, 0)
            if column == "margin_change":
                draw_floor(axes, sweep["floor"].max())
            remark = "\nRecurrent layers stay open" if model in _with_recurrence(table) else ""
            axes.set(title=f"{model}\n{ROUTES[route]}", xlabel=f"Centre of the blocked layers{remark}")
        line[0].set_ylabel(label)
    style.legend(figure, table["format"], floor_entry(style, table["floor"]))
    return figure


DECLARED = [
    KNOCKOUT,
    Figure(
        name="knockout",
        section=CAUSAL,
        place=3,
        applies=KNOCKOUT.applies,
        title="Which route does the answer need?",
        caption="On the study's own claims, one part of the prompt is kept from attending to another in a window of "
        f"layers. {MARGIN} A dip below the dashed line of no effect shows that the correct answer needs that route "
        "at that depth. A flat line shows no need, though another route may stand in. A dip that one format has and "
        f"another lacks is a route that only the first needs. {FLOOR} {BANDS}",
        draw=draw,
    ),
    Table(
        name="knockout",
        section=CAUSAL,
        place=4,
        applies=KNOCKOUT.applies,
        title="Attention knockout",
        caption="On the study's own claims, one part of the prompt is kept from attending to another in a window of "
        "layers. For each such route, the window that lowers the margin most is shown, with its change in accuracy "
        f"(points). A recurrent layer has no attention to block, and stays open. {MARGIN} {FLOOR} {INTERVALS} They "
        "leave out the choice of window.",
        notices=notices,
        rows=KNOCKOUT.rows,
        shown=_shown,
        columns=[
            FORMAT,
            named("Route", "route", ROUTES),
            Column("From", "first_layer", count),
            Column("To", "last_layer", count),
            ranged("Margin change", "margin_change", number),
            ranged("Accuracy change", "accuracy_change", points),
            FLOOR_COLUMN,
        ],
    ),
]
