"""Activation patching: at which depth can another run's states move the answer?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from routeprobe.analyses.intervention import Intervention
from routeprobe.causal.trials import Trials, claim_by_claim
from routeprobe.config.conditions import Condition
from routeprobe.config.settings import Settings
from routeprobe.data.prompts.building import Prompt
from routeprobe.outputs.columns import BANDS, FORMAT, INTERVALS, LAYER, five_layers, named, number, ranged
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import CAUSAL
from routeprobe.results.results import Results, Row
from routeprobe.stats.auroc import predictions
from routeprobe.stats.bootstrap import ratio_columns
from routeprobe.store.activations import ClaimsView
from routeprobe.store.runs import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


_TWIN = "twin"


class Patching(Intervention):
    name = "patching"
    version = 1

    def conditions(self, settings: Settings) -> list[Condition]:
        return [
            condition for condition in settings.intervened if condition.image and condition.name != settings.reference
        ]

    def also_shown(self, settings: Settings, condition: Condition) -> list[Condition]:
        return [settings.reference_condition]

    def method(self, settings: Settings) -> dict[str, Any]:
        return settings.interventions.model_dump(include={"stride"})

    def trials(self, run: Run, prompts: Sequence[list[Prompt]]) -> Trials:
        from routeprobe.causal.patching import patcher

        layers = sorted({*range(0, run.entry.layers, run.method["stride"]), run.entry.layers})
        return claim_by_claim(prompts[0], patcher(prompts[0], prompts[1], layers), layers=layers)

    def summary(self, results: Results, claims: ClaimsView) -> Iterator[Row]:
        # The reference format should move the answer towards the claim's own label, and a twin towards the other.
        # In the file, the reference format is always called `table`.
        everything, twins = np.ones(len(claims.labels), bool), claims.read("has_twin")
        for source, stored, rows, direction in (
            (results.settings.reference, "table", everything, 1),
            (_TWIN, _TWIN, twins, -1),
        ):
            if not rows.any():
                continue
            bootstrap, signs = results.bootstrap_of(claims, rows), direction * claims.signs[rows]
            own, donor = claims.read("margin")[rows], claims.read(f"margin_donor/{stored}")[rows]
            gap, disagree = bootstrap.balanced_mean(signs * (donor - own)), predictions(donor) != predictions(own)
            by_layer = claims.read(f"margin_patched/{stored}")[:, rows]
            for layer, patched in zip(claims.attributes["layers"], by_layer, strict=True):
                change = bootstrap.balanced_mean(signs * (patched - own))
                follows = disagree & (predictions(patched) == predictions(donor))
                closed = ratio_columns("gap_closed", change, gap)
                yield {
                    "source": source,
                    "layer": layer,
                    "n": len(own),
                    **gap.columns("gap"),
                    **change.columns("margin_change"),
                    **closed,
                    "disagreements": disagree.sum(),
                    **ratio_columns("follows", bootstrap.share(follows), bootstrap.share(disagree)),
                    "note": "undefined: the gap can't be told from zero" if np.isnan(closed["gap_closed"]) else "",
                }


PATCHING = Patching()


def draw(results: Results) -> Canvas:
    measures = [
        ("margin_change", 1.0, "Margin gained (nats)", 0.0),
        ("gap_closed", 100.0, "Gap closed (%)", 0.0),
        ("follows", 100.0, "Answers that follow (%)", 0.0),
    ]
    parts = [
        (
            f"{model}\n"
            + ("the twin's image tokens" if source == _TWIN else f"last token of {results.labels[source]}"),
            part,
        )
        for (model, source), part in results.table(PATCHING.rows).groupby(["model", "source"], sort=False)
    ]
    return results.style.measures_by_layer(parts, measures, "Undefined: the two runs\ndiffer too little")


DECLARED = [
    PATCHING,
    Figure(
        name="patching",
        section=CAUSAL,
        place=5,
        applies=PATCHING.applies,
        title="Where can the answer be moved?",
        caption="The reference format's last-token state, or the twin chart's image-token states, replace the chart "
        "run's at one layer. The first closes the gap from the depth at which the last token holds the answer, and "
        "always at the last layer. The twin's works until the image has been read. A share of a gap that can't be told "
        f"from zero is undefined. {BANDS}",
        draw=draw,
    ),
    Table(
        name="patching",
        section=CAUSAL,
        place=6,
        applies=PATCHING.applies,
        title="Activation patching",
        caption="The margin's gap between the two runs in nats, the share of it that the patch closes (%), and how "
        "often the answer follows the source where the runs disagree (%), at evenly spaced layers. The CSV has all. "
        f"{INTERVALS}",
        rows=PATCHING.rows,
        shown=five_layers,
        columns=[
            FORMAT,
            named("Source", "source", {_TWIN: "Twin chart"}),
            LAYER,
            ranged("Gap", "gap", number),
            ranged("Closed", "gap_closed"),
            ranged("Follows", "follows"),
        ],
    ),
]
