"""Activations with known content: table identity and claim wording always, and a label signal where it is planted.

The verdict's rule and the intervals' widening were developed on `PlantedModel` and on independent Gaussian noise.
`held_out_states` is for measuring them. Only the wording check was tuned on it, with seeds from 100,000 up.
"""

from typing import NamedTuple

import numpy as np

# How many tables have so many (true, false) claims, among the 162 SciTab claims of docs/results.md.
TABLES = {(1, 1): 23, (2, 2): 7, (4, 4): 4, (2, 1): 4, (1, 0): 4, (3, 3): 3, (3, 2): 2, (6, 6): 1}
# Set so that, with no signal, probes behave as on SmolVLM's real states: a controlled AUROC near 0.65, a standard
# error of the gain near 0.03, and scores that correlate near 0.8 between neighbouring layers.
LAYER_CORRELATION, CLAIM_NOISE, RUN_NOISE, WORDING = 0.9, 0.45, 0.2, 1.2
SIGNAL = 2.57  # Raises the controlled AUROC, at the chosen layer, to about 0.85.


def scitab_structure() -> tuple[np.ndarray, np.ndarray]:
    """Return labels and groups, each (claims,), laid out as SciTab's are."""
    tables = [[1] * true + [0] * false for (true, false), count in TABLES.items() for _ in range(count)]
    return np.concatenate(tables), np.repeat(np.arange(len(tables)), [len(table) for table in tables])


class PlantedModel:
    """One draw of claims and tables. Its states are (layers, claims, width)."""

    def __init__(self, seed: int, layers: int = 29, width: int = 64) -> None:
        self.labels, self.groups = scitab_structure()
        self._rng, self._layers, self._width = np.random.default_rng(seed), layers, width
        self._wrong_tables = (self.groups + 1) % (self.groups.max() + 1)
        self._signs = self.labels[None, :, None] - 0.5
        self._tables = {pooling: self._noise(self.groups.max() + 1) for pooling in ("mean", "last")}
        # At right angles, so that every draw has the same true effect and intervals have one truth to cover.
        wording, signal = np.linalg.qr(self._rng.normal(size=(width, 2)))[0].T
        # Both poolings see one claim, so they share its wording. Twins share a topic as well.
        words = CLAIM_NOISE * self._noise(len(self.labels)) + self._noise(self.groups.max() + 1)[:, self.groups]
        self._words = words + WORDING * self._signs * wording
        self._signal = self._signs * signal * np.sin(np.linspace(0, 0.75 * np.pi, layers))[:, None, None]

    def states(self, pooling: str, is_mismatched: bool = False, signal: float = 0.0) -> np.ndarray:
        """Return one pooling's states, with a label signal of this strength."""
        tables = self._tables[pooling][:, self._wrong_tables if is_mismatched else self.groups]
        return self._words + tables + RUN_NOISE * self._noise(len(self.labels)) + signal * self._signal

    def _noise(self, rows: int) -> np.ndarray:
        noise = self._rng.normal(size=(self._layers, rows, self._width))
        for layer in range(1, self._layers):
            noise[layer] = LAYER_CORRELATION * noise[layer - 1] + np.sqrt(1 - LAYER_CORRELATION**2) * noise[layer]
        return noise


class Claims(NamedTuple):
    """A design: each claim's label, and the numbers of its group, wording and table, all (claims,)."""

    labels: np.ndarray
    groups: np.ndarray
    wordings: np.ndarray
    tables: np.ndarray
    is_counterbalanced: bool


def counterbalanced_sets(count: int) -> Claims:
    """Return so many sets of two wordings crossed with two tables."""
    groups = np.repeat(np.arange(count), 4)
    wordings, tables = np.tile([0, 1, 0, 1], count), np.tile([0, 0, 1, 1], count)
    return Claims((wordings == tables).astype(int), groups, 2 * groups + wordings, 2 * groups + tables, True)


def claims_on_tables(sizes: list[int]) -> Claims:
    """Return so many claims on each table, false and true in turn."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    places = np.arange(len(groups))
    return Claims(places % 2, groups, places, groups, False)


def with_one_label_groups(claims: Claims) -> Claims:
    """Return the design with a single label in every other group."""
    labels = np.where(claims.groups % 2, claims.groups // 2 % 2, claims.labels)
    return claims._replace(labels=labels, is_counterbalanced=False)


class Plant(NamedTuple):
    """What is planted in the states."""

    mean: float = 0.0
    last: float = 0.0
    """The signal in each pooling, which only true evidence brings."""
    last_wording: float = 1.0
    """How much more the wording gives away at the last token than in the mean pool."""
    amplification: float = 1.0
    """What true evidence multiplies the wording by."""
    disturbance: float = 0.0
    """The noise that mismatched evidence adds."""
    table_leak: float = 0.0
    """How far a table's own states give away its claims' commoner label."""


States = dict[str, np.ndarray]
GENERATORS = ("skewed", "network")
HELD_OUT_LAYERS, HELD_OUT_WIDTH = 6, 96
_SIGNAL_BY_LAYER = np.array([0, 0, 0.4, 0.8, 1, 0.7])[:, None, None]


def held_out_states(generator: str, claims: Claims, plant: Plant, seed: int) -> tuple[States, States]:
    """Return each pooling's states, (layers, claims, width), under true and under mismatched evidence.

    In `skewed`, wording, table and heavy-tailed noise add up, and most of their variance lies in a few directions. In
    `network`, a random residual network mixes them, so that claim and table interact without regard to the label. Both
    have features of very different sizes, a constant first layer at the last token, and a signal whose strength varies
    by group.
    """
    # One model for all seeds, so that intervals have one truth to cover.
    model, rng = np.random.default_rng(GENERATORS.index(generator)), np.random.default_rng([seed, 7])
    width, count, group_count = HELD_OUT_WIDTH, len(claims.labels), claims.groups.max() + 1
    signal, wording, leak = np.linalg.qr(model.normal(size=(width, 3)))[0].T
    sizes, offsets = model.lognormal(0, 1, width), 20 * model.standard_t(2, width)
    spectrum = np.arange(1, width + 1) ** (-0.5 if generator == "skewed" else 0.0)
    mixing = (spectrum / np.sqrt(np.mean(spectrum**2)))[:, None] * np.linalg.qr(model.normal(size=(width, width)))[0]
    blocks = model.normal(size=(HELD_OUT_LAYERS, width, width)) / np.sqrt(width)

    def noise(*rows: int) -> np.ndarray:
        return rng.standard_t(4, (*rows, width)) / np.sqrt(2) @ mixing

    def through_layers(inputs: np.ndarray) -> np.ndarray:
        if generator == "skewed":
            return inputs + 0.3 * noise(HELD_OUT_LAYERS, count).cumsum(axis=0)
        layers = [inputs]
        for block in blocks[1:]:
            layers.append(layers[-1] + 0.7 * np.tanh(layers[-1] @ block + 0.5))
        return np.stack(layers) + 0.2 * noise(HELD_OUT_LAYERS, count)

    signs = claims.labels[:, None] - 0.5
    leaning = (np.bincount(claims.groups, signs[:, 0]) / np.bincount(claims.groups))[claims.groups, None]
    tables = noise(claims.tables.max() + 1)
    tables[claims.tables] += plant.table_leak * leaning * leak
    wrong_tables = (claims.tables + len(tables) // group_count) % len(tables)
    words = 0.7 * noise(claims.wordings.max() + 1)[claims.wordings]
    tell = np.zeros(width) if claims.is_counterbalanced else 1.5 * signs * wording
    planted = _SIGNAL_BY_LAYER * rng.gamma(8, 1 / 8, group_count)[claims.groups, None] * signs * signal
    true, mismatched = {}, {}
    for pooling, strength, said in (
        ("mean", plant.mean, words + tell),
        ("last", plant.last, words + plant.last_wording * tell),
    ):
        own = through_layers(plant.amplification * said + tables[claims.tables]) + strength * planted
        other = through_layers(said + tables[wrong_tables] + plant.disturbance * noise(count))
        if pooling == "last":
            own[0] = other[0] = 0
        true[pooling], mismatched[pooling] = ((offsets + sizes * one).astype(np.float32) for one in (own, other))
    return true, mismatched
