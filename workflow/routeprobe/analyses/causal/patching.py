"""Activation patching: at which depth can another run's states move the answer?"""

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
from routeprobe.analyses.intervention import Intervention
from routeprobe.causal.routes import strided_layers
from routeprobe.causal.trials import Trials, claim_by_claim
from routeprobe.config.conditions import Condition
from routeprobe.config.settings import Settings
from routeprobe.data.prompts.building import Prompt
from routeprobe.outputs.columns import BANDS, FORMAT, INTERVALS, LAYER, NOT_MADE, five_layers, named, number, ranged
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import CAUSAL
from routeprobe.results.results import Results, Row
from routeprobe.stats.auroc import predictions
from routeprobe.stats.bootstrap import MIN_GROUPS, ratio_columns
from routeprobe.store.activations import ClaimsView
from routeprobe.store.runs import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


_TWIN = "twin"
_MARGIN = "The margin is the log-probability of the source's correct label less the other's, in nats."


class Patching(Intervention):
    """Puts the states of the reference format's run, or of a twin chart's, into a chart's run."""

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

        layers = strided_layers(run.entry.layer_count, run.method["stride"])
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
            floor = floor_of(claims.only(rows), f"margin_null/{stored}", "margin")
            for layer, patched in zip(claims.attributes["layers"], by_layer, strict=True):
                change = bootstrap.balanced_mean(signs * (patched - own))
                follows = disagree & (predictions(patched) == predictions(donor))
                closed = ratio_columns("gap_closed", change, gap)
                if abs(gap.value) <= floor:
                    closed = dict.fromkeys(closed, np.nan)
                followed = ratio_columns("follows", bootstrap.share(follows), bootstrap.share(disagree))
                yield {
                    "source": source,
                    "layer": layer,
                    "n": len(own),
                    **gap.columns("gap"),
                    **change.columns("margin_change"),
                    **closed,
                    "disagreements": disagree.sum(),
                    **followed,
                    "note": "undefined: the gap can't be told from zero" if np.isnan(closed["gap_closed"]) else "",
                    NOT_MADE: _why_not_made(bootstrap.groups, closed | followed),
                    **floor_columns(change.value, floor),
                }


def _why_not_made(groups: int, shares: Row) -> str:
    if groups < MIN_GROUPS:
        return f"The shares need {MIN_GROUPS} groups of claims, and there are {groups}."
    reasons = {
        "gap_closed": "The gap can't be told from zero, so no share of it is given.",
        "follows": "The two runs disagree too seldom for a share of answers that follow.",
    }
    return " ".join(reason for name, reason in reasons.items() if np.isnan(shares[name]))


PATCHING = Patching()


def notices(results: Results) -> Iterator[str]:
    """Yield a sentence for each run in which no twin chart could be patched in, and one if the floor is missing."""
    yield from unmeasured_notice(results.table(PATCHING.rows), PATCHING.name)
    for (model, format), part in results.table(PATCHING.rows).groupby(["model", "format"], sort=False):
        if _TWIN not in set(part["source"]):
            yield (
                f"{model}, {results.labels[format]}: patching from a twin chart was not made. No claim has a twin, "
                "which is one of its group with the same words, the other label and another chart of the same size."
            )


def draw(results: Results) -> Canvas:
    """Draw what a patch at each layer gains, with a row for each model and source."""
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
    style, undefined = results.style, "Not made: too few groups, or\nthe two runs differ too little"
    figure = style.measures_by_layer(
        parts, measures, undefined, floor_entry(style, results.table(PATCHING.rows)["floor"])
    )
    for gained, closed, (_, part) in zip(figure.axes[::3], figure.axes[1::3], parts, strict=True):
        draw_floor(gained, part["floor"].max())
        draw_floor(closed, 100 * (part["floor"] / part["gap"].abs())[part["gap_closed"].notna()].max())
    return figure


DECLARED = [
    PATCHING,
    Figure(
        name="patching",
        section=CAUSAL,
        place=5,
        applies=PATCHING.applies,
        title="Where can the answer be moved?",
        caption="On the study's own claims, states of another run replace those of the chart's run at one layer. "
        "The reference format gives its last token's state, which closes the gap between the two runs' margins from "
        "the depth at which that token holds the answer, and always at the last layer. A twin, which is a chart on "
        f"which the same claim has the other label, gives its image tokens, which works until the image is read. "
        f"{_MARGIN} {FLOOR} {BANDS}",
        draw=draw,
    ),
    Table(
        name="patching",
        section=CAUSAL,
        place=6,
        applies=PATCHING.applies,
        title="Activation patching",
        caption="On the study's own claims, a source's states replace those of the chart's run at one layer: the "
        "last token's from another format, or the image tokens' from a twin chart with the other label. Gap is the "
        "difference between the two runs' margins, Closed the share of it that the patch closes (%), and Follows how "
        f"often the answer follows the source where the runs disagree (%). {_MARGIN} {FLOOR} {INTERVALS}",
        notices=notices,
        rows=PATCHING.rows,
        shown=lambda table: with_floor_text(five_layers(table)),
        columns=[
            FORMAT,
            named("Source", "source", {_TWIN: "Twin chart"}),
            LAYER,
            ranged("Gap", "gap", number),
            ranged("Closed", "gap_closed"),
            ranged("Follows", "follows"),
            FLOOR_COLUMN,
        ],
    ),
]
