"""The scores by which variants, models and slices are set side by side."""

import numpy as np

from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.results.cell import NO_STATES, Cell
from routeprobe.stats.bootstrap import Bootstrap, Estimate

SCORES = {
    "accuracy": "Model, accuracy",
    "margin_auroc": "Model, margin AUROC",
    "last_auroc": "Last token, controlled AUROC",
    "mean_auroc": "Mean pool, controlled AUROC",
    "paper_last_auroc": "Last token, corrected AUROC",
    "paper_mean_auroc": "Mean pool, corrected AUROC",
}
CONTROLLED_SCORES = ("last_auroc", "mean_auroc")


def scores(cell: Cell, bootstrap: Bootstrap, rows: np.ndarray | slice = slice(None)) -> dict[str, Estimate]:
    """Return each of `SCORES` on the claims in `rows`, which `bootstrap` resamples."""
    found = {"accuracy": bootstrap.accuracy(cell.answers[rows]), "margin_auroc": cell.margin_auroc(bootstrap, rows)}
    if not cell.has_states:
        return dict.fromkeys(SCORES, Estimate.missing(NO_STATES)) | found
    for pooling in PAPER_POOLINGS:
        found[f"{pooling}_auroc"] = cell.controlled_auroc(pooling, bootstrap, rows)
        found[f"paper_{pooling}_auroc"] = bootstrap.auroc(cell.best_layer(pooling).scores[rows]).of_probe()
    return {name: found[name] for name in SCORES}
