"""A page with every claim. It holds the index, and reads what is large from `claims/` when a claim is opened."""

import base64
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.config.settings import Settings
from routeprobe.outputs.kinds import Made, Output
from routeprobe.outputs.sections import BROWSER
from routeprobe.outputs.templates import render
from routeprobe.results.cell import Cell
from routeprobe.results.results import Results, Row
from routeprobe.store.activations import ClaimsView
from routeprobe.store.responses import answers

PAGE, SCRIPT = "claims.html", "claims.js"
CLAIMS_PER_FILE = 25


class Browser(Output):
    def paths(self, settings: Settings) -> list[str]:
        return [PAGE]

    def make(self, results: Results) -> Made:
        cells = list(results.answered)
        widest = max((cell.all_claims for cell in cells), key=lambda claims: len(claims.labels))
        ids = list(widest.read("claim_id"))
        claims = [
            {"id": id, "text": text, "label": int(label), "group": group, "columns": results.study.columns.get(id, {})}
            for id, text, label, group in zip(ids, widest.read("claim"), widest.labels, widest.groups, strict=True)
        ]
        texts: dict[str, int] = {}
        index = {
            "claims": claims,
            "cells": [_summary(results, cell, ids, texts) for cell in cells],
            "texts": list(texts),
            "perFile": CLAIMS_PER_FILE,
            "poolings": {name: results.labels[name] for name in PAPER_POOLINGS},
        }
        files = {PAGE: render(Path(__file__).with_name(PAGE), index=index, script=SCRIPT).encode()}
        for number, cell in enumerate(cells):
            for start, details in _details(cell):
                name = f"{number}-{start // CLAIMS_PER_FILE}"
                files[f"claims/{name}.js"] = f"received({json.dumps(name)}, {json.dumps(details)});".encode()
            for image in set(cell.all_claims.read("image")) - {""}:
                files[f"claims/images/{image}"] = cell.all_claims.evidence(image)
        return Made(files)


def _summary(results: Results, cell: Cell, ids: list[str], texts: dict[str, int]) -> Row:
    """What the filters need, a list per field. `rows` gives each of the page's claims its place in these, if any."""
    claims, controlled = cell.all_claims, cell.controlled("mean")
    places = {id: row for row, id in enumerate(claims.read("claim_id"))}
    probe = np.full(len(places), None)
    probe[claims.read("paired")] = (controlled or cell.best_layer("mean")).predicted.tolist()
    return {
        **cell.names,
        "label": cell.condition.label,
        "protocol": "controlled" if controlled else "paper's",
        "layers": cell.layers,
        "rows": [places.get(id) for id in ids],
        "answer": answers(claims, results.settings.answers).tolist(),
        "probe": probe.tolist(),
        "margin": claims.read("margin").astype(float).round(3).tolist(),
        "response": claims.read("response").tolist(),
        "text": [texts.setdefault(text, len(texts)) for text in claims.read("table")],
    }


def _details(cell: Cell) -> Iterator[tuple[int, list[Row]]]:
    claims, protocol = cell.all_claims, "paper" if cell.controlled("mean") is None else "controlled"
    fields = {name: claims.read(name) for name in ("prompt", "image", "stop_reason", "paired")}
    probed = np.cumsum(fields["paired"]) - 1
    for start in range(0, len(probed), CLAIMS_PER_FILE):
        rows = range(start, min(start + CLAIMS_PER_FILE, len(probed)))
        details: list[Row] = [{name: fields[name][row] for name in ("prompt", "image", "stop_reason")} for row in rows]
        for row, detail, heat in zip(rows, details, _heat_maps(claims, rows), strict=True):
            by_layer = {name: cell.probes(name, protocol)[:, probed[row]].round(3).tolist() for name in PAPER_POOLINGS}
            detail |= {"scores": by_layer if fields["paired"][row] else None, "heat": heat}
        yield start, details


def _heat_maps(claims: ClaimsView, rows: range) -> Iterator[dict[str, Any] | None]:
    """For each claim, its layers one below the other as a picture, each scaled to its own peak."""
    from PIL import Image

    if not claims.has("attention/map"):
        yield from [None] * len(rows)
        return
    masses = claims.read("attention/image_mass")
    levels = np.arange(256)
    colours = np.column_stack([np.full(256, 230), 170 - 170 * levels // 255, np.zeros(256, int), 200 * levels // 255])
    for row, maps in zip(rows, claims.attention_maps(rows).swapaxes(0, 1).astype(np.float32), strict=True):
        if np.isnan(maps).any():
            yield None
            continue
        scaled = 255 * maps / np.maximum(maps.max(axis=(1, 2), keepdims=True), 1e-30)
        picture, content = Image.fromarray(np.vstack(list(scaled.round().astype(np.uint8)))), io.BytesIO()
        picture.putpalette(colours.astype(np.uint8).tobytes(), "RGBA")
        picture.save(content, "PNG", compress_level=3)
        yield {
            "png": base64.b64encode(content.getvalue()).decode(),
            "mass": masses[:, row].astype(float).round(4).tolist(),
        }


DECLARED = [Browser(name="claims", section=BROWSER, title="The claim browser", caption="It reads the folder claims/.")]
