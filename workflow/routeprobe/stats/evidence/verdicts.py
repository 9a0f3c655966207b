"""The rule that turns a study's evidence tests into verdicts. docs/controls.md states it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from routeprobe.stats.bootstrap import MIN_GROUPS, Estimate
from routeprobe.stats.sign_flips import ALPHA
from routeprobe.stats.significance import holm, not_made

NO_SIGNAL, ROUTED, NOT_ROUTED, INCONCLUSIVE = (
    "no evidence signal",
    "encoded and routed",
    "encoded but not routed",
    "inconclusive",
)
COLUMNS = [
    "verdict",
    "reason",
    *(f"{name}{end}" for name in ("mean_gain", "last_gain", "gap") for end in ("", "_low", "_high", "_p", "_p_holm")),
    "detectable_gain",
    "detectable_gap",
    "not_made",
]
_TESTS = {"mean_gain": "mean_p", "last_gain": "last_p", "gap": "equivalence_p"}


class Evidence(NamedTuple):
    """What one model and format's verdict rests on.

    A gain is the controlled AUROC with true evidence, less that with mismatched evidence.
    """

    mean_gain: Estimate
    last_gain: Estimate
    test: dict[str, np.ndarray]
    """From `evidence_test`."""


def decide(cells: Sequence[Evidence | str]) -> list[dict[str, Any]]:
    """Return a row of `COLUMNS` for each cell. A cell that can't be tested is given as the reason why."""
    tested = {n: cell.test for n, cell in enumerate(cells) if not isinstance(cell, str) and not _why_untested(cell)}
    raw = np.full((len(cells), len(_TESTS)), np.nan)
    for place, test in tested.items():
        raw[place] = [test[name] for name in _TESTS.values()]
    adjusted = np.column_stack([holm(raw[:, :2]), holm(raw[:, 2])])
    return [_row(cell, own, corrected, len(tested)) for cell, own, corrected in zip(cells, raw, adjusted, strict=True)]


def too_few_groups(groups: int) -> str:
    """Return why so many groups give no verdict, or nothing where they are enough."""
    return f"Too few groups for a test: {groups}, where {MIN_GROUPS} are needed." if groups < MIN_GROUPS else ""


def _why_untested(cell: Evidence) -> str:
    if "mean_p" in cell.test:
        return "A test gave no p-value." if np.isnan([cell.test[name] for name in _TESTS.values()]).any() else ""
    return too_few_groups(cell.mean_gain.groups) or (
        f"Too few groups hold both labels: {cell.test['groups']}, where {MIN_GROUPS} are needed to compare true "
        "and false claims on the same evidence."
    )


def _row(cell: Evidence | str, raw: np.ndarray, adjusted: np.ndarray, count: int) -> dict[str, Any]:
    row: dict[str, Any] = dict.fromkeys(COLUMNS, np.nan) | {"verdict": INCONCLUSIVE}
    if isinstance(cell, str):
        return row | {"reason": cell} | not_made(cell)
    gains, gap = (cell.mean_gain, cell.last_gain), cell.mean_gain - cell.last_gain
    for name, estimate, p, p_holm in zip(_TESTS, (*gains, gap), raw, adjusted, strict=True):
        row |= estimate.columns(name) | {f"{name}_p": float(p), f"{name}_p_holm": float(p_holm)}
    if why := _why_untested(cell):
        return row | {"reason": " ".join([why, *_left_out(cell.test)])} | not_made(why)
    verdict, why = _judge(cell, *(adjusted < ALPHA))
    if verdict == NO_SIGNAL and 2 * count * cell.test["smallest_p"] >= ALPHA:
        why = f"Too few groups for any signal to pass the correction for {2 * count} tests."
        row |= {"mean_gain_p_holm": np.nan, "last_gain_p_holm": np.nan}
        return row | {"reason": " ".join([why, *_left_out(cell.test)])} | not_made(why)
    row["detectable_gain"] = np.max([gain.detectable(ALPHA / (2 * count)) for gain in gains])
    row["detectable_gap"] = gap.detectable(ALPHA / count)
    if verdict == NO_SIGNAL:
        why += f" A gain under about {100 * row['detectable_gain']:.0f} points could have been missed."
    mean, last = (f"{100 * gain.value:+.1f}" for gain in gains)
    sizes = f"True evidence changes the AUROC by {mean} points in the mean pool and {last} at the last token."
    basis = _basis(cell.test, has_signal=bool((adjusted[:2] < ALPHA).any()))
    reason = " ".join([sizes, why, *basis, *_left_out(cell.test)])
    return row | {"verdict": verdict, "reason": reason} | not_made(gap.not_made)


def _judge(cell: Evidence, mean_passes: bool, last_passes: bool, is_under_half: bool) -> tuple[str, str]:
    in_mean = mean_passes and not cell.test["mean_could_be_wording"]
    if last_passes and not cell.test["last_could_be_wording"]:
        part = ", though with under half of the mean pool's effect: it is routed in part" if is_under_half else ""
        return ROUTED, f"The last token carries the signal{part}."
    if not mean_passes and not last_passes:
        return NO_SIGNAL, "The test finds no signal in either, and it sees only what is linear in the states."
    if last_passes or not in_mean:
        place = "last token" if last_passes else "mean pool"
        return INCONCLUSIVE, f"The {place} gains, but mainly in the direction that wording alone moves its states."
    if not is_under_half:
        return INCONCLUSIVE, (
            "The mean pool carries the signal. At the last token it is neither found nor shown to be under half as "
            "strong, so a signal there could have been missed. More groups would settle it."
        )
    if np.isnan(lowest_gain := cell.last_gain.interval[0]):
        return INCONCLUSIVE, "The mean pool carries the signal. The probes' gain at the last token has no interval."
    if lowest_gain > 0:
        return INCONCLUSIVE, (
            "The mean pool carries the signal. The test finds none at the last token, yet the probes gain there."
        )
    return NOT_ROUTED, (
        "The mean pool carries the signal. An equivalence test puts the last token's effect under half of it at "
        "every layer probed; a weaker one could have been missed."
    )


def _basis(test: dict[str, np.ndarray], has_signal: bool) -> list[str]:
    """Return sentences on what the design of the claims does and does not rule out."""
    if test["is_swap"]:
        return ["The sets are counterbalanced, so neither claim nor evidence alone explains it."] if has_signal else []
    design = (
        "The sets are counterbalanced, but mismatched evidence gives their labels away too, so it is the baseline."
        if test["is_counterbalanced"]
        else "These claims are not counterbalanced."
    )
    rival = (
        "A model that never compares claim and evidence can also gain, if it reads the claim's wording more sharply "
        "beside an on-topic table, or is disturbed by a wrong one."
    )
    if has_signal:
        return [design, rival]
    return [design] if test["is_counterbalanced"] else []


def _left_out(test: dict[str, np.ndarray]) -> list[str]:
    count = int(test.get("left_out", 0))
    return [f"Groups that form no whole counterbalanced set are left out of the test: {count}."] if count else []
