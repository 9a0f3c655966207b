"""Score each layer within each training fold, so that the controlled protocol can choose one.

These are half of a study's fits, and the paper's tables need none of them. They always use the exact solver.
"""

import numpy as np

from routeprobe.plan.results import open_result
from routeprobe.plan.study import Study
from routeprobe.probe.held_out import Probe
from routeprobe.probe.job import controlled_folds, distinct_poolings, fitting, write_arrays
from routeprobe.probe.protocols import inner_aurocs


def score_inner_folds(study: Study, model: str, evidence: str) -> None:
    """Write `<condition>/<pooling>` arrays of AUROCs, (layers, folds). With too few groups there are none."""
    probe, layers = Probe(study.settings.probe.C, True), study.settings.probed_layers(model)
    results = {}
    for condition in study.conditions_by_evidence[evidence]:
        claims = open_result(study, model, condition)
        if (folds := controlled_folds(study.settings, claims)) is None:
            continue
        with fitting(claims):
            for pooling in distinct_poolings(claims):
                results[f"{condition}/{pooling}"] = np.vstack(
                    [inner_aurocs(probe, claims.states(pooling, n), claims.labels[:, None], folds) for n in layers]
                )
    write_arrays(study.inner_folds_file(model, evidence), results)
