"""Probe one block of layers of one activation file, under both protocols."""

import io
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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
from routeprobe.probe.protocols import can_nest, is_constant, nested_scores, paper_scores


def probe_block(study: Study, model: str, condition: str, block: str) -> None:
    """Write `<pooling>/<name>` arrays with a row per layer. The controlled ones are absent with too few groups."""
    settings, claims = study.settings, open_result(study, model, condition)
    require_practical(len(claims.labels), settings.probe)
    labels = claims.labels[:, None]
    folds = paper_folds(claims.labels, settings.probe.folds, settings.controls.seed)
    outer_folds = controlled_folds(settings, claims)
    results = defaultdict(list)
    with fitting(claims):
        for layer in study.layer_blocks(model)[block]:
            for pooling in distinct_poolings(claims):
                states = claims.states(pooling, layer)
                paper = Probe(settings.probe.C, settings.probe.standardize, settings.probe.solver)
                found = {
                    "paper": paper_scores(paper, states, labels, folds)[0],
                    "constant": np.array(is_constant(states)),
                }
                found["paper_unconverged"] = np.array(paper.unconverged)
                if outer_folds is not None:
                    controlled = Probe(settings.probe.C, True, settings.probe.solver)
                    outer, inner = nested_scores(controlled, states, labels, outer_folds)
                    found |= {
                        "controlled": outer[0],
                        "inner": inner[0],
                        "controlled_unconverged": np.array(controlled.unconverged),
                    }
                for name, values in found.items():
                    results[f"{pooling}/{name}"].append(values)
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
