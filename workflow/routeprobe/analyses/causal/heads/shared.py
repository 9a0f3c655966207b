"""Do tables and charts use the same heads?"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from routeprobe.analyses.causal.heads.effects import EFFECT, HEADS, changes_by_head, gap_of, shown_heads
from routeprobe.analyses.causal.on_sets import GAP, SETS, SetsRun, for_questions_too, rows_of
from routeprobe.outputs.columns import FORMAT, INTERVALS, NOT_MADE, Column, count, named, number, ranged
from routeprobe.outputs.kinds import Finding, Table
from routeprobe.outputs.sections import TRACE
from routeprobe.results.base import BaseResults, Row
from routeprobe.stats.alignment import alignment
from routeprobe.stats.bootstrap import MIN_GROUPS

_SAME, _DIFFERENT = 0.7, 0.3
"""At a cosine of 0.7, one pattern accounts for half of the other's sum of squares, and at 0.3 for a tenth."""
_TOP = 8
_NO_REFERENCE = "Comparing heads needs the reference format and another, on the same sets."


def rows(results: BaseResults) -> Iterator[Row]:
    """Yield a row for each run beside the reference format's run on the same sets."""
    runs, reference = list(HEADS.runs(results)), results.settings.reference
    references = {_sets(run): run for run in runs if run.names["format"] == reference}
    for run in runs:
        if (other := references.get(_sets(run), run)) is not run:
            yield run.names | {"reference": reference} | _compared(results, run, other)


def _sets(run: SetsRun) -> tuple[str, ...]:
    return run.model, run.names["skill"], run.names["shape"]


def _compared(results: BaseResults, run: SetsRun, other: SetsRun) -> Row:
    pair, shared = (run, other), np.intersect1d(run.claims.groups, other.claims.groups)
    tops = [shown_heads(rows_of(results.table(HEADS.rows), one)).head(_TOP) for one in pair]
    reasons = [f"{one.condition.label}: {why}" for one in pair if (why := gap_of(results, one).why_none)]
    reasons = reasons or [
        f"{one.condition.label}: No head is shown to have an effect."
        for one, top in zip(pair, tops, strict=True)
        if top.empty
    ]
    if not reasons and len(shared) < MIN_GROUPS:
        reasons = [f"The two formats share {len(shared)} sets, and {MIN_GROUPS} are needed."]
    value, low, high = (np.nan,) * 3 if reasons else alignment(*(_by_set(one, shared) for one in pair))
    if not reasons and np.isnan(value):
        reasons = ["The heads' effects differ too much from set to set."]
    heads, others = ({(row["layer"], row["head"]) for row in top.to_dict("records")} for top in tops)
    counts = {"top_heads": len(heads), "top_heads_reference": len(others), "top_heads_shared": len(heads & others)}
    return {
        "verdict": "not made" if reasons else verdict(low, high),
        **{"similarity": value, "similarity_low": low, "similarity_high": high},
        **(dict.fromkeys(counts, np.nan) if reasons else counts),
        NOT_MADE: " ".join(reasons),
    }


def _by_set(run: SetsRun, groups: np.ndarray) -> np.ndarray:
    """Each head's mean change towards the twin's label, (sets, heads)."""
    changes = -run.claims.signs * changes_by_head(run.claims)
    return np.stack([changes[:, run.claims.groups == group].mean(axis=1) for group in groups])


def verdict(low: float, high: float) -> str:
    """Return what an interval of the similarity shows."""
    if low > _SAME:
        return "mostly the same heads"
    if high < _DIFFERENT:
        return "different heads"
    return "at least partly different heads" if high < _SAME else "not settled"


def findings(results: BaseResults) -> Iterator[Finding]:
    """Yield a sentence for each comparison."""
    for row in results.table(rows).to_dict("records"):
        formats = " and ".join(results.labels[row[name]] for name in ("format", "reference"))
        statement = f"Not made. {row[NOT_MADE]}"
        if not row[NOT_MADE]:
            value, low, high = (f"{row[f'similarity{end}']:z.2f}" for end in ("", "_low", "_high"))
            statement = f"{row['verdict'].capitalize()}: their effects have a similarity of {value} [{low}, {high}]."
        yield Finding(f"Do {formats} use the same heads in {row['model']}, on {row['charts']}?", statement)


DECLARED = for_questions_too(
    Table(
        name="heads_shared",
        section=TRACE,
        place=6,
        applies=HEADS.applies,
        title="Do the formats use the same heads?",
        caption=f"{GAP} {EFFECT} The similarity is the cosine between all heads' effects in a format and in the "
        f"reference format, corrected for noise. They are mostly the same heads if it is shown to be above {_SAME}, "
        f"and different ones if below {_DIFFERENT}. The last columns count each format's top heads, which are at most "
        f"{_TOP} with an effect that is shown, and those in both. {INTERVALS}",
        rows=rows,
        findings=findings,
        if_empty=_NO_REFERENCE,
        columns=[
            FORMAT,
            named("Reference", "reference"),
            SETS,
            ranged("Similarity", "similarity", number),
            Column("Verdict", "verdict", None),
            Column("Top", "top_heads", count),
            Column("Reference's top", "top_heads_reference", count),
            Column("Both", "top_heads_shared", count),
        ],
    )
)
