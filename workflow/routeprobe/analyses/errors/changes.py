"""Which causes a second model fixed, and which it added."""

from collections.abc import Iterator

import numpy as np

from routeprobe.analyses.errors.links import address
from routeprobe.analyses.errors.shares import possible_causes
from routeprobe.analyses.errors.wording import joined
from routeprobe.analyses.questions.measures import with_interval
from routeprobe.core.errors import counted
from routeprobe.outputs.kinds import Finding
from routeprobe.results.base import BaseResults, Row
from routeprobe.results.errors import explanations
from routeprobe.results.tuned import base_of, tuned_on
from routeprobe.stats.bootstrap import Bootstrap
from routeprobe.stats.significance import not_made
from routeprobe.trials.records import Cause, Explanations

_RIGHT = ""
_OTHER_TRIALS = "A difference needs the same trials of both, and one lacks them for some or all of its wrong answers."


def rows(results: BaseResults) -> Iterator[Row]:
    """Yield a row per model, format and cause, against the first model or log that has the format.

    A model that routeprobe tuned is set against its base, and never on rows that it was tuned on.
    """
    for found in explanations(results):
        alike, base = (
            [one for one in explanations(results) if one.condition == found.condition],
            base_of(results, found.model),
        )
        baseline = next((one for one in alike if one.model == base), alike[0])
        shared = baseline.answered.keys() - tuned_on(results, found.model) - tuned_on(results, baseline.model)
        if baseline is not found and (ids := [id for id in found.answered if id in shared]):
            yield from _changes(results, baseline, found, ids)


def _causes(found: Explanations, ids: list[str]) -> np.ndarray:
    causes = {answer.id: answer.cause.value for answer in found.wrong}
    return np.array([causes.get(id, _RIGHT) for id in ids])


def _changes(results: BaseResults, baseline: Explanations, found: Explanations, ids: list[str]) -> Iterator[Row]:
    controls, groups = results.settings.controls, np.array([found.answered[id] for id in ids])
    bootstrap = Bootstrap(np.ones(len(ids), int), groups, controls.bootstrap, controls.seed)
    before, after = _causes(baseline, ids), _causes(found, ids)
    possible = [possible_causes(one) for one in (baseline, found)]
    for cause in (cause for cause in Cause if any(cause in own for own in possible)):
        had, has = before == cause.value, after == cause.value
        change = bootstrap.share(has) - bootstrap.share(had)
        difference, reason = with_interval("difference", change, has.astype(int) - had), change.not_made
        if baseline.wrong and found.wrong and not _is_comparable(cause, baseline, found):
            difference, reason = dict.fromkeys(difference, np.nan), _OTHER_TRIALS
        yield {
            **found.names,
            "baseline_model": baseline.model,
            "cause": cause.value,
            "n": len(ids),
            "baseline_count": had.sum(),
            "fixed": np.sum(had & (after == _RIGHT)),
            "added": np.sum(has & (before == _RIGHT)),
            "to_other_cause": np.sum(had & ~has & (after != _RIGHT)),
            "from_other_cause": np.sum(has & ~had & (before != _RIGHT)),
            "count": has.sum(),
            **difference,
            **not_made(reason),
        }


def _is_comparable(cause: Cause, first: Explanations, second: Explanations) -> bool:
    """What one side's trials explain, the other's lack of them leaves unexplained."""
    is_partial = any(one and one.wrong_reproduced < one.wrong_compared for one in (first.stand_in, second.stand_in))
    return cause is Cause.FORM or (possible_causes(first) == possible_causes(second) and not is_partial)


def links(row: Row) -> dict[str, str]:
    """Return the addresses of the answers that were fixed, as the baseline gave them, and of those that were added."""
    sides = {"fixed": (row["baseline_model"], row["model"]), "added": (row["model"], row["baseline_model"])}
    return {
        column: address(wrong, row["format"], cause=row["cause"], other=f"right:{right}:{row['format']}")
        for column, (wrong, right) in sides.items()
        if row[column]
    }


def findings(results: BaseResults) -> Iterator[Finding]:
    """Yield for each model and format what it fixed and added."""
    if (table := results.table(rows)).empty:
        return
    for (model, baseline, format), part in table.groupby(["model", "baseline_model", "format"], sort=False):
        found = part.to_dict("records")
        fixed, added = counted(part["fixed"].sum(), "wrong answer"), f"{part['added'].sum():,}"
        yield Finding(
            f"{model} against {baseline}, {results.labels[str(format)]}",
            f"It fixed {fixed}{_split(found, 'fixed')} and added {added}{_split(found, 'added')}.",
        )


def _split(found: list[Row], column: str) -> str:
    parts = [f"{row[column]:,} “{row['cause']}”" for row in sorted(found, key=lambda row: -row[column]) if row[column]]
    return f" ({joined(parts)})" if parts else ""
