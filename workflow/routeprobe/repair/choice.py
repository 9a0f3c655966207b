"""Which groups are held out, and which settings do best on the others."""

from collections.abc import Sequence

import numpy as np

from routeprobe.core.errors import InputError
from routeprobe.repair.methods import Hooked, Threshold
from routeprobe.stats.auroc import auroc, predictions, rounded
from routeprobe.stats.cut_offs import are_best_cuts
from routeprobe.stats.folds import group_codes

_CUT_DECIMALS = 2  # A finer cut-off would rest on differences that bfloat16 loses.


def held_out_claims(groups: Sequence[str], seed: int) -> np.ndarray:
    """Half of the groups. Labels play no part, so a held-out one can't move even the split."""
    codes = group_codes(np.array(groups))
    if (count := codes.max() + 1) < 2:
        raise InputError(
            "interventions.repair needs two or more groups of claims, as it chooses on some and scores on others. "
            "Raise interventions.claims, or divide the claims into groups."
        )
    return np.random.default_rng([seed, 4]).permutation(count)[codes] < count // 2


def best_cut(margins: np.ndarray, labels: np.ndarray) -> Threshold:
    """No cut-off where none does better, and otherwise the middle one of the best."""
    levels = np.unique(margins).astype(float)
    between = np.concatenate([levels[:1] - 1, (levels[:-1] + levels[1:]) / 2, levels[-1:] + 1])
    cuts = np.unique(np.append(between.round(_CUT_DECIMALS), 0))
    best = cuts[are_best_cuts(rounded(margins.astype(float)), 2 * labels - 1, cuts)]
    return Threshold(cut=0 if 0 in best else best[len(best) // 2])


def best_by_method(
    plain: np.ndarray, tried: Sequence[Hooked], margins: np.ndarray, labels: np.ndarray
) -> list[Threshold | Hooked]:
    """Each method's most accurate setting, the best method first. `margins` is (tried, claims).

    Where a bias hides every gain, all are equally accurate. The AUROC then still tells a method's settings apart.
    """

    def accuracy(margins: np.ndarray) -> float:
        return float((predictions(margins) == labels).mean())

    ranking = auroc(labels, margins) if np.ptp(labels) else np.zeros(len(tried))
    threshold = best_cut(plain, labels)
    winners: list[tuple[float, Threshold | Hooked]] = [(accuracy(plain - threshold.cut), threshold)]
    for method in dict.fromkeys(repair.method for repair in tried):
        places = [place for place, repair in enumerate(tried) if repair.method == method]
        best = max(places, key=lambda place: (accuracy(margins[place]), ranking[place]))
        winners.append((accuracy(margins[best]), tried[best]))
    return [repair for _, repair in sorted(winners, key=lambda winner: -winner[0])]
