"""Activations with known content: table identity and claim wording always, and a label signal where it is planted."""

import numpy as np

# How many tables have so many (supported, refuted) claims, among the 162 SciTab claims of docs/results.md.
TABLES = {(1, 1): 23, (2, 2): 7, (4, 4): 4, (2, 1): 4, (1, 0): 4, (3, 3): 3, (3, 2): 2, (6, 6): 1}
# Set so that, with no signal, probes behave as on SmolVLM's real states: a controlled AUROC near 0.65, a standard
# error of the gain near 0.03, and scores that correlate near 0.8 between neighbouring layers.
LAYER_CORRELATION, CLAIM_NOISE, RUN_NOISE, WORDING = 0.9, 0.45, 0.2, 1.2
SIGNAL = 2.57  # Raises the controlled AUROC, at the chosen layer, to about 0.85.


def scitab_structure() -> tuple[np.ndarray, np.ndarray]:
    """Labels and groups."""
    tables = [[1] * supported + [0] * refuted for (supported, refuted), count in TABLES.items() for _ in range(count)]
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
        tables = self._tables[pooling][:, self._wrong_tables if is_mismatched else self.groups]
        return self._words + tables + RUN_NOISE * self._noise(len(self.labels)) + signal * self._signal

    def _noise(self, rows: int) -> np.ndarray:
        noise = self._rng.normal(size=(self._layers, rows, self._width))
        for layer in range(1, self._layers):
            noise[layer] = LAYER_CORRELATION * noise[layer - 1] + np.sqrt(1 - LAYER_CORRELATION**2) * noise[layer]
        return noise
