"""What blocking the needed marks' tokens does to the margin, beside blocking as many others."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from routeprobe.analyses.causal.floor import FLOOR, FLOOR_COLUMN, floor_columns, with_floor_text
from routeprobe.analyses.causal.heads.effects import gap_of
from routeprobe.analyses.causal.marks.runs import MARKS, NEEDED, NO_CHARTS
from routeprobe.analyses.causal.on_sets import SETS, SetsRun, for_questions_too
from routeprobe.outputs.columns import FORMAT, INTERVALS, NOT_MADE, Column, named, number, ranged
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import TRACE
from routeprobe.results.base import BaseResults, Row
from routeprobe.stats.bootstrap import UNDEFINED

KINDS = {"needed": "Needed marks", "random": "Random tokens", "other": "Other marks"}
BLOCKING = (
    "All tokens after the image are kept from the needed marks' image tokens, in every layer that attends, or from as "
    "many others: drawn at random, or showing the chart's other marks. The change is in the correct label's margin."
)
_NO_OTHERS = "The claims need all of the chart's marks."
_NOTHING_BLOCKED = "The model sees no part of the needed marks, or its image has too few tokens to block some."
_EMPTY = {
    **dict.fromkeys(("tokens", "image_tokens", "hidden"), np.nan),
    **{
        key: value
        for name in ("margin", "margin_change", "lost", "difference")
        for key, value in UNDEFINED.columns(name).items()
    },
    **floor_columns(np.nan, np.nan),
    "difference_above_floor": None,
}


def rows(results: BaseResults) -> Iterator[Row]:
    """Yield for each run a row for the needed marks, and one for each kind of token that stands in for them."""
    for run in MARKS.runs(results):
        for kind in KINDS:
            yield _blocked(results, run, kind) | {"recurrent_layers": len(run.claims.recurrent_layers)}
    for run, row in MARKS.not_made(results):
        yield row | {"blocked": "needed", "recurrent_layers": len(run.claims.recurrent_layers)} | _EMPTY


def _blocked(results: BaseResults, run: SetsRun, kind: str) -> Row:
    name, row = f"margin_blocked/{kind}", {"blocked": kind} | _EMPTY
    if not run.claims.has(name):
        return run.names | row | {NOT_MADE: _NO_OTHERS}
    if not run.claims.read("tokens/blocked").any():
        return run.names | row | {NOT_MADE: _NOTHING_BLOCKED}
    run = run._replace(claims=(claims := run.claims.only(np.isfinite(run.claims.read(name)))))
    gap, blocked = gap_of(results, run), claims.read(name).astype(float)
    # `Gap` signs a change towards the twin's label. The correct label's mean margin is half of the gap.
    change = gap.mean(gap.own - blocked)
    row |= {"tokens": claims.read("tokens/blocked").mean(), "image_tokens": claims.read("tokens/image").mean()}
    row |= {"hidden": claims.read(f"hidden_share/{kind}").mean(), **gap.mean(-gap.own).columns("margin")}
    row |= change.columns("margin_change") | gap.share("lost", 2 * (blocked - gap.own))
    row |= floor_columns(change.value, gap.floor)
    if kind != "needed":
        difference = gap.mean(blocked - claims.read("margin_blocked/needed"))
        row |= difference.columns("difference") | {"difference_above_floor": bool(abs(difference.value) > gap.floor)}
    return run.names | row | {NOT_MADE: gap.why_none}


DECLARED = for_questions_too(
    Table(
        name="marks_blocking",
        section=TRACE,
        place=9,
        applies=MARKS.applies,
        title="Blocking the needed marks",
        caption=f"{NEEDED} {BLOCKING} It is in nats, and Lost is the share of that margin (%) which goes. Difference "
        f"is the needed marks' change less the row's. Blocked marks can still reach the text through other image "
        f"tokens, or through recurrent layers. {FLOOR} {INTERVALS}",
        rows=rows,
        shown=with_floor_text,
        if_empty=NO_CHARTS,
        columns=[
            FORMAT,
            SETS,
            named("Blocked", "blocked", KINDS),
            ranged("Change", "margin_change", number),
            ranged("Lost", "lost"),
            Column("Difference", "difference", number, True, applies=lambda row: row["blocked"] != "needed"),
            FLOOR_COLUMN,
        ],
    )
)
