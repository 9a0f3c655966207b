"""Which groups are held out, and which settings do best on the others."""

from collections.abc import Collection, Sequence

import numpy as np

from routeprobe.core.errors import InputError
from routeprobe.data.split import held_out_half
from routeprobe.repair.method import Repair, Training, accuracy
from routeprobe.repair.methods import methods


def held_out_claims(groups: Sequence[str], seed: int, barred: Collection[str] = ()) -> np.ndarray:
    """Return for each claim whether it is in the held-out half of the groups. No label can move that split.

    The `barred` groups are held out, unless all are barred, and others take their places while there are any.
    """
    if len(set(groups)) < 2:
        raise InputError(
            "interventions.repair needs two or more groups of claims, as it chooses on some and scores on others. "
            "Raise interventions.claims, or divide the claims into groups."
        )
    is_held_out = dict(zip(groups, held_out_half(groups, seed).tolist(), strict=True))
    allowed = [group for group in is_held_out if group not in barred] or list(is_held_out)
    chosen_on = sorted(allowed, key=is_held_out.__getitem__)[: len(is_held_out) - len(is_held_out) // 2]
    return ~np.isin(groups, chosen_on)


def all_candidates(training: Training) -> list[Repair]:
    """Return the settings that are tried on the training claims, method by method."""
    return [repair for method in methods().values() for repair in method.candidates(training)]


def best_by_method(training: Training, plain: np.ndarray, margins: np.ndarray) -> list[Repair]:
    """Return each method's best setting, the most accurate first and a ceiling last.

    `plain` holds the margins without a repair, and `margins` is (all candidates, claims).
    """
    tried = np.array([repair.method for repair in all_candidates(training)])
    found = [method.choose(training, plain, margins[tried == name]) for name, method in methods().items()]
    winners = sorted(filter(None, found), key=lambda one: (one[0].is_ceiling, -accuracy(one[1], training.labels)))
    return [repair for repair, _ in winners]
