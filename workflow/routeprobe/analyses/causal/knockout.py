"""Attention knockout: which route does the answer need, and at which depth?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from routeprobe.analyses.intervention import Intervention
from routeprobe.causal.trials import Trials, claim_by_claim
from routeprobe.config.settings import Settings
from routeprobe.data.prompts.building import Prompt
from routeprobe.outputs.columns import BANDS, FORMAT, INTERVALS, Column, count, named, number, points, ranged
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import CAUSAL
from routeprobe.results.results import Results, Row
from routeprobe.stats.auroc import predictions
from routeprobe.store.activations import ClaimsView
from routeprobe.store.runs import Run

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure as Canvas


ROUTES = {
    "last_to_evidence": "Last token to evidence",
    "claim_to_evidence": "Claim to evidence",
    "last_to_claim": "Last token to claim",
}


class Knockout(Intervention):
    name = "knockout"
    version = 1

    def method(self, settings: Settings) -> dict[str, Any]:
        return settings.interventions.model_dump(include={"window", "stride"})

    def trials(self, run: Run, prompts: Sequence[list[Prompt]]) -> Trials:
        from routeprobe.causal.knockout import knock_out, sliding_windows

        windows = sliding_windows(run.entry.layers, run.method["window"], run.method["stride"])
        return claim_by_claim(
            prompts[0],
            lambda reader, encoded, placement: knock_out(reader, encoded, windows, placement),
            # Numbered as the states are: layer 1 is the first decoder layer.
            first_layer=[window.start + 1 for window in windows],
            last_layer=[window.stop for window in windows],
        )

    def summary(self, results: Results, claims: ClaimsView) -> Iterator[Row]:
        bootstrap = results.bootstrap_of(claims)
        windows = list(zip(claims.attributes["first_layer"], claims.attributes["last_layer"], strict=True))
        for route in ROUTES:
            before = claims.read(f"margin_unblocked/{route}")
            accuracy = bootstrap.accuracy(predictions(before))
            for (first, last), after in zip(windows, claims.read(f"margin_blocked/{route}"), strict=True):
                yield {
                    "route": route,
                    "first_layer": first,
                    "last_layer": last,
                    "n": len(before),
                    "baseline_margin": bootstrap.balanced_mean(claims.signs * before).value,
                    "baseline_accuracy": accuracy.value,
                    **bootstrap.balanced_mean(claims.signs * (after - before)).columns("margin_change"),
                    **(bootstrap.accuracy(predictions(after)) - accuracy).columns("accuracy_change"),
                    "mean_absolute_change": np.abs(after - before).mean(dtype=float),
                }


KNOCKOUT = Knockout()


def deepest_dips(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[table.groupby(["model", "format", "route"], sort=False)["margin_change"].idxmin()]


def draw(results: Results) -> Canvas:
    style, table = results.style, results.table(KNOCKOUT.rows)
    table = table.assign(centre=(table["first_layer"] + table["last_layer"]) / 2)
    measures = [("margin_change", "Margin change (nats)", 1), ("accuracy_change", "Accuracy change (points)", 100)]
    figure, grid = style.panels(2 * len(results.models), 3, width=3.1, height=2.2, sharey="row")
    lines = [(model, part, *measure) for model, part in table.groupby("model", sort=False) for measure in measures]
    for line, (model, part, column, label, scale) in zip(grid, lines, strict=True):
        for axes, (route, sweep) in zip(line, part.groupby("route", sort=False), strict=True):
            style.by_layer(axes, sweep, column, scale, x="centre")
            style.reference_line(axes, 0)
            axes.set(title=f"{model}\n{ROUTES[route]}", xlabel="Centre of the blocked layers")
        line[0].set_ylabel(label)
    style.legend(figure, table["format"])
    return figure


DECLARED = [
    KNOCKOUT,
    Figure(
        name="knockout",
        section=CAUSAL,
        place=3,
        applies=KNOCKOUT.applies,
        title="Which route does the answer need?",
        caption="Attention along one route is blocked in a window of layers. A dip below zero shows that the correct "
        "answer needs that route at that depth. A flat line shows no need, though another route may stand in. A dip "
        f"for tables that charts lack is a route that charts don't use. {BANDS}",
        draw=draw,
    ),
    Table(
        name="knockout",
        section=CAUSAL,
        place=4,
        applies=KNOCKOUT.applies,
        title="Attention knockout",
        caption="For each route, the window that lowers the correct label's margin most, in nats, with its change in "
        f"accuracy (points). The CSV has all windows. {INTERVALS} They leave out the choice of window.",
        rows=KNOCKOUT.rows,
        shown=deepest_dips,
        columns=[
            FORMAT,
            named("Route", "route", ROUTES),
            Column("From", "first_layer", count),
            Column("To", "last_layer", count),
            ranged("Margin change", "margin_change", number),
            ranged("Accuracy change", "accuracy_change", points),
        ],
    ),
]
