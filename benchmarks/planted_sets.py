"""Counterbalanced measurements with no label in them, or with the same accuracy at every stage."""

from collections.abc import Callable

import numpy as np

from routeprobe.diagnosis import SetMeasurements

LAYERS, WIDTH = 3, 48


class Draw:
    """One study's sets. Each generator gives states of (layers, claims, width)."""

    def __init__(self, sets: int, rng: np.random.Generator) -> None:
        self.rng, self.count = rng, 4 * sets
        self.groups, self.charts = np.arange(self.count) // 4, np.arange(self.count) // 2
        self.says_higher = np.arange(self.count) % 2
        tables = rng.uniform(10, 99, (sets, 4)).repeat(2, axis=0)
        pairs = np.array([rng.choice(4, 2, replace=False) for _ in range(sets)])
        for twin, pair in zip(tables[1::2], pairs, strict=True):
            twin[pair] = twin[pair[::-1]]
        self.values = tables[self.charts]
        first, second = np.take_along_axis(self.values, pairs[self.groups], axis=1).T
        self.labels = ((first > second) == self.says_higher).astype(int)

    def _by(self, ids: np.ndarray) -> np.ndarray:
        return self.rng.normal(size=(LAYERS, ids.max() + 1, WIDTH))[:, ids]

    def _wording(self) -> np.ndarray:
        return 2 * self._by(self.says_higher) + self._by(2 * self.groups + self.says_higher)

    def heavy_tails(self) -> np.ndarray:
        """Return states in which wording and chart add up, and the noise has outliers."""
        return self._wording() + self._by(self.charts) + self.rng.standard_t(2, (LAYERS, self.count, WIDTH))

    def amplified_wording(self) -> np.ndarray:
        """Return states in which each chart makes the wording louder or quieter, and the two mix nonlinearly."""
        gains = self.rng.lognormal(0, 0.7, self.count // 2)[self.charts, None]
        return np.tanh(gains * self._wording() / 2 + self._by(self.charts))

    def massive_features(self) -> np.ndarray:
        """Return states of few directions, with some features a thousand times the rest and sets of unlike size."""
        few = (self._wording() + self._by(self.charts) + self._by(np.arange(self.count)))[..., :5]
        sizes = self.rng.lognormal(0, 1, self.count // 4)[self.groups, None]
        return (5 + sizes * (few @ self.rng.normal(size=(5, WIDTH)))) * np.where(np.arange(WIDTH) < 3, 1000, 1)

    def without_label(self, states: Callable[["Draw"], np.ndarray]) -> SetMeasurements:
        """Return measurements from a generator of states, none of which holds the label."""
        last = states(self)
        margin = last[-1, :, -1]
        answers = np.where(self.rng.random(self.count) < 0.2, -1, margin > np.quantile(margin, 0.3))
        image_mean = states(self)[:, 2 * self.charts]
        return SetMeasurements(
            self.labels, self.groups, self.charts, self.values, last, states(self), image_mean, margin, answers
        )

    def without_drop(self, accuracy: float, errs_by_set: bool, is_chart: bool) -> SetMeasurements:
        """Return measurements whose every stage is right at `accuracy`. They err independently, the hard case."""
        units = self.groups if errs_by_set else np.arange(self.count)

        def belief() -> np.ndarray:
            return self.labels ^ (self.rng.random(self.count) > accuracy)[units]

        def holding(content: np.ndarray) -> np.ndarray:
            states = 0.2 * self._by(self.groups) + 0.1 * self._by(np.arange(self.count))
            states[-1] += content @ self.rng.normal(size=(content.shape[1], WIDTH))
            return states

        last, text_mean = holding(belief()[:, None]), holding(belief()[:, None])
        image_mean = holding(self.values / 20) if is_chart else None
        margin = 3 + belief() + 0.1 * self.rng.normal(size=self.count)
        return SetMeasurements(
            self.labels, self.groups, self.charts, self.values, last, text_mean, image_mean, margin, belief()
        )
