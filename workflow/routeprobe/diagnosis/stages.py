"""Each stage's accuracy on every held-out set, and its exact p-value."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from routeprobe.core.errors import InputError
from routeprobe.data.sets.counterbalance import MIN_SETS
from routeprobe.diagnosis.measurements import Layers, SetMeasurements, arrange
from routeprobe.diagnosis.probe import Targets, best_fit, better_of, directions
from routeprobe.stats.cut_offs import are_best_cuts
from routeprobe.stats.ridge import without_traces
from routeprobe.stats.sign_flips import sign_vectors

STAGES = ("seen", "computed", "routed", "preferred", "answered")
EXCHANGES = 999
_MARGIN_RESOLUTION = 0.01  # A smaller change would not outlast bfloat16, in which models usually run.
_SIDES = np.array([1.0, -1.0, 1.0, -1.0])


class TooFewSets(InputError):
    """Fewer than `MIN_SETS` sets can be used."""

    def __init__(self, count: int) -> None:
        super().__init__(f"a diagnosis needs more than {count} sets")
        self.count = count


class Stage(NamedTuple):
    """One stage's accuracies, and its exact p-value against chance."""

    by_set: np.ndarray
    """(sets,): the accuracy on each set while it was held out."""
    p: float

    @property
    def accuracy(self) -> float:
        """The mean over the sets."""
        return float(self.by_set.mean())


class Output(NamedTuple):
    """How well the values are read from the encoder's output or the projector's."""

    mean: Stage
    best: Stage
    """From the mean or the grid, whichever does better on the training sets."""
    mean_error: float
    """The squared error of the mean's probe on left-out sets. It still grows where the accuracy stays at 1."""
    directions: int
    """How many directions hold nearly all that its cells vary by."""


class Stages(NamedTuple):
    """All stages of one diagnosis."""

    measured: dict[str, Stage]
    """In the order of `STAGES`. A stage that could not be tested is absent."""
    sets: int
    unparsed: float
    not_made: tuple[str, ...] = ()
    """A sentence for each absent stage, which says why."""
    outputs: dict[str, Output] = {}
    """By part. It is empty where `seen` was not made, or the file lacks those states."""
    at_prompt: Stage | None = None
    """The probe on the prompt's last token, where `routed` is that of the token before the answer."""


def measure_stages(sets: SetMeasurements, seed: int, folds: int = 5, exchanges: int = EXCHANGES) -> Stages:
    """Return each stage's held-out accuracies and p-value.

    Every fit and choice is made again for each random exchange of tables within sets, which makes p exact.
    """
    rows = arrange(sets.labels, sets.groups, sets.evidence, seed)
    count = len(rows)
    if count < MIN_SETS:
        raise TooFewSets(count)
    fold_of = np.random.default_rng([seed, 1]).permutation(count) % min(max(folds, 2), count)
    # The first vector leaves the sets as they are. A sign of -1 exchanges a set's tables, and so flips its labels.
    signs = sign_vectors(count, seed, exchanges).astype(float)

    scores, not_made, outputs = {}, [], {}
    if sets.image_mean is None:
        not_made.append("The stage Seen needs an image, and the evidence is text.")
    elif sets.values is None or not np.isfinite(sets.values).all():
        not_made.append("The stage Seen needs the charts' tables, at hand, without gaps and all of one shape.")
    elif not (tables := _table_targets(sets.values, rows)):
        not_made.append("The stage Seen needs a set's two charts to differ in their heights, and in one they don't.")
    else:
        charts = (layer.reshape(2 * count, 2, -1).mean(axis=1) for layer in _layers(sets.image_mean, rows))
        scores["seen"] = best_fit(charts, tables, fold_of, signs).accuracy
        for part, states in (sets.image_states(rows[:, ::2].ravel()) if sets.image_states else {}).items():
            mean = best_fit([states[:, 0]], tables, fold_of, signs)
            grid = best_fit([states[:, 1:].reshape(len(states), -1)], tables, fold_of, signs)
            best, error = better_of(mean, grid), float(mean.error[0].mean())
            outputs[part] = Output(_stage(mean.accuracy), _stage(best.accuracy), error, directions(states))
    labels = Targets(_SIDES, np.zeros((count, 1)), np.ones((count, 1)))
    last = best_fit(map(without_traces, _layers(sets.last, rows)), labels, fold_of, signs)
    text = best_fit(_layers(sets.text_mean, rows), labels, fold_of, signs)
    computed, routed, at_prompt = better_of(last, text), last, None
    if sets.before_answer is not None:
        routed = best_fit(map(without_traces, _layers(sets.before_answer, rows)), labels, fold_of, signs)
        computed, at_prompt = better_of(routed, computed), _stage(last.accuracy)
    scores["computed"], scores["routed"] = computed.accuracy, routed.accuracy
    if np.isfinite(margins := np.asarray(sets.margin, float)[rows]).all():
        scores["preferred"] = _cut_margin(margins, fold_of, signs)
    else:
        not_made.append("The stage Preferred needs a finite margin for every claim, and one is missing.")
    answers = np.asarray(sets.answers)[rows]
    said = np.select([answers == 1, answers == 0], [1, -1], 0)
    scores["answered"] = 0.5 + 0.5 * signs * (said * _SIDES).mean(axis=1)
    measured = {name: _stage(score) for name, score in scores.items()}
    return Stages(measured, count, float((said == 0).mean()), tuple(not_made), outputs, at_prompt)


def _stage(scores: np.ndarray) -> Stage:
    totals = scores.sum(axis=1)  # Sums of eighths, so equal totals compare as equal.
    return Stage(scores[0], float((totals >= totals[0]).mean()))


def _layers(states: Layers, rows: np.ndarray) -> Iterator[np.ndarray]:
    return (np.asarray(states[layer])[rows.ravel()] for layer in range(len(states)))


def _table_targets(values: np.ndarray, rows: np.ndarray) -> Targets | None:
    tables = np.asarray(values, float)[rows[:, ::2]].reshape(len(rows), 2, -1)
    # A chart's axis is fitted to its values, so heights show them only up to scale.
    largest = np.abs(tables).max(axis=2, keepdims=True)
    tables = tables / np.where(largest > 0, largest, 1)
    gaps = (tables[:, 0] - tables[:, 1]) / 2
    # Twins with the same heights can't be told apart by their values, whatever the model sees.
    return Targets(_SIDES[:2], tables.mean(axis=1), gaps) if (np.abs(gaps).max(axis=1) > 1e-9).all() else None


def _cut_margin(margins: np.ndarray, folds: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Accuracy by sign vector and set, when a margin above the training sets' best cut-off means a true claim."""
    margins = np.round((margins - np.median(margins)) / _MARGIN_RESOLUTION)
    labels, accuracy = signs[:, :, None] * _SIDES, np.empty(signs.shape)
    for fold in np.unique(folds):
        is_tested = folds == fold
        training = margins[~is_tested].ravel()
        levels = np.unique(training)
        cuts = np.append((levels[:-1] + levels[1:]) / 2, np.inf)
        ties = are_best_cuts(training, labels[:, ~is_tested].reshape(len(signs), -1), cuts).cumsum(axis=1)
        middle = (2 * ties >= ties[:, -1:]).argmax(axis=1)
        says_true = margins[is_tested] > cuts[middle, None, None]
        accuracy[:, is_tested] = (says_true == (labels[:, is_tested] > 0)).mean(axis=2)
    return accuracy
