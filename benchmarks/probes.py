"""The exact solver beside scikit-learn's leave-one-out loop, in float64 on one thread."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import svd
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.harness import Bench, Seconds, require, timed, with_peak_gb
from routeprobe import held_out_scores
from routeprobe.config.conditions import BUILT_IN_FORMATS
from routeprobe.stats.folds import paper_folds
from routeprobe.store.activations import ClaimsView

DEPTHS = {"early": 1, "middle": 13, "late": 25}


def wide_states(claims: ClaimsView, pooling: str, first_layer: int) -> np.ndarray:
    """Return six of SmolVLM's layers side by side: (claims, 3456), about as wide as one layer of a 7B model."""
    return np.hstack([claims.states(pooling, layer) for layer in range(first_layer, first_layer + 6)]).astype(float)


def scikit_learn_loop(X: np.ndarray, y: np.ndarray, folds: Sequence[int], **options: object) -> np.ndarray:
    """Return the leave-one-out scores of the rows in `folds`, from one scikit-learn fit each."""
    probe = LogisticRegression(**{"C": 1.0, "max_iter": 1000} | options)
    with warnings.catch_warnings(action="ignore"):
        return np.array([probe.fit(np.delete(X, n, 0), np.delete(y, n)).decision_function(X[[n]])[0] for n in folds])


def converged_loop(X: np.ndarray, y: np.ndarray, folds: Sequence[int], C: float = 1.0) -> np.ndarray:
    """Return those scores at the probe's optimum."""
    # Rotated onto its own span, the problem is small enough for scikit-learn's Newton solver to finish.
    left, singular, _ = svd(X - X.mean(axis=0), full_matrices=False)
    return scikit_learn_loop(left * singular, y, folds, C=C, solver="newton-cholesky", tol=1e-13)


def _exact(X: np.ndarray, y: np.ndarray, repeats: int) -> tuple[np.ndarray, Seconds]:
    with threadpool_limits(1):
        runs = [timed(held_out_scores, X, y) for _ in range(repeats)]
    return runs[0][0], sorted(seconds for _, seconds in runs)[repeats // 2]


def _compare(X: np.ndarray, y: np.ndarray, scores: np.ndarray, seconds: Seconds, step: int) -> tuple[float, str]:
    folds = range(0, len(y), step)
    with threadpool_limits(1):
        rough, sampled = timed(scikit_learn_loop, X, y, folds)
    optimum = converged_loop(X, y, folds)
    error, baseline = np.abs(scores[folds] - optimum).max(), sampled.cpu / len(folds) * len(y)
    require(error < 1e-6, f"the exact solver is {error} from the optimum")
    return baseline / seconds.cpu, (
        f"{X.shape[0]} x {X.shape[1]}: {seconds} against {baseline:.0f} CPU s (from {len(folds)} folds), "
        f"{baseline / seconds.cpu:.0f} times faster; off by {error:.0e}, L-BFGS by {np.abs(rough - optimum).max():.2f}"
    )


def probe(bench: Bench) -> Iterator[str]:
    """Yield the exact solver's time and error at three depths of each pooling."""
    claims, ratios = bench.real_states("basic_chart"), []
    for pooling in ("mean", "last"):
        for depth, layer in DEPTHS.items():
            X = wide_states(claims, pooling, layer)
            ratio, line = _compare(X, claims.labels, *_exact(X, claims.labels, 5), step=18)
            ratios.append(ratio)
            yield f"{pooling}, {depth}, {line}"
    yield f"geometric mean: {np.exp(np.log(ratios).mean()):.0f} times faster"


def probe_large(bench: Bench) -> Iterator[str]:
    """Yield the same for ten times the claims, which ten conditions stand in for."""
    conditions = [*BUILT_IN_FORMATS, *(f"{name}_mismatched" for name in BUILT_IN_FORMATS)]
    views = [bench.real_states(condition) for condition in conditions]
    X = np.vstack([wide_states(claims, "mean", DEPTHS["middle"]) for claims in views])
    y = np.concatenate([claims.labels for claims in views])
    (scores, seconds), peak = with_peak_gb(_exact, X, y, 1)
    yield f"{_compare(X, y, scores, seconds, step=540)[1]}; peak {peak:.2f} GB"
    with threadpool_limits(1):
        yield f"with 10 folds in place of leave-one-out: {timed(held_out_scores, X, y, paper_folds(y, 10, 0))[1]}"
