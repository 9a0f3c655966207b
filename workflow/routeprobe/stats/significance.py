"""McNemar's test and Holm's correction. statsmodels is imported late, as it would slow every plan."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def not_made(*reasons: str) -> dict[str, str]:
    """Return a row's column `not_made`: the distinct reasons among these, of which any may be empty."""
    return {"not_made": " ".join(dict.fromkeys(filter(None, reasons)))}


def holm(p_values: ArrayLike) -> np.ndarray:
    """Return Holm's adjusted p-values, in the shape given. Tests that could not be made stay NaN, and don't count."""
    # statsmodels would collect all of the process's garbage at each call.
    adjusted = np.array(p_values, dtype=float)
    count = np.count_nonzero(~np.isnan(adjusted))
    rising = np.argsort(adjusted, axis=None)[:count]
    adjusted.flat[rising] = np.maximum.accumulate(adjusted.flat[rising] * np.arange(count, 0, -1)).clip(max=1)
    return adjusted


def with_holm(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the rows with `p_holm`, their column `p` adjusted over all of them."""
    rows = list(rows)
    return [row | {"p_holm": adjusted} for row, adjusted in zip(rows, holm([row["p"] for row in rows]), strict=True)]


def mcnemar_columns(probe_right: np.ndarray, model_right: np.ndarray) -> dict[str, float]:
    """Return both accuracies and McNemar's exact test, from which claims each got right: (claims,) of booleans.

    `b` counts the claims that only the probe got right, and `c` those that only the model did.
    """
    from statsmodels.stats.contingency_tables import mcnemar

    counts = [
        [int((probe & model).sum()) for model in (model_right, ~model_right)] for probe in (probe_right, ~probe_right)
    ]
    b, c = counts[0][1], counts[1][0]
    return {
        "n": len(probe_right),
        "probe_accuracy": probe_right.mean(),
        "model_accuracy": model_right.mean(),
        "b": b,
        "c": c,
        "p": float(mcnemar(counts, exact=True).pvalue) if b + c else 1.0,
    }
