"""Repeat each protocol, with its choice of layer, on labels shuffled within groups. Always with the exact solver."""

import numpy as np

from routeprobe.config.conditions import PAPER_POOLINGS
from routeprobe.plan.results import open_result
from routeprobe.plan.study import Study
from routeprobe.probe.auroc import auroc
from routeprobe.probe.folds import paper_folds, shuffled_within_groups
from routeprobe.probe.held_out import Probe
from routeprobe.probe.job import controlled_folds, fitting, write_arrays
from routeprobe.probe.protocols import choose_layers, cross_validated, nested_scores, stack_layers


def permute(study: Study, model: str, condition: str) -> None:
    """Write `<pooling>/controlled`, the true labels' AUROC and then each shuffle's, and `<pooling>/paper`.

    The latter is signed, by layer and shuffle.
    """
    settings, claims = study.settings, open_result(study, model, condition)
    controls, layers = settings.controls, settings.probed_layers(model)
    shuffles = shuffled_within_groups(claims.labels, claims.groups, controls.permutations, controls.seed)
    labellings, few = np.column_stack([claims.labels, shuffles]), shuffles[:, : controls.paper_shuffles]
    folds = paper_folds(claims.labels, settings.probe.folds, controls.seed)
    outer_folds = controlled_folds(settings, claims)
    paper, controlled = Probe(settings.probe.C, settings.probe.standardize), Probe(settings.probe.C, True)
    results = {}
    with fitting(claims):
        for pooling in PAPER_POOLINGS:
            if outer_folds is not None:
                nested = [nested_scores(controlled, claims.states(pooling, n), labellings, outer_folds) for n in layers]
                results[f"{pooling}/controlled"] = auroc(
                    labellings.T, choose_layers(stack_layers(nested), outer_folds)[0]
                )
            if few.size:
                scores = [_paper(paper, claims.states(pooling, n), few, folds, controls.seed) for n in layers]
                results[f"{pooling}/paper"] = auroc(few.T, np.stack(scores))
    write_arrays(study.permutation_file(model, condition), results)


def _paper(probe: Probe, states: np.ndarray, labellings: np.ndarray, folds: np.ndarray, seed: int) -> np.ndarray:
    count = folds.max() + 1
    if count == len(states):
        return cross_validated(probe, states, labellings, folds)
    # Stratified folds depend on the labels, so each shuffle has its own.
    return np.vstack([cross_validated(probe, states, y[:, None], paper_folds(y, count, seed)) for y in labellings.T])
