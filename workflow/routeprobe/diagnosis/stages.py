"""Each stage's accuracy on every held-out set, and its exact p-value."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from routeprobe.core.errors import InputError
from routeprobe.diagnosis.measurements import Layers, SetMeasurements, arrange
from routeprobe.diagnosis.probe import Targets, best_fit, better_of
from routeprobe.stats.ridge import without_traces

STAGES = ("seen", "computed", "routed", "preferred", "answered")
MIN_SETS = 8
EXCHANGES = 999
_MARGIN_RESOLUTION = 0.01  # A smaller change would not outlast bfloat16, in which models usually run.
_SIDES = np.array([1.0, -1.0, 1.0, -1.0])


class TooFewSets(InputError):
    def __init__(self, count: int) -> None:
        super().__init__(f"A diagnosis needs {MIN_SETS} sets that share no chart or table, and there are {count}.")
        self.count = count


class Stage(NamedTuple):
    by_set: np.ndarray
    """The accuracy on each set while it was held out."""
    p: float

    @property
    def accuracy(self) -> float:
        return float(self.by_set.mean())


class Stages(NamedTuple):
    measured: dict[str, Stage]
    """In the order of `STAGES`. `seen` is absent where it can't be measured."""
    sets: int
    unparsed: float


def measure_stages(sets: SetMeasurements, seed: int, folds: int = 5, exchanges: int = EXCHANGES) -> Stages:
    """Every fit and choice is made again for each random exchange of tables within sets, which makes p exact."""
    rows = arrange(sets, seed)
    count = len(rows)
    if count < MIN_SETS:
        raise TooFewSets(count)
    rng = np.random.default_rng([seed, 1])
    fold_of = rng.permutation(count) % min(max(folds, 2), count)
    # The first vector leaves the sets as they are. A sign of -1 exchanges a set's tables, and so flips its labels.
    signs = np.vstack([np.ones(count), rng.choice([-1.0, 1.0], (exchanges, count))])

    scores = {}
    if sets.image_mean is not None and (tables := _table_targets(sets.values, rows)):
        charts = (layer.reshape(2 * count, 2, -1).mean(axis=1) for layer in _layers(sets.image_mean, rows))
        scores["seen"] = best_fit(charts, tables, fold_of, signs).accuracy
    labels = Targets(_SIDES, np.zeros((count, 1)), np.ones((count, 1)))
    last = best_fit(map(without_traces, _layers(sets.last, rows)), labels, fold_of, signs)
    text = best_fit(_layers(sets.text_mean, rows), labels, fold_of, signs)
    scores["computed"], scores["routed"] = better_of(last, text).accuracy, last.accuracy
    scores["preferred"] = _cut_margin(np.asarray(sets.margin, float)[rows], fold_of, signs)
    answers = np.asarray(sets.answers)[rows]
    said = np.select([answers == 1, answers == 0], [1, -1], 0)
    scores["answered"] = 0.5 + 0.5 * signs * (said * _SIDES).mean(axis=1)
    return Stages({name: _stage(score) for name, score in scores.items()}, count, float((said == 0).mean()))


def _stage(scores: np.ndarray) -> Stage:
    totals = scores.sum(axis=1)  # Sums of eighths, so equal totals compare as equal.
    return Stage(scores[0], float((totals >= totals[0]).mean()))


def _layers(states: Layers, rows: np.ndarray) -> Iterator[np.ndarray]:
    return (np.asarray(states[layer])[rows.ravel()] for layer in range(len(states)))


def _table_targets(values: np.ndarray | None, rows: np.ndarray) -> Targets | None:
    if values is None:
        return None
    tables = np.asarray(values, float)[rows[:, ::2]].reshape(len(rows), 2, -1)
    if not tables.size or not np.isfinite(tables).all():
        return None
    # A chart's axis is fitted to its values, so heights show them only up to scale.
    largest = np.abs(tables).max(axis=2, keepdims=True)
    tables = tables / np.where(largest > 0, largest, 1)
    gaps = (tables[:, 0] - tables[:, 1]) / 2
    # Twins with the same heights can't be told apart by their values, whatever the model sees.
    return Targets(_SIDES[:2], tables.mean(axis=1), gaps) if (np.abs(gaps).max(axis=1) > 1e-9).all() else None


def _cut_margin(margins: np.ndarray, folds: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Accuracy by sign vector and set, when a margin above the training sets' best cut-off means Supported."""
    if not np.isfinite(margins).all():
        raise InputError("a diagnosis needs finite margins")
    margins = np.round((margins - np.median(margins)) / _MARGIN_RESOLUTION)
    labels, accuracy = signs[:, :, None] * _SIDES, np.empty(signs.shape)
    for fold in np.unique(folds):
        is_tested = folds == fold
        training = margins[~is_tested].ravel()
        order = np.argsort(training)
        levels, counts = np.unique(training, return_counts=True)
        cuts = np.append((levels[:-1] + levels[1:]) / 2, np.inf)
        # Raising the cut-off past a claim gains one if it is refuted, and loses one if it is supported.
        gains = -labels[:, ~is_tested].reshape(len(signs), -1)[:, order].cumsum(axis=1)[:, counts.cumsum() - 1]
        ties = (gains == gains.max(axis=1, keepdims=True)).cumsum(axis=1)
        middle = (2 * ties >= ties[:, -1:]).argmax(axis=1)
        says_supported = margins[is_tested] > cuts[middle, None, None]
        accuracy[:, is_tested] = (says_supported == (labels[:, is_tested] > 0)).mean(axis=2)
    return accuracy
