"""McNemar's test and Holm's correction."""

import numpy as np
from numpy.typing import ArrayLike
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests


def holm(p_values: ArrayLike) -> np.ndarray:
    """Tests that could not be made stay NaN, and don't count."""
    adjusted = np.array(p_values, dtype=float)
    made = ~np.isnan(adjusted)
    if made.any():
        adjusted[made] = multipletests(adjusted[made], method="holm")[1]
    return adjusted


def mcnemar_columns(probe_right: np.ndarray, model_right: np.ndarray) -> dict[str, float]:
    """b counts the claims that only the probe got right, and c those that only the model did."""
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
