"""The rows of the remedies' tables."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby

import numpy as np

from routeprobe.analyses.remedies.compared import Compared, Pair, comparisons
from routeprobe.outputs.columns import NOT_MADE
from routeprobe.remedies.prompted import REMEDIES, LargerImage
from routeprobe.remedies.record import Remedied
from routeprobe.results.base import BaseResults, Row
from routeprobe.stats.bootstrap import MIN_GROUPS
from routeprobe.stats.paired_change import PairedChange
from routeprobe.stats.sign_flips import ALPHA
from routeprobe.stats.significance import holm
from routeprobe.trials.records import Cause

LEAST_GAIN = 0.02
"""The smallest gain for which the data that would show it are worked out."""
TOO_FEW = f"An interval or test needs {MIN_GROUPS} held-out groups or more."
_RANGE = ("", "_low", "_high")
_BY_CAUSE = {(what, cause): f"{what}_{cause.replace(' ', '_')}" for cause in Cause for what in ("fixed", "broken")}
_SCORES = [
    *("accuracy_before", "accuracy_after", *(f"change{end}" for end in _RANGE), "p", "p_holm"),
    *("accuracy_in_substance_before", "accuracy_in_substance_after", *(f"change_in_substance{end}" for end in _RANGE)),
    *("fixed", "broken", *_BY_CAUSE.values()),
    *("other_format", *(f"other_change{end}" for end in _RANGE), "other_changes"),
    *("prompt_tokens", "response_tokens", "tokens_before", "tokens_after", "token_ratio", "groups_needed"),
]


@lru_cache(maxsize=4)
def judged(results: BaseResults) -> list[list[tuple[Remedied, Row]]]:
    """Return for each model and format its remedies, each with its row of `tables/remedies`."""
    alike = groupby(comparisons(results), lambda one: (one.record.model, one.record.format))
    return [_judged(list(compared)) for _, compared in alike]


def remedy_rows(results: BaseResults) -> Iterator[Row]:
    """Yield a row for each model, format and remedy."""
    return (row for family in judged(results) for _, row in family)


def cause_rows(results: BaseResults) -> Iterator[Row]:
    """Yield for each remedy and cause how many answers were wrong, and how many it fixed and broke."""
    for one in comparisons(results):
        wrong, moved = Counter(pair.cause for pair in one.pairs if not pair.before.is_right), _moved(one.pairs)
        for cause in (cause for cause in Cause if wrong[cause] or moved["broken", cause]):
            counts = {"wrong": wrong[cause], "fixed": moved["fixed", cause], "broken": moved["broken", cause]}
            yield _names(one.record) | {"cause": cause.value} | counts


def answer_rows(results: BaseResults) -> Iterator[Row]:
    """Yield each held-out answer without and with each remedy, and then the rows whose requests failed."""
    for record, pairs, failures, _ in comparisons(results):
        names = {"model": record.model, "format": record.format, "remedy": record.remedy}
        for pair in pairs:
            yield names | {
                "id": pair.id,
                "group": pair.group,
                "response_before": pair.before.response,
                "response": pair.after.response,
                "is_right_before": pair.before.is_right,
                "is_right": pair.after.is_right,
                "is_right_in_substance_before": pair.before.is_right_in_substance,
                "is_right_in_substance": pair.after.is_right_in_substance,
                "cause": pair.cause and pair.cause.value,
                "working": record.workings.get(pair.id, ""),
                "fell_back": pair.id in record.fell_back,
                NOT_MADE: "",
            }
        yield from (names | {"id": id, NOT_MADE: failure.reason} for id, failure in failures.items())


def prompt_rows(results: BaseResults) -> Iterator[Row]:
    """Yield the prompts of each remedy that rewords them, which are the same for every model."""
    worded = {name for name, remedy in REMEDIES.items() if not isinstance(remedy, LargerImage)}
    records = (one.record for one in comparisons(results) if one.record.remedy in worded)
    prompts = dict.fromkeys((one.format, one.remedy, prompt) for one in records for prompt in one.snippets)
    return ({"format": format, "remedy": remedy, "prompt": prompt} for format, remedy, prompt in prompts)


def _judged(family: Sequence[Compared]) -> list[tuple[Remedied, Row]]:
    """Holm's correction is over all of one model's remedies in one format, as one of them is to be recommended."""
    rows = list(map(_row, family))
    tests = max(1, sum(np.isfinite(row["p"]) for row in rows))
    for one, row, adjusted in zip(family, rows, holm([row["p"] for row in rows]), strict=True):
        row |= {"p_holm": adjusted, "helps": bool(adjusted <= ALPHA)}
        if not row["helps"] and row["change_high"] >= LEAST_GAIN:
            needed = _change(one.pairs).groups_needed(max(row["change"], LEAST_GAIN), ALPHA / tests)
            row["groups_needed"] = max(needed, row["groups"] + 1)
    usable = [row for one, row in zip(family, rows, strict=True) if row["helps"] and not one.record.is_ceiling]
    if best := max(usable, key=_merit, default=None):
        best["is_recommended"] = True
    return [(one.record, row) for one, row in zip(family, rows, strict=True)]


def _merit(row: Row) -> tuple[float, float]:
    """Its gain and then its cheapness. It gains nothing where its request failed, however well it does elsewhere."""
    return (row["fixed"] - row["broken"]) / (row["n"] + row["failed"]), -np.nan_to_num(row["token_ratio"], nan=np.inf)


def _row(one: Compared) -> Row:
    record, pairs = one.record, one.pairs
    row = _names(record) | {"n": len(pairs), "groups": len({pair.group for pair in pairs}), "failed": len(one.failures)}
    row |= {"fell_back": sum(pair.id in record.fell_back for pair in pairs), "helps": False, "is_recommended": False}
    row |= dict.fromkeys(_SCORES, np.nan)
    if pairs:
        moved = _moved(pairs)
        row |= _accuracies(pairs, in_substance=False) | _accuracies(pairs, in_substance=True) | _tokens(pairs)
        row |= {what: sum(moved[what, cause] for cause in Cause) for what in ("fixed", "broken")}
        row |= {column: moved[key] for key, column in _BY_CAUSE.items()} | _harm(one) | {"p": _change(pairs).p}
    return row | {
        "chosen": record.chosen,
        "chosen_on": record.chosen_on,
        "is_ceiling": record.is_ceiling,
        "deploy": "\n\n".join(filter(None, [record.deploy, *record.snippets])) if pairs else "",
        NOT_MADE: _why_not_made(one, row["groups"]),
    }


def _names(record: Remedied) -> Row:
    return {"model": record.model, "format": record.format, "remedy": record.remedy, "label": record.label}


def _why_not_made(one: Compared, groups: int) -> str:
    if one.pairs:
        return TOO_FEW if groups < MIN_GROUPS else ""
    reasons = Counter(failure.reason for failure in one.failures.values())
    reason = one.record.not_made or max(reasons, key=reasons.__getitem__, default="no row of its format is held out")
    return f"{one.record.label}, as {reason.rstrip('.')}."


def _rights(pairs: Sequence[Pair], in_substance: bool) -> np.ndarray:
    """Whether each answer is right, before and after: (2, pairs)."""
    answers = [[pair.before for pair in pairs], [pair.after for pair in pairs]]
    return np.array([[one.is_right_in_substance if in_substance else one.is_right for one in side] for side in answers])


def _change(pairs: Sequence[Pair], in_substance: bool = False) -> PairedChange:
    before, after = _rights(pairs, in_substance)
    return PairedChange(before, after, np.array([pair.group for pair in pairs]))


def _ranged(name: str, change: PairedChange) -> Row:
    return dict(zip((name + end for end in _RANGE), (change.value, *change.interval), strict=True))


def _accuracies(pairs: Sequence[Pair], in_substance: bool) -> Row:
    (before, after), how = _rights(pairs, in_substance).mean(axis=1), "_in_substance" * in_substance
    change = _ranged(f"change{how}", _change(pairs, in_substance))
    return {f"accuracy{how}_before": before, f"accuracy{how}_after": after} | change


def _moved(pairs: Sequence[Pair]) -> Counter[tuple[str, Cause | None]]:
    changed = (pair for pair in pairs if pair.before.is_right != pair.after.is_right)
    return Counter(("fixed" if pair.after.is_right else "broken", pair.cause) for pair in changed)


def _harm(one: Compared) -> Row:
    """The other format that fares worst, and as JSON the change in each."""
    if not (changes := {format: _change(pairs) for format, pairs in one.others.items()}):
        return {}
    worst = min(changes, key=lambda format: changes[format].value)
    listed = json.dumps({format: round(change.value, 6) for format, change in changes.items()})
    return {"other_format": worst, "other_changes": listed} | _ranged("other_change", changes[worst])


def _tokens(pairs: Sequence[Pair]) -> Row:
    """Means for one answer, over those whose counts are all known."""
    counts = np.array([[(one.prompt_tokens, one.response_tokens) for one in pair.replies] for pair in pairs], float)
    if not (counts := counts[np.isfinite(counts).all(axis=(1, 2))]).size:
        return {}
    before, after = counts.mean(axis=0)
    totals = {"tokens_before": before.sum(), "tokens_after": after.sum(), "token_ratio": after.sum() / before.sum()}
    return {"prompt_tokens": after[0], "response_tokens": after[1]} | totals
