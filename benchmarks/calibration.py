"""How often the verdicts and intervals are right, on planted activations with SciTab's group structure."""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.planted import SIGNAL, PlantedModel
from routeprobe.probe.folds import group_folds
from routeprobe.probe.held_out import Probe
from routeprobe.probe.protocols import choose_layers, nested_scores, stack_layers
from routeprobe.stats.bootstrap import Bootstrap, Estimate
from routeprobe.stats.layer_blend import blend_layers
from routeprobe.stats.verdicts import NO_SIGNAL, NOT_ROUTED, ROUTED, Gains, decide

# By case: the signal in the mean pool and at the last token, and the right verdict.
CASES = {
    "no signal": ("none", "none", NO_SIGNAL),
    "signal in both poolings": ("signal", "signal", ROUTED),
    "signal in the mean pool alone": ("signal", "none", NOT_ROUTED),
}
Trial = dict[tuple[str, str, str], Estimate]
"""By the use of layers (chosen or blended), the pooling and the evidence."""


def run_trial(seed: int, layers: int = 29, signal: float = SIGNAL) -> Trial:
    """Each pooling's controlled AUROC with mismatched evidence, and with true evidence with and without signal."""
    model = PlantedModel(seed, layers)
    folds = group_folds(model.labels, model.groups, 5, seed)
    bootstrap = Bootstrap(model.labels, model.groups, 2000, seed)
    estimates = {}
    with threadpool_limits(1):
        for pooling in ("mean", "last"):
            for arm in ("mismatched", "none", "signal"):
                states = model.states(pooling, arm == "mismatched", signal * (arm == "signal"))
                nested = stack_layers(
                    [nested_scores(Probe(1.0, True), X, model.labels[:, None], folds) for X in states]
                )
                estimates["chosen", pooling, arm] = bootstrap.auroc(choose_layers(nested, folds)[0][0]).of_probe()
                estimates["blended", pooling, arm] = bootstrap.auroc(blend_layers(nested, folds)).of_blend()
    return estimates


def summarize(trials: list[Trial], case: str) -> dict[str, Any]:
    mean_arm, last_arm, right = CASES[case]

    def gain(trial: Trial, layers: str, pooling: str, arm: str) -> Estimate:
        return trial[layers, pooling, arm] - trial[layers, pooling, "mismatched"]

    gains = [Gains(gain(t, "blended", "mean", mean_arm), gain(t, "blended", "last", last_arm)) for t in trials]
    verdicts = Counter(decide([cell])[0]["verdict"] for cell in gains)
    aurocs = [trial["chosen", "mean", mean_arm] for trial in trials]
    # A figure's truth is its expected value: zero by construction where nothing is planted, else the trials' mean.
    figures = {
        "AUROC": (aurocs, None),
        "difference": ([gain(t, "chosen", "mean", mean_arm) for t in trials], 0.0 if mean_arm == "none" else None),
        "gain": ([cell.mean for cell in gains], 0.0 if mean_arm == "none" else None),
        "gap": ([cell.mean - cell.last for cell in gains], 0.0 if mean_arm == last_arm else None),
    }
    return {
        "AUROC": np.mean([estimate.value for estimate in aurocs]),
        "right verdict": verdicts[right] / len(trials),
        "called encoded": 1 - verdicts[NO_SIGNAL] / len(trials),
        "called not routed": verdicts[NOT_ROUTED] / len(trials),
        **{f"{name} covered": _coverage(*figure) for name, figure in figures.items()},
    }


def _coverage(estimates: list[Estimate], truth: float | None) -> float:
    expected = np.mean([estimate.value for estimate in estimates]) if truth is None else truth
    return float(np.mean([low <= expected <= high for low, high in (estimate.interval for estimate in estimates)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=1000, help="the rule was tuned on seeds under 200")
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        trials = list(pool.map(run_trial, range(options.first_seed, options.first_seed + options.trials)))
    for case in CASES:
        print(f"{case}: " + ", ".join(f"{name} {value:.1%}" for name, value in summarize(trials, case).items()))


if __name__ == "__main__":
    main()
