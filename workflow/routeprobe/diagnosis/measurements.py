"""What the diagnosis needs to know about one model on one format, and which of its sets are used."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from routeprobe.core.errors import InputError
from routeprobe.diagnosis.thinking import Thinking

MAX_SETS = 400
"""The probes' cost grows with the cube of the sets, and by now an interval spans a few points."""


class Layers(Protocol):
    """States as (layers, claims, width). One layer is read at a time, so an HDF5 dataset will do."""

    def __len__(self) -> int: ...

    def __getitem__(self, layer: int, /) -> np.ndarray: ...


class SetMeasurements(NamedTuple):
    """One model's measurements on whole counterbalanced sets. Arrays are (claims,) unless they say otherwise."""

    labels: np.ndarray
    """1 for a true claim, and 0 for a false one."""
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
    """Coded as the labels are, with -1 for an unparsed one."""
    image_states: Callable[[np.ndarray], dict[str, np.ndarray]] | None = None
    """Gives, for the claims in some rows, the encoder's and the projector's output: (rows, 1 + cells, width) each.

    The mean of all tokens comes first, and then the cells of a coarse grid."""
    why_no_image_states: str = ""
    before_answer: Layers | None = None
    """The states after the model's own reasoning. With them, `margin` is taken there too."""
    thinking: Thinking | None = None


def arrange(labels: np.ndarray, groups: np.ndarray, evidence: np.ndarray, seed: int) -> np.ndarray:
    """Return the rows of the sets to use, as (sets, 4). Each chart has its true claim and then its false one."""
    labels = np.asarray(labels).astype(int)
    groups, evidence = (np.unique(ids, return_inverse=True)[1] for ids in (groups, evidence))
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
