"""What the report says of the remedies: which one to use and how, or what it would take to know."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from routeprobe.analyses.remedies.compared import comparisons
from routeprobe.analyses.remedies.scores import LEAST_GAIN, judged
from routeprobe.core.errors import counted
from routeprobe.outputs.columns import NOT_MADE, p_value, percent, points
from routeprobe.outputs.kinds import Finding
from routeprobe.results.base import BaseResults, Row
from routeprobe.stats.bootstrap import MIN_GROUPS


def findings(results: BaseResults) -> Iterator[Finding]:
    """Yield the recommendation for each model and format."""
    noun = "question" if results.settings.asks_questions else "claim"
    for family in judged(results):
        rows = [row for _, row in family]
        usable = [row for row in rows if row["n"] and not row["is_ceiling"]]
        best = next((row for row in rows if row["is_recommended"]), None)
        statement, details = _use(results, best, usable, noun) if best else _none_helps(rows, usable, noun)
        details += [
            f"{row['label']} would change accuracy by {_change(row)}, but is only a ceiling and can't be deployed."
            for row in rows
            if row["is_ceiling"] and row["helps"]
        ]
        yield Finding(_subject(results, rows[0]), statement, details)


def deployments(results: BaseResults) -> Iterator[Row]:
    """Yield how to deploy each recommended remedy, with its exact prompts or code."""
    for record, row in (one for family in judged(results) for one in family):
        if row["is_recommended"]:
            names = {name: row[name] for name in ("model", "format", "remedy")}
            heading = f"“{record.label}” for {_subject(results, row)}"
            yield names | {"heading": heading, "deploy": record.deploy, "snippets": list(record.snippets)}


def notices(results: BaseResults) -> Iterator[str]:
    """Yield where failed requests left a remedy with only part of the held-out rows."""
    for record, pairs, failures, _ in comparisons(results):
        if pairs and failures:
            reason = Counter(failure.reason for failure in failures.values()).most_common(1)[0][0]
            yield (
                f"{record.model}, {results.labels[record.format]}: {record.label} is scored without {len(failures):,} "
                f"of {len(pairs) + len(failures):,} held-out answers, mostly as {reason}."
            )


def _subject(results: BaseResults, row: Row) -> str:
    return f"{row['model']}, {results.labels[row['format']]}"


def _use(results: BaseResults, best: Row, usable: Sequence[Row], noun: str) -> tuple[str, list[str]]:
    statement = (
        f"Use “{best['label']}”. On {_sample(best, noun)} it raises accuracy from {percent(best['accuracy_before'])}% "
        f"to {percent(best['accuracy_after'])}%, a change of {_change(best)}."
    )
    details = [
        f"It fixes {counted(int(best['fixed']), 'answer')} and breaks {int(best['broken']):,}, {_cost(best)}. "
        f"In substance the change is {points(best['change_in_substance'])} points."
    ]
    if best["failed"]:
        details.append(f"That leaves out {counted(best['failed'], f'held-out {noun}')} for which its request failed.")
    if best["chosen"]:
        details.append(f"Chosen{' on ' * bool(best['chosen_on'])}{best['chosen_on']}: {best['chosen'].rstrip('.')}.")
    if isinstance(other := best["other_format"], str):
        harm = f"{points(best['other_change'])} points{_interval(best, 'other_change')}"
        advice = " That is a harm, so use it for this format alone." if best["other_change_high"] < 0 else ""
        details.append(f"Of the other formats, {results.labels[other]} fares worst with it: {harm}.{advice}")
    if rivals := [row for row in usable if row["helps"] and row is not best]:
        rivals.sort(key=lambda row: -row["change"])
        listed = "; ".join(f"“{row['label']}”, {points(row['change'])} points {_cost(row)}" for row in rivals)
        details.append(f"Also shown to help: {listed}. The largest of several gains tends to be a little too large.")
    return statement, [*details, "The report and the column deploy of tables/remedies.csv say how to deploy it."]


def _none_helps(rows: Sequence[Row], usable: Sequence[Row], noun: str) -> tuple[str, list[str]]:
    if not usable:
        return "No remedy could be tried.", [f"Not made: {row[NOT_MADE]}" for row in rows if not row["n"]]
    if not (tested := [row for row in usable if np.isfinite(row["p"])]):
        return (
            f"No remedy is shown to help, as {_sample(max(usable, key=lambda row: row['groups']), noun)} are too few "
            f"to judge one. A test needs {MIN_GROUPS} held-out groups, and so {2 * MIN_GROUPS} groups in the dataset.",
            [],
        )
    best = max(tested, key=lambda row: row["change"])
    statement = f"No remedy is shown to help on {_sample(best, noun)}. " + (
        f"The best is “{best['label']}”: {_change(best)}."
        if any(row["fixed"] or row["broken"] for row in tested)
        else "None fixed or broke an answer."
    )
    if not (unsettled := [row for row in tested if np.isfinite(row["groups_needed"])]):
        most = percent(LEAST_GAIN)
        return statement, [f"No more held-out data are needed, as every interval rules out a gain of {most} points."]
    nearest = min(unsettled, key=lambda row: row["groups_needed"])
    groups, size = _rounded_up(nearest["groups_needed"]), nearest["n"] / nearest["groups"]
    return statement, [
        f"If “{nearest['label']}” truly gains {percent(max(nearest['change'], LEAST_GAIN))} points, about {groups:,} "
        f"held-out groups would show it about four times in five. Half are held out, so that is a dataset of about "
        f"{_rounded_up(2 * groups * size):,} {noun}s in {2 * groups:,} groups."
    ]


def _sample(row: Row, noun: str) -> str:
    return f"{counted(row['n'], f'held-out {noun}')} in {counted(row['groups'], 'group')}"


def _interval(row: Row, column: str) -> str:
    low, high = row[f"{column}_low"], row[f"{column}_high"]
    return f" (95% interval {points(low)} to {points(high)})" if np.isfinite(low) else ""


def _change(row: Row) -> str:
    p = p_value(row["p_holm"])
    return f"{points(row['change'])} points{_interval(row, 'change')}, with a Holm p of {p.replace('<', 'under ')}"


def _cost(row: Row) -> str:
    ratio = row["token_ratio"]
    return f"for {ratio:.2f} times the tokens" if np.isfinite(ratio) else "at a cost in tokens that was not reported"


def _rounded_up(count: float) -> int:
    """To two digits, as it is an estimate."""
    step = int(10 ** max(0, len(str(int(count))) - 2))
    return step * math.ceil(count / step)
