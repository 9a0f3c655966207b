"""The tests behind one model and format's verdict, from its states under true and under mismatched evidence."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from routeprobe.stats.bootstrap import MIN_GROUPS
from routeprobe.stats.evidence.contrasts import Contrasts, contrast_weights, contrasts
from routeprobe.stats.evidence.equivalence import Effect, effect, equivalence_p, gain_or_more
from routeprobe.stats.evidence.pooled_probe import pooled_statistics
from routeprobe.stats.evidence.swap import swap_statistics
from routeprobe.stats.evidence.wording import could_be_wording
from routeprobe.stats.sign_flips import ALPHA, p_of_largest, sign_vectors

_LEAK_LEVEL = 0.005
_CHECK_DRAWS = 1999  # The checks are read at fixed levels, which need fewer draws than Holm's correction does.


class _Pooling(NamedTuple):
    true: np.ndarray
    mismatched: np.ndarray
    weights: csr_array

    def layers(self) -> Iterator[tuple[Contrasts, Contrasts]]:
        for own, other in zip(self.true, self.mismatched, strict=True):
            yield contrasts(own, self.weights), contrasts(other, self.weights)


def evidence_test(
    true: Mapping[str, np.ndarray],
    mismatched: Mapping[str, np.ndarray],
    labels: np.ndarray,
    groups: np.ndarray,
    is_counterbalanced: bool,
    seed: int,
) -> dict[str, np.ndarray]:
    """Return the p-values and checks that `verdicts.decide` reads, as named scalars.

    States are (layers, claims, width), under "mean" and "last". In the result, `groups` counts those with both labels,
    and with too few there is nothing else. `mean_p`, `last_p` and `equivalence_p` are not corrected for the study's
    other tests.
    """
    weights = contrast_weights(labels, groups)
    count = weights.shape[0]
    if count < MIN_GROUPS:
        return {"groups": np.array(count)}
    signs, few_signs = sign_vectors(count, seed), sign_vectors(count, seed, _CHECK_DRAWS)
    poolings = {name: _Pooling(true[name], mismatched[name], weights) for name in ("mean", "last")}
    is_swap = is_counterbalanced and not any(_leaks(pooling, few_signs) for pooling in poolings.values())
    result: dict[str, float] = {"groups": count, "is_counterbalanced": is_counterbalanced, "is_swap": is_swap}
    # Swapping every group changes nothing, so there are half as many outcomes as sign vectors.
    result["smallest_p"] = max(1 / len(signs), 0.5 ** (count - 1))
    effects = {}
    for name, pooling in poolings.items():
        p, effects[name] = _by_swaps(pooling, signs) if is_swap else _by_gain(pooling, signs, name == "last")
        result[f"{name}_p"] = p
        result[f"{name}_could_be_wording"] = not is_swap and p < ALPHA and could_be_wording(pooling.layers(), few_signs)
    result["equivalence_p"] = equivalence_p(effects["mean"], effects["last"], count)
    return {name: np.array(value) for name, value in result.items()}


def _leaks(pooling: _Pooling, signs: np.ndarray) -> bool:
    """Return whether mismatched evidence gives the label away, in which case the swap test needs a baseline."""
    layers = (contrasts(states, pooling.weights) for states in pooling.mismatched)
    return p_of_largest(one for layer in layers for one in swap_statistics(layer, signs)) < _LEAK_LEVEL


def _by_swaps(pooling: _Pooling, signs: np.ndarray) -> tuple[float, list[Effect]]:
    swaps: list[np.ndarray] = []
    effects = []
    for states in pooling.true:
        layer = contrasts(states, pooling.weights)
        swaps += swap_statistics(layer, signs)
        effects.append(effect(layer, layer))
    return p_of_largest(swaps), effects


def _by_gain(pooling: _Pooling, signs: np.ndarray, may_overstate: bool) -> tuple[float, list[Effect]]:
    swaps: list[np.ndarray] = []
    flips: list[np.ndarray] = []
    effects = []
    for own, other in pooling.layers():
        swaps += swap_statistics(own, signs)
        flips += pooled_statistics(own, other, signs)
        effects.append(gain_or_more(own, other) if may_overstate else effect(own.less(other), own))
    # The sign flip alone fires too often when one kind of evidence is the noisier. So the label must also show in
    # the states under true evidence. Where both tests have to pass, the larger p-value needs no correction.
    return float(np.maximum(p_of_largest(flips), p_of_largest(swaps))), effects
