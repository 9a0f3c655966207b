"""Tables of the logit lens, attention knockout and activation patching."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from routeprobe.activations import ClaimsView
from routeprobe.config.conditions import CLAIM_ONLY
from routeprobe.plan.outputs import sections
from routeprobe.plan.results import open_result
from routeprobe.plan.study import Study
from routeprobe.spreadsheet import write_csv
from routeprobe.stats.bootstrap import Bootstrap, Estimate, ratio_columns
from routeprobe.stats.cells import bootstrap_of, predictions, require_same_weights

Row = dict[str, Any]
ROUTES = ("last_to_evidence", "claim_to_evidence", "last_to_claim")
_UNDEFINED = Estimate(np.nan, np.empty(0), 0)


def write_causal_tables(study: Study) -> None:
    builders = {
        "logit_lens": ("extract", lens_rows),
        "knockout": ("knockout", knockout_rows),
        "patching": ("patching", patching_rows),
    }
    for name in sections(study)["causal"].tables:
        kind, build = builders[name]
        rows = []
        for run in study.runs:
            if run.kind == kind and run.condition in (*study.settings.formats, CLAIM_ONLY):
                claims = open_result(study, run.model, run.condition, kind)
                require_same_weights(claims, open_result(study, run.model, run.condition))
                rows += [{"model": run.model, "format": run.condition} | row for row in build(study, claims)]
        write_csv(study.table(name), pd.DataFrame(rows))


def _signs(claims: ClaimsView) -> np.ndarray:
    """Turns a margin for Supported into one for the correct label."""
    return 2.0 * claims.labels - 1


def lens_rows(study: Study, claims: ClaimsView) -> Iterator[Row]:
    bootstrap, lens = bootstrap_of(study, claims), claims.read("lens").astype(float)
    is_measured = np.isfinite(lens).all()
    for layer, margins in enumerate(lens):
        estimates = {
            "margin": bootstrap.balanced_mean(_signs(claims) * margins),
            # Layer 0 is one token's embedding for all claims. What differs there is rounding.
            "auroc": bootstrap.auroc(margins * (layer > 0)),
            "accuracy": bootstrap.accuracy(predictions(margins)),
        }
        row: Row = {"layer": layer, "n": len(margins)}
        for name, estimate in estimates.items():
            row |= (estimate if is_measured else _UNDEFINED).columns(name)
        yield row | {"note": "" if is_measured else "left out: the model's logits are not its output head's alone"}


def knockout_rows(study: Study, claims: ClaimsView) -> Iterator[Row]:
    bootstrap = bootstrap_of(study, claims)
    windows = list(zip(claims.attributes["first_layer"], claims.attributes["last_layer"], strict=True))
    for route in ROUTES:
        before = claims.read(f"margin_unblocked/{route}")
        accuracy = bootstrap.accuracy(predictions(before))
        for (first, last), after in zip(windows, claims.read(f"margin_blocked/{route}"), strict=True):
            yield {
                "route": route,
                "first_layer": first,
                "last_layer": last,
                "n": len(before),
                "baseline_margin": bootstrap.balanced_mean(_signs(claims) * before).value,
                "baseline_accuracy": accuracy.value,
                **bootstrap.balanced_mean(_signs(claims) * (after - before)).columns("margin_change"),
                **(bootstrap.accuracy(predictions(after)) - accuracy).columns("accuracy_change"),
                "mean_absolute_change": np.abs(after - before).mean(dtype=float),
            }


def patching_rows(study: Study, claims: ClaimsView) -> Iterator[Row]:
    controls = study.settings.controls
    # A table should move the answer towards the claim's own label, and a twin towards the opposite one.
    for source, rows, direction in (
        ("table", np.ones(len(claims.labels), bool), 1),
        ("twin", claims.read("has_twin"), -1),
    ):
        if not rows.any():
            continue
        bootstrap = Bootstrap(claims.labels[rows], claims.groups[rows], controls.bootstrap, controls.seed)
        signs = direction * _signs(claims)[rows]
        own, donor = claims.read("margin")[rows], claims.read(f"margin_donor/{source}")[rows]
        gap, disagree = bootstrap.balanced_mean(signs * (donor - own)), predictions(donor) != predictions(own)
        for layer, patched in zip(
            claims.attributes["layers"], claims.read(f"margin_patched/{source}")[:, rows], strict=True
        ):
            change = bootstrap.balanced_mean(signs * (patched - own))
            follows = disagree & (predictions(patched) == predictions(donor))
            closed = ratio_columns("gap_closed", change, gap)
            yield {
                "source": source,
                "layer": layer,
                "n": len(own),
                **gap.columns("gap"),
                **change.columns("margin_change"),
                **closed,
                "disagreements": disagree.sum(),
                **ratio_columns("follows", bootstrap.share(follows), bootstrap.share(disagree)),
                "note": "undefined: the gap can't be told from zero" if np.isnan(closed["gap_closed"]) else "",
            }
