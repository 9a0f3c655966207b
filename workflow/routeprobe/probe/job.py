"""Probe one block of layers of one activation file, under both protocols."""

import io
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from routeprobe.activations import ClaimsView
from routeprobe.config.conditions import POOLINGS
from routeprobe.config.settings import Settings
from routeprobe.errors import InputError
from routeprobe.files import write_bytes
from routeprobe.plan.results import open_result
from routeprobe.plan.study import Study
from routeprobe.probe.folds import group_folds, paper_folds
from routeprobe.probe.held_out import Probe
from routeprobe.probe.limits import require_practical
from routeprobe.probe.protocols import can_nest, cross_validated, is_constant


def probe_block(study: Study, model: str, condition: str, block: str) -> None:
    """Write `<pooling>/<name>` arrays with a row per layer. The controlled ones are absent with too few groups."""
    settings, claims = study.settings, open_result(study, model, condition)
    require_practical(len(claims.labels), settings.probe)
    labels = claims.labels[:, None]
    protocols = {
        "paper": (settings.probe.standardize, paper_folds(claims.labels, settings.probe.folds, settings.controls.seed))
    }
    if (outer_folds := controlled_folds(settings, claims)) is not None:
        protocols["controlled"] = (True, outer_folds)
    results: dict[str, list[Any]] = defaultdict(list)
    with fitting(claims):
        for layer in study.layer_blocks(model)[block]:
            for pooling in distinct_poolings(claims):
                states = claims.states(pooling, layer)
                results[f"{pooling}/constant"].append(is_constant(states))
                for protocol, (standardize, folds) in protocols.items():
                    probe = Probe(settings.probe.C, standardize, settings.probe.solver)
                    results[f"{pooling}/{protocol}"].append(cross_validated(probe, states, labels, folds)[0])
                    results[f"{pooling}/{protocol}_unconverged"].append(probe.unconverged)
    write_arrays(study.probe_file(model, condition, block), {name: np.stack(rows) for name, rows in results.items()})


def distinct_poolings(claims: ClaimsView) -> tuple[str, ...]:
    # Without an image, the text's mean is the mean.
    return POOLINGS if "image_mean" in claims.poolings else POOLINGS[:2]


def controlled_folds(settings: Settings, claims: ClaimsView) -> np.ndarray | None:
    folds = group_folds(claims.labels, claims.groups, settings.controls.folds, settings.controls.seed)
    return folds if settings.controls.enabled and can_nest(claims.labels, folds) else None


@contextmanager
def fitting(claims: ClaimsView) -> Iterator[None]:
    # One thread is fastest at this size, and gives the same digits however many cores a job has.
    with threadpool_limits(1):
        try:
            yield
        except ArithmeticError as error:
            raise InputError(f"{claims.path}: {error}") from None


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    write_bytes(path, content.getvalue())
