"""What the paper's figures and the page show beyond the tables."""

import base64
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from routeprobe.config.conditions import mismatched
from routeprobe.stats.cells import Cell, Cells

Row = dict[str, Any]
EXAMPLES = 5


def _attention_layers(cells: Cells) -> Iterator[Row]:
    for cell in cells.of(cells.study.settings.chart_formats):
        names = ("image_ratio", "image_ratio_no_sink", "gini", "cv")
        means = {name: pd.DataFrame(cell.claims.read(f"attention/{name}"), dtype=float).mean(axis=1) for name in names}
        for place, values in pd.DataFrame(means).iterrows():
            yield cell.key | {"layer": place + 1} | values.to_dict()


def _attention_claims(cells: Cells) -> Iterator[Row]:
    for cell in cells.of(cells.study.settings.chart_formats):
        for claim, ratio in zip(
            cell.claims.read("claim_id"), cell.claims.read("attention/image_ratio")[-1], strict=True
        ):
            yield cell.key | {"claim_id": claim, "final_ratio": ratio}


def _similarity(cells: Cells) -> Iterator[Row]:
    def directions(model: str, condition: str, layer: int) -> np.ndarray:
        states = cells[model, condition].claims.states("mean", layer).astype(float)
        return states / np.linalg.norm(states, axis=1, keepdims=True)

    study = cells.study
    for model in cells.models:
        # The last layer is after the final norm, and so on another scale.
        for layer in range(study.model(model).layers):
            table = directions(model, "table", layer)
            for format in study.settings.chart_formats:
                pairs = {"matched": format} | (
                    {"mismatched": mismatched(format)} if study.has_mismatched(format) else {}
                )
                for pair, condition in pairs.items():
                    cosine = (table * directions(model, condition, layer)).sum(axis=1).mean()
                    yield {"model": model, "format": format, "pair": pair, "layer": layer, "cosine": cosine}


def _examples(cells: Cells) -> Iterator[Row]:
    shown = cells.study.settings.chart_formats[:1] + ["table"] * ("table" in cells.formats)
    for cell in cells.of(shown):
        best = cell.best_layer("mean")
        probe_right, model_right = best.predicted == cell.labels, cell.answers == cell.labels
        rows = np.flatnonzero(model_right & ~probe_right if cell.condition == "table" else probe_right & ~model_right)
        sample = np.random.default_rng(cells.study.settings.controls.seed).permutation(rows)[:EXAMPLES]
        yield cell.key | {
            "flipped": best.flipped,
            "cases": len(rows),
            "examples": [_example(cell, row) for row in sample],
        }


def _example(cell: Cell, row: int) -> Row:
    example = {name: cell.claims.read(name)[row] for name in ("claim_id", "claim", "table", "response")}
    name = cell.claims.read("image")[row]
    return example | {
        "label": "Supported" if cell.labels[row] else "Refuted",
        "image": base64.b64encode(cell.claims.evidence(name)).decode() if name else "",
        "image_type": "png" if name.endswith(".png") else "jpeg",
    }


def _provenance(cells: Cells) -> Iterator[Row]:
    for cell in cells.of(cells.study.conditions):
        plain = ("checkpoint", "revision", "dtype", "hardware", "created", "routeprobe_version")
        nested = ("versions", "decoding", "dataset", "prompt_template", "image_options")
        yield {
            **cell.key,
            **{name: cell.claims.attributes[name] for name in plain},
            **{name: cell.claims.json_attribute(name) for name in nested},
            "claims": len(cell.labels),
            "groups": cells.bootstrap.groups,
            "largest_batch": int(cell.claims.read("batch_size").max()),
            "mean_tokens": float(cell.claims.read("tokens/total").mean()),
        }


BUILDERS = {
    "attention_layers.csv": _attention_layers,
    "attention_claims.csv": _attention_claims,
    "similarity.csv": _similarity,
    "examples.json": _examples,
    "provenance.json": _provenance,
}
