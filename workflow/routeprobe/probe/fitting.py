"""The settings that decide a probe, and what all probe jobs share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from routeprobe.config.poolings import PROBED_POOLINGS
from routeprobe.config.settings import Settings
from routeprobe.core.errors import InputError
from routeprobe.stats.folds import can_nest, group_folds
from routeprobe.store.activations import ClaimsView


class Split(NamedTuple):
    """How the controlled protocol deals the groups into folds."""

    folds: int
    seed: int

    def assign(self, claims: ClaimsView) -> np.ndarray | None:
        """Return each claim's fold, (claims,), or None with too few groups to choose a layer in each training fold."""
        folds = group_folds(claims.labels, claims.groups, self.folds, self.seed)
        return folds if can_nest(claims.labels, folds) else None


class Controls(NamedTuple):
    """The settings that decide a controlled probe."""

    C: float
    folds: int
    seed: int

    @classmethod
    def of(cls, settings: Settings) -> "Controls":
        """Return those of a study."""
        return cls(settings.probe.C, settings.controls.folds, settings.controls.seed)

    @property
    def split(self) -> Split:
        """The part of them that does not depend on C."""
        return Split(self.folds, self.seed)


def fitted_pooling(claims: ClaimsView, pooling: str) -> str:
    """Return the pooling whose probe stands for this one. Without an image, the text's mean is the mean."""
    return "mean" if pooling == "text_mean" and "image_mean" not in claims.poolings else pooling


def distinct_poolings(claims: ClaimsView) -> list[str]:
    """Return the file's poolings that need a probe of their own."""
    return list(dict.fromkeys(fitted_pooling(claims, p.name) for p in PROBED_POOLINGS if p.name in claims.poolings))


@contextmanager
def fitting(claims: ClaimsView) -> Iterator[None]:
    """Run a block on one thread, and name the claims' file if a probe in it does not converge."""
    # One thread is fastest at this size, and gives the same digits however many cores a job has.
    with threadpool_limits(1):
        try:
            yield
        except ArithmeticError as error:
            raise InputError(f"{claims.path}: {error}") from None
