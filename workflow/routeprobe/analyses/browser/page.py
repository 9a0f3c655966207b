"""A page with every claim. It holds the index, and reads what is large from `claims/` when a claim is opened."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from routeprobe.analyses.browser.heat_maps import heat_key, heat_maps
from routeprobe.analyses.predictions import TIE, own_columns, probe_predictions, zeroed_ties
from routeprobe.answers.kind import UNPARSED
from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.config.settings import Settings
from routeprobe.outputs.kinds import Made, Output
from routeprobe.outputs.sections import BROWSER
from routeprobe.outputs.templates import render
from routeprobe.results.cell import Cell
from routeprobe.results.results import Results, Row
from routeprobe.store.responses import answers, follow_up_answers

PAGE = "claims.html"
# They are joined into one script, in this order, because a page that is opened from a file can't import modules.
SCRIPTS = ("common.js", "view.js", "list.js", "plots.js", "claim.js", "start.js")
CLAIMS_PER_FILE = 25
CLAIMS_PER_PAGE = 100


class Browser(Output):
    """The claim browser: its page, and the folder with the prompts, scores by layer, images and heat maps."""

    def paths(self, settings: Settings) -> list[str]:
        """The page alone, since the folder's files are not known before the claims are."""
        return [PAGE]

    def make(self, results: Results) -> Made:
        """The page and every file of its folder."""
        files = {PAGE: render(Path(__file__).with_name(PAGE), index=_index(results), scripts=SCRIPTS).encode()}
        for number, cell in enumerate(results.answered):
            for part, details in enumerate(_details(cell)):
                name = f"{number}-{part}"
                files[f"claims/{name}.js"] = f"received({json.dumps(name)}, {json.dumps(details)});".encode()
            for image in set(cell.all_claims.read("image")) - {""}:
                files[f"claims/images/{image}"] = cell.all_claims.evidence(image)
        return Made(files)


def _index(results: Results) -> Row:
    """All that the filters and the search need. Labels and answers are given by their names."""
    kind, columns = results.settings.answers, own_columns(results)
    widest = max((cell.all_claims for cell in results.answered), key=lambda claims: len(claims.labels))
    ids = widest.read("claim_id").tolist()
    claims = [
        {"id": id, "text": text, "label": kind.labels[code], "group": group}
        | {"columns": [results.study.columns.get(id, {}).get(name, "") for name in columns]}
        for id, text, code, group in zip(ids, widest.read("claim"), widest.labels, widest.groups, strict=True)
    ]
    texts: dict[str, int] = {}
    return {
        "claims": claims,
        "columns": columns,
        "cells": [_summary(results, cell, ids, texts) for cell in results.answered],
        "texts": list(texts),
        "labels": kind.labels,
        "words": [kind.written(label) for label in kind.labels],
        "unparsed": kind.names[UNPARSED],
        "tie": TIE,
        "poolings": {name: results.labels[name] for name in PAPER_POOLINGS},
        "heatKey": heat_key(),
        "perFile": CLAIMS_PER_FILE,
        "perPage": CLAIMS_PER_PAGE,
    }


def _summary(results: Results, cell: Cell, ids: list[str], texts: dict[str, int]) -> Row:
    """A cell as a list per field. `rows` gives each of the page's claims its place in these, if it has one.

    Evidence texts are added to `texts` and given by their number there, since many claims share one.
    """
    kind, claims, protocol = results.settings.answers, cell.all_claims, _protocol(cell)
    rows = {id: row for row, id in enumerate(claims.read("claim_id"))}
    probes = {}
    for pooling in PAPER_POOLINGS:
        made = list(map(probe_predictions(cell, pooling, protocol).get, rows))
        probes[pooling] = {
            "answer": [one.answer(kind.labels) if one else None for one in made],
            "layer": [one.layer if one else None for one in made],
            "isFlipped": protocol == "paper" and cell.best_layer(pooling).flipped,
        }
    return {
        **cell.names,
        "label": cell.condition.label,
        "role": cell.condition.role,
        "protocol": protocol,
        "layers": cell.layers,
        "rows": [rows.get(id) for id in ids],
        "answer": [kind.names[code] for code in answers(claims, kind)],
        "followUp": [None if code == UNPARSED else kind.names[code] for code in follow_up_answers(claims, kind)],
        "isCutOff": (claims.read("stop_reason") == "length").tolist(),
        "probes": probes,
        "margin": _shortened(claims.read("margin")),
        "response": claims.read("response").tolist(),
        "text": [texts.setdefault(text, len(texts)) for text in claims.read("table")],
    }


def _details(cell: Cell) -> Iterator[list[Row]]:
    """The contents of each file in `claims/`: an entry for each of `CLAIMS_PER_FILE` claims."""
    claims, protocol = cell.all_claims, _protocol(cell)
    prompts, images, paired = (claims.read(name) for name in ("prompt", "image", "paired"))
    scores, probed = {name: cell.probes(name, protocol).T for name in PAPER_POOLINGS}, np.cumsum(paired) - 1
    for start in range(0, len(paired), CLAIMS_PER_FILE):
        rows = range(start, min(start + CLAIMS_PER_FILE, len(paired)))
        yield [
            {"prompt": prompts[row], "image": images[row], "heat": heat}
            | {"scores": {name: _shortened(scores[name][probed[row]]) for name in scores} if paired[row] else None}
            for row, heat in zip(rows, heat_maps(claims, rows), strict=True)
        ]


def _protocol(cell: Cell) -> str:
    return "controlled" if cell.controlled("mean") else "paper"


def _shortened(scores: np.ndarray) -> list[float]:
    """Three significant digits, so that only a tie reads as 0."""
    return [float(f"{score:.3g}") for score in zeroed_ties(scores)]


DECLARED = [Browser(name="claims", section=BROWSER, title="The claim browser", caption="It reads the folder claims/.")]
