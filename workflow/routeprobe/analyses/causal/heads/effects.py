"""Each head's effect, and that of the top heads together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from routeprobe.analyses.causal.floor import FLOOR, FLOOR_COLUMN, floor_of, with_floor_text
from routeprobe.analyses.causal.on_sets import (
    GAP,
    NO_RUNS,
    RUN_COLUMNS,
    SETS,
    Gap,
    OnSets,
    SetsRun,
    for_questions_too,
    percent_with_interval,
    rows_of,
)
from routeprobe.causal.trials import Trials
from routeprobe.config.settings import Settings
from routeprobe.core.errors import counted
from routeprobe.data.prompts.building import Prompt
from routeprobe.outputs.columns import FORMAT, INTERVALS, LAYER, Column, count, named, points, ranged
from routeprobe.outputs.kinds import Finding, Table
from routeprobe.outputs.sections import TRACE
from routeprobe.results.base import BaseResults, Row
from routeprobe.store.activations import ClaimsView
from routeprobe.store.runs import Run

if TYPE_CHECKING:
    import pandas as pd

EFFECT = (
    "A head's effect is the share of the gap (%) that closes when its output is taken from the twin's run, at every "
    "token after the evidence."
)
_TYPESET, _NAMED = 5, 3
_POOR_AGREEMENT = 0.5


class Heads(OnSets):
    """Estimates every head's effect from gradients, and patches the strongest exactly."""

    name = "heads"
    version = 1

    def method(self, settings: Settings) -> dict[str, Any]:
        return {"seed": settings.dataset.seed}

    def trials(self, run: Run, prompts: Sequence[list[Prompt]]) -> Trials:
        from routeprobe.causal.head_search import chosen_heads, search_heads

        return Trials(partial(search_heads, prompts[0], run.method["seed"]), {}, chosen_heads)

    def rows(self, results: BaseResults) -> Iterator[Row]:
        for run in self.runs(results):
            gap, chosen, names = gap_of(results, run), run.claims.json_attribute("chosen"), run.names
            changes, whole = changes_by_head(run.claims), np.nan if gap.why_none else gap.size.value
            estimates = {
                name: (-run.claims.signs * run.claims.read(f"margin_{name}")).mean(axis=1) / whole
                for name in ("estimate", "estimate_on_path")
            }
            for place, (layer, head) in enumerate(chosen["heads"]):
                row = {"layer": layer, "head": head, "exact": place in chosen["exact"]} | gap.effect(changes[place])
                yield names | row | {name: values[place] for name, values in estimates.items()}


HEADS = Heads()


def gap_of(results: BaseResults, run: SetsRun) -> Gap:
    """Return the gap in a run of the heads."""
    return Gap(results, run.claims, floor_of(run.claims, "margin_null", "margin"))


def changes_by_head(claims: ClaimsView) -> np.ndarray:
    """Return what each head's patch adds to each claim's margin, (heads, claims): exact if known, else estimated."""
    changes = claims.read("margin_estimate").astype(float)
    changes[claims.json_attribute("chosen")["exact"]] = claims.read("margin_patched") - claims.read("margin")
    return changes


def together_rows(results: BaseResults) -> Iterator[Row]:
    """Yield for each run and number of heads what the top ones close on held-out sets, and as many random ones."""
    for run in HEADS.runs(results):
        gap, chosen = gap_of(results, run), run.claims.json_attribute("chosen")
        margins = (run.claims.read(f"margin_{kind}") for kind in ("top", "random"))
        for size, top, random in zip(chosen["sizes"], *margins, strict=True):
            halves = (" ".join(f"{layer}.{head}" for layer, head in sorted(heads[:size])) for heads in chosen["top"])
            yield {
                **run.names,
                "heads": size,
                "chosen": " / ".join(dict.fromkeys(halves)),
                **gap.share("random", random - gap.own),
                **gap.share("advantage", top - random),
                **gap.effect(top - gap.own),
            }


def shown_heads(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the heads whose exact effect is above zero and above the floor, the strongest first."""
    is_shown = rows["exact"] & (rows["effect_low"] > 0) & rows["above_floor"].eq(True)
    return rows[is_shown].sort_values("effect", ascending=False)


def findings(results: BaseResults) -> Iterator[Finding]:
    """Yield for each run its strongest heads, what they do together, and how far the estimates can be trusted."""
    for run in HEADS.runs(results):
        subject, rows = f"Heads of {run.title}", rows_of(results.table(HEADS.rows), run)
        if reason := gap_of(results, run).why_none:
            yield Finding(subject, f"Not made: {reason}")
            continue
        strongest = [
            f"layer {row['layer']}, head {row['head']} closes {percent_with_interval(row, 'effect')}"
            for row in shown_heads(rows).head(_NAMED).to_dict("records")
        ]
        statement = (
            f"Of the gap, {'; '.join(strongest)}." if strongest else "No one head is shown to close any of the gap."
        )
        details = [*map(_together, rows_of(results.table(together_rows), run).to_dict("records")), _trust(rows)]
        if recurrent := run.claims.recurrent_layers:
            details.append(f"{len(recurrent)} layers are recurrent. They have no heads, and can carry the rest.")
        yield Finding(subject, statement, details)


def _together(row: Row) -> str:
    top, random = (percent_with_interval(row, name) for name in ("effect", "random"))
    is_shown = row["advantage_low"] > 0 and row["above_floor"]
    remark = "" if is_shown else " The top is not shown to do better." if row["above_floor"] else " Beneath the floor."
    return f"On held-out sets, the top {counted(row['heads'], 'head')}: {top}. As many at random: {random}.{remark}"


def _trust(rows: pd.DataFrame) -> str:
    exact = rows[rows["exact"]]
    if len(exact) == len(rows):
        return f"All {len(rows)} heads were patched exactly."
    agreement = exact["effect"].corr(exact["estimate"], method="spearman")
    caution = "" if agreement >= _POOR_AGREEMENT else " That is poor, so take the other heads' effects as rough."
    return (
        f"{len(exact)} of {len(rows)} heads were patched exactly. Among those, the gradient's estimates have a rank "
        f"correlation of {agreement:.2f} with the exact effects.{caution}"
    )


def _strongest(table: pd.DataFrame) -> pd.DataFrame:
    """Each run's strongest heads, or one row without a head where it has no gap."""
    ranks = table.assign(size=table["margin_change"].abs()).groupby(RUN_COLUMNS)["size"].rank("first", ascending=False)
    has_gap, runs = table["effect"].notna(), table.groupby(RUN_COLUMNS, sort=False).ngroup()
    ranked = table.assign(run=runs, rank=ranks, **{name: table[name].where(has_gap) for name in ("layer", "head")})
    ranked["how"] = table["exact"].map({True: "exact", False: "estimate"}).where(has_gap)
    return with_floor_text(ranked[(ranks == 1) | (has_gap & (ranks <= _TYPESET))].sort_values(["run", "rank"]))


DECLARED = for_questions_too(
    HEADS,
    Table(
        name="heads",
        section=TRACE,
        place=4,
        applies=HEADS.applies,
        title="The strongest heads",
        caption=f"{GAP} {EFFECT} Layers count from 1 and heads from 0. The five largest are shown. {FLOOR} "
        f"{INTERVALS} They leave out the choice of heads.",
        rows=HEADS.rows,
        shown=_strongest,
        findings=findings,
        if_empty=NO_RUNS,
        columns=[
            FORMAT,
            SETS,
            LAYER,
            Column("Head", "head", count),
            ranged("Effect", "effect"),
            named("Method", "how", {"exact": "Patched", "estimate": "Gradient"}),
            FLOOR_COLUMN,
        ],
    ),
    Table(
        name="heads_together",
        section=TRACE,
        place=5,
        applies=HEADS.applies,
        title="The top heads together",
        caption=f"{GAP} The top heads are chosen on half of the sets, and their outputs are all taken from the twin's "
        "run on the other half, each half in turn. Top is the share of the gap (%) that this closes, and Random that "
        f"of as many heads, drawn afresh for each claim. {FLOOR} {INTERVALS}",
        rows=together_rows,
        shown=with_floor_text,
        if_empty=NO_RUNS,
        columns=[
            FORMAT,
            SETS,
            Column("Heads", "heads", count),
            ranged("Top", "effect"),
            ranged("Random", "random"),
            ranged("Difference", "advantage", points),
            FLOOR_COLUMN,
        ],
    ),
)
