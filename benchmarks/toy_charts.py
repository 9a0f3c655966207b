"""The task of the models with known faults: compare two of four bars in a chart of 32 by 32 pixels."""

import json
import random
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import claim_record
from routeprobe.data.records import Table
from routeprobe.data.sets.cutting import cut_sets, table_values

PIXELS = 32
TREES = ("Oak", "Elm", "Ash", "Fir")
COLUMNS = ("Tree", "Height")
CLAIM = "Height is {word} for {first} than for {second}."
CHART_PROMPT = "{claim} True or not?"
_COLOURS = np.array([(0, 114, 178), (230, 159, 0), (0, 158, 115), (204, 121, 167)])


def draw(values: np.ndarray, top: float | None = None) -> np.ndarray:
    """Return RGB bytes, (charts, 32, 32, 3), for values of (charts, 4). Place and colour stand for a tree's name.

    The axis ends at `top`, or else at each chart's highest bar.
    """
    heights = (PIXELS - 2) * values / (top or values.max(axis=1, keepdims=True))
    filled = np.clip(heights[:, None, :] - np.arange(PIXELS)[::-1, None], 0, 1)
    bars = (255 + filled[..., None] * (_COLOURS - 255)).round().astype(np.uint8).repeat(PIXELS // 4, axis=2)
    bars[:, :, :: PIXELS // 4] = 255
    return bars


def write_claims(folder: Path, sets: int, seed: int) -> Path:
    """Write a claims file of counterbalanced sets with their tables and images, and return its path."""
    rng = random.Random(seed)
    tables = [
        Table(columns=COLUMNS, rows=tuple((tree, f"{rng.uniform(10, 99):.1f}") for tree in TREES))
        for _ in range(10 * sets)
    ]
    claims, generated = cut_sets(tables, sets, (len(TREES), 1), seed)
    if generated:
        raise ValueError(f"only {sets - generated} sets could be cut with the names that the models know")
    (folder / "charts").mkdir(parents=True, exist_ok=True)
    records = []
    for claim in claims:
        image = f"charts/{claim.id[:-1]}.png"
        Image.fromarray(draw(np.array(table_values(claim.table)).T)[0]).save(folder / image)
        records.append(claim_record(claim) | {"basic_chart": image})
    path = folder / "claims.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path
