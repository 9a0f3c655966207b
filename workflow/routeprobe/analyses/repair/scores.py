"""One run's rows of the repair table, from its held-out claims."""

from collections.abc import Iterator

import numpy as np

from routeprobe.outputs.columns import NOT_MADE
from routeprobe.repair.methods import methods
from routeprobe.repair.searches import chosen_in
from routeprobe.results.base import BaseResults, Row
from routeprobe.stats.auroc import auroc, predictions
from routeprobe.stats.bootstrap import UNDEFINED, Bootstrap, ratio_columns
from routeprobe.stats.folds import group_codes
from routeprobe.stats.sign_flips import ALPHA, p_of_largest, sign_vectors, signed_sums
from routeprobe.stats.significance import with_holm
from routeprobe.store.activations import ClaimsView

NO_MISMATCH = (
    "The claims all have the same image or text, so a gain can't be tested against mismatched evidence, and no repair "
    "can be shown to work."
)


def method_rows(results: BaseResults, claims: ClaimsView) -> Iterator[Row]:
    """Yield a row for each method, with Holm's correction over the methods that were tested."""
    held_out, chosen = _HeldOut(results, claims), chosen_in(claims)
    for row in with_holm({"method": method} | held_out.columns(method) for method in methods()):
        repair = chosen.repairs.get(row["method"])
        yield row | {
            # A gain that wrong evidence gives too comes from the wording, or from the commoner label.
            # A test that was not made is NaN, which is not at most alpha.
            "works": bool(row["p_holm"] <= ALPHA and row["p_mismatched"] <= ALPHA),
            "is_default": row["method"] == next(iter(chosen.repairs)),
            "settings": str(repair or "does not apply"),
            NOT_MADE: _why_not_made(row),
        }


def _why_not_made(row: Row) -> str:
    if np.isnan(row["p"]):
        return f"{methods()[row['method']].label} has no setting to try on this format and model."
    reasons = {"p_mismatched": NO_MISMATCH, "auroc_after": "The held-out claims have one label, so there is no AUROC."}
    return " ".join(reason for column, reason in reasons.items() if np.isnan(row[column]))


class _HeldOut:
    def __init__(self, results: BaseResults, claims: ClaimsView) -> None:
        self._claims, self._rows = claims, claims.read("held_out")
        self._labels, self._groups = claims.labels[self._rows], group_codes(claims.groups[self._rows])
        controls = results.settings.controls
        self._bootstrap = Bootstrap(self._labels, claims.groups[self._rows], controls.bootstrap, controls.seed)
        self._signs = sign_vectors(self._bootstrap.groups, controls.seed)

    def columns(self, method: str) -> Row:
        before, after, random = map(self._right, ("margin", f"margin_repaired/{method}", f"margin_random/{method}"))
        wrong_before, wrong = (self._right(f"margin_mismatched/{name}") for name in ("none", method))
        reference_before, reference = (self._right(f"margin_reference/{name}") for name in ("none", method))
        change, gap = (self._bootstrap.mean(right - before) for right in (after, reference_before))
        return {
            "n": len(before),
            "groups": self._bootstrap.groups,
            "accuracy_before": before.mean(),
            "accuracy_after": after.mean(),
            **change.columns("change"),
            "p": self._p_above_zero(after - before),
            "auroc_before": self._auroc("margin"),
            "auroc_after": self._auroc(f"margin_repaired/{method}"),
            "accuracy_random": random.mean(),
            "accuracy_mismatched": wrong.mean(),
            "mismatched_change": (wrong - wrong_before).mean(),
            "p_mismatched": self._p_above_zero(after - wrong),
            "reference_before": reference_before.mean(),
            **self._bootstrap.mean(reference - reference_before).columns("reference_change"),
            # A format that beats the reference has no gap to close.
            **ratio_columns("gap_closed", change, gap if gap.value > 0 and np.isfinite(change.value) else UNDEFINED),
        }

    def _right(self, name: str) -> np.ndarray:
        """By claim, 1 or 0, or the mean over a control's draws. NaN for what was not measured."""
        if not self._claims.has(name):
            return np.full(len(self._labels), np.nan)
        return np.atleast_2d(predictions(self._claims.read(name)[..., self._rows]) == self._labels).mean(axis=0)

    def _auroc(self, name: str) -> float:
        return float(auroc(self._labels, self._claims.read(name)[self._rows])) if self._claims.has(name) else np.nan

    def _p_above_zero(self, differences: np.ndarray) -> float:
        """Exact, since no held-out group had a part in the choice: each group's sum is given a random sign."""
        if np.isnan(differences).any():
            return np.nan
        return p_of_largest([signed_sums(np.bincount(self._groups, differences), self._signs)])
