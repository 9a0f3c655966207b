"""What the diagnosis needs to know about one model on one format, and which of its sets are used."""

from typing import NamedTuple, Protocol

import numpy as np

from routeprobe.core.errors import InputError

MAX_SETS = 400
"""The probes' cost grows with the cube of the sets, and by now an interval spans a few points."""


class Layers(Protocol):
    """States as (layers, claims, width). One layer is read at a time, so an HDF5 dataset will do."""

    def __len__(self) -> int: ...

    def __getitem__(self, layer: int, /) -> np.ndarray: ...


class SetMeasurements(NamedTuple):
    labels: np.ndarray
    """1 is Supported."""
    groups: np.ndarray
    evidence: np.ndarray
    """An id of each claim's chart or table. Equal ids mean the same evidence, in other groups too."""
    values: np.ndarray | None
    """The numbers in each claim's table: (claims, cells)."""
    last: Layers
    text_mean: Layers
    image_mean: Layers | None
    margin: np.ndarray
    answers: np.ndarray
    """1 is Supported, 0 is Refuted and -1 is unparsed."""


def arrange(sets: SetMeasurements, seed: int) -> np.ndarray:
    """The rows of the sets to use, as (sets, 4). Each chart has its supported claim and then its refuted one."""
    labels = np.asarray(sets.labels).astype(int)
    groups, evidence = (np.unique(ids, return_inverse=True)[1] for ids in (sets.groups, sets.evidence))
    if (np.bincount(groups) != 4).any():
        raise InputError("a diagnosis needs counterbalanced sets, and a group does not have four claims")
    rows = np.lexsort([-labels, evidence, groups]).reshape(-1, 4)
    charts = evidence[rows]
    if (labels[rows] != [1, 0, 1, 0]).any() or ((np.diff(charts) != 0) != [False, True, False]).any():
        raise InputError("a diagnosis needs counterbalanced sets, and a group's labels and evidence are not crossed")

    # Sets that share a chart are not independent: a probe would meet a held-out chart in training.
    kept: list[int] = []
    shown: set[int] = set()
    for index in np.random.default_rng([seed, 0]).permutation(len(rows)).tolist():
        if len(kept) < MAX_SETS and shown.isdisjoint(charts[index].tolist()):
            kept.append(index)
            shown.update(charts[index].tolist())
    return rows[sorted(kept)]
