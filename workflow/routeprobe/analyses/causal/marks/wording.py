"""What the attention to the marks and their blocking show, in words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from routeprobe.analyses.causal.marks import attention, blocking
from routeprobe.analyses.causal.marks.runs import MARKS, PAGE
from routeprobe.analyses.causal.on_sets import SetsRun, rows_of
from routeprobe.outputs.columns import NOT_MADE
from routeprobe.outputs.kinds import Finding
from routeprobe.results.base import BaseResults, Row

_CONTROLS = {"random": "as many random tokens", "other": "as many tokens of the other marks"}
_SEE = "Browse each head over the charts"
_LOOKERS = {"claim": "The claim", "last": "The last token"}


def findings(results: BaseResults) -> Iterator[Finding]:
    """Yield for each run whether its answer needs the right marks, and where it looks."""
    for number, run in enumerate(MARKS.runs(results)):
        blocked = {row["blocked"]: row for row in rows_of(results.table(blocking.rows), run).to_dict("records")}
        looks = rows_of(results.table(attention.rows), run).to_dict("records")
        details = [
            *(_change(row) for row in blocked.values() if not np.isnan(row["margin_change"])),
            *map(_look, looks),
        ]
        statement, links = f"{verdict(blocked)} {_SEE}.", [(_SEE, f"{PAGE}#run={number}")]
        yield Finding(_subject(run), statement, [*details, *_limits(blocked["needed"])], links)
    for run, row in MARKS.not_made(results):
        yield Finding(_subject(run), f"Not made: {row[NOT_MADE]}")


def _subject(run: SetsRun) -> str:
    return f"The needed marks in {run.title}"


def verdict(blocked: dict[str, Row]) -> str:
    """Return what one run's rows of blocking show, given by the kind of token."""
    needed = blocked["needed"]
    if needed[NOT_MADE]:
        return f"Whether the answer needs them can't be told. {needed[NOT_MADE]}"
    if not (needed["margin_change_high"] < 0 and needed["above_floor"]):
        return "Blocking them is not shown to lower the correct label's margin by more than the floor."
    made = {words: blocked[kind] for kind, words in _CONTROLS.items() if not np.isnan(blocked[kind]["difference"])}
    beaten = [words for words, row in made.items() if row["difference_high"] < 0 and row["difference_above_floor"]]
    lowers = f"Blocking them takes {needed['lost']:.0%} of the correct label's margin."
    more = f" That is more than for {' or '.join(beaten)}." if beaten else ""
    others = " or ".join(words for words in made if words not in beaten)
    return lowers + more + (f" It is not shown to be more than for {others}." if others else "")


def _ranged(row: Row, name: str, form: str) -> str:
    value, low, high = (format(row[name + end], form) for end in ("", "_low", "_high"))
    return value if np.isnan(row[f"{name}_low"]) else f"{value} [{low}, {high}]"


def _change(row: Row) -> str:
    what = _CONTROLS.get(row["blocked"], f"them, {row['tokens']:.0f} of {row['image_tokens']:.0f} image tokens,")
    remark = "" if row["above_floor"] else ", which is beneath the floor"
    return f"Blocking {what} changes the margin by {_ranged(row, 'margin_change', '+z.3f')} nats{remark}."


def _look(row: Row) -> str:
    who = f"{_LOOKERS[row['place']]}, in {'all heads' if row['heads'] == 'all' else 'its top head'}"
    if np.isnan(row["ratio"]):
        return f"{who}: not made. {row[NOT_MADE]}"
    if row["heads"] == "top":
        who += f" ({row['chosen']})"
    shares = f"{row['attention']:.1%} of its attention to the image is on {row['area']:.1%} of the area"
    beside = ""
    if not np.isnan(row["other_ratio"]):
        how = "above" if row["advantage_low"] > 0 else "below" if row["advantage_high"] < 0 else "not told apart from"
        relation = "beside" if np.isnan(row["advantage_low"]) else f"which is {how}"
        beside = f", {relation} the other marks' {row['other_ratio']:.2f}"
    return f"{who}: {shares}, a ratio of {_ranged(row, 'ratio', '.2f')}{beside}."


def _limits(needed: Row) -> Iterator[str]:
    if needed["hidden"] < 0.99:
        yield (
            f"The blocked tokens hold only {needed['hidden']:.0%} of the needed marks, as the model crops the chart or "
            "the marks touch more than half of its tokens."
        )
    if recurrent := needed["recurrent_layers"]:
        yield f"{recurrent} layers are recurrent. They have no attention to show or block, and still carry the marks."
