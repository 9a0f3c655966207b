"""How often the verdicts and intervals are right, on planted activations and seeds that no rule was tuned on."""

import argparse
import gc
from collections import Counter
from collections.abc import Iterable
from itertools import islice, product

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.planted import (
    GENERATORS,
    Claims,
    Plant,
    claims_on_tables,
    counterbalanced_sets,
    held_out_states,
    with_one_label_groups,
)
from routeprobe.probe.protocols import choose_layers, cross_validated, inner_aurocs
from routeprobe.stats.bootstrap import Bootstrap, Estimate
from routeprobe.stats.evidence.tests import evidence_test
from routeprobe.stats.evidence.verdicts import INCONCLUSIVE, NO_SIGNAL, NOT_ROUTED, ROUTED, Evidence, decide
from routeprobe.stats.folds import group_folds
from routeprobe.stats.logistic.held_out import Probe

DESIGNS = {
    "12 sets": counterbalanced_sets(12),
    "40 sets": counterbalanced_sets(40),
    "16 twins": claims_on_tables([2] * 16),
    "48 tables": claims_on_tables([2, 3, 2, 6, 1, 4, 2, 5] * 6),
}
SIGNAL = 2.5
CASES = {
    "no signal": Plant(),
    "wording amplified": Plant(amplification=1.5),
    "wrong evidence adds noise": Plant(disturbance=1.0),
    "groups with one label": Plant(table_leak=6.0),
    "both poolings": Plant(SIGNAL, SIGNAL),
    "half at the last token": Plant(SIGNAL, SIGNAL / 2),
    "last token near its ceiling": Plant(SIGNAL, SIGNAL, last_wording=4.0),
    "mean pool alone": Plant(SIGNAL),
    "mean pool alone, twice as strong": Plant(2 * SIGNAL),
}
# These try the wording check, which counterbalanced sets don't need.
AMPLIFICATIONS, UNBALANCED = (1.25, 3.0), ("16 twins", "48 tables")
_PEAK_LAYER = 4


def verdict_counts(generator: str, claims: Claims, plant: Plant, seeds: Iterable[int]) -> Counter[str]:
    """Return how many of these seeds gave each verdict.

    No probes are fitted. Their gains can only withhold "not routed", and `coverage` says how often they would.
    """
    claims = with_one_label_groups(claims) if plant.table_leak else claims
    no_gain = Estimate(0.0, np.zeros(1), int(claims.groups.max()) + 1)
    counts: Counter[str] = Counter()
    for seed in seeds:
        true, mismatched = held_out_states(generator, claims, plant, seed)
        test = evidence_test(true, mismatched, claims.labels, claims.groups, claims.is_counterbalanced, seed)
        counts[decide([Evidence(no_gain, no_gain, test)])[0]["verdict"]] += 1
    return counts


def _estimates(generator: str, claims: Claims, seed: int) -> dict[str, Estimate]:
    """Return one trial's AUROCs and gains, with a signal in the mean pool and none at the last token."""
    true, mismatched = held_out_states(generator, claims, Plant(SIGNAL), seed)
    folds, bootstrap = group_folds(claims.labels, claims.groups, 5, seed), Bootstrap(*claims[:2], 500, seed)
    probe, labels = Probe(1.0, True), claims.labels[:, None]

    def aurocs(layers: np.ndarray) -> tuple[Estimate, Estimate]:
        outer, inner = (
            np.vstack([fit(probe, X, labels, folds) for X in layers]) for fit in (cross_validated, inner_aurocs)
        )
        chosen = choose_layers(outer, inner, folds)[0]
        return bootstrap.auroc(outer[_PEAK_LAYER]).of_fixed_layer(), bootstrap.auroc(chosen).of_probe()

    found = {}
    for pooling, name in (("mean", "signal"), ("last", "none")):
        (fixed, chosen), (_, baseline) = aurocs(true[pooling]), aurocs(mismatched[pooling])
        found[f"fixed layer, {name}"], found[f"chosen layer, {name}"] = fixed, chosen
        found[f"gain, {name}"] = chosen - baseline
    return found


def coverage(generator: str, claims: Claims, seeds: Iterable[int]) -> dict[str, float]:
    """Return the share of each kind of interval that held the truth.

    A figure's truth is its expected value: zero for a gain with nothing planted, otherwise the trials' mean.
    """
    trials = [_estimates(generator, claims, seed) for seed in seeds]
    shares = {"AUROC": float(np.mean([trial["chosen layer, signal"].value for trial in trials]))}
    for name in trials[0]:
        truth = 0.0 if name == "gain, none" else np.mean([trial[name].value for trial in trials])
        low, high = np.transpose([trial[name].interval for trial in trials])
        shares[name] = float(np.mean((low <= truth) & (truth <= high)))
    return shares | {"withheld": float(np.mean([trial["gain, none"].interval[0] > 0 for trial in trials]))}


def main() -> None:
    """Print the figures of docs/controls.md."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=125, help="for each case, design and generator")
    parser.add_argument("--interval-trials", type=int, default=50, help="for each design and generator")
    parser.add_argument("--first-seed", type=int, default=5000)
    options = parser.parse_args()
    gc.freeze()  # statsmodels collects garbage in every Holm correction, which would take most of the time.
    words = (NO_SIGNAL, ROUTED, NOT_ROUTED, INCONCLUSIVE)
    print(f"case | design | generator | {' | '.join(words)}")
    # No two rows share a seed, so their errors are independent.
    seeds = iter(range(options.first_seed, 2**31))

    def print_verdicts(cases: dict[str, Plant], designs: Iterable[str]) -> None:
        for case, design, generator in product(cases, designs, GENERATORS):
            counts = verdict_counts(generator, DESIGNS[design], cases[case], islice(seeds, options.trials))
            shares = (f"{counts[word] / options.trials:.1%}" for word in words)
            print(case, design, generator, *shares, sep=" | ", flush=True)

    with threadpool_limits(1):
        print_verdicts(CASES, DESIGNS)
        for (design, claims), generator in product(DESIGNS.items(), GENERATORS):
            found = coverage(generator, claims, islice(seeds, options.interval_trials))
            print(design, generator, *(f"{name} {share:.1%}" for name, share in found.items()), sep=" | ", flush=True)
        print_verdicts({f"wording times {times}": Plant(amplification=times) for times in AMPLIFICATIONS}, UNBALANCED)


if __name__ == "__main__":
    main()
