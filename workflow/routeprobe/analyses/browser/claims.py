"""What the browser holds of a study of claims."""

from collections.abc import Callable, Iterator

import numpy as np

from routeprobe.analyses.browser.page import IMAGES, Browser, cell_summary, cut_off, detail_files, shortened
from routeprobe.analyses.predictions import TIE, own_columns, probe_predictions
from routeprobe.answers.kind import UNPARSED
from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.outputs.sections import BROWSER
from routeprobe.results.cell import Cell
from routeprobe.results.results import Results, Row
from routeprobe.store.responses import answers, follow_up_answers


def _index(results: Results) -> Row:
    """Labels and answers are given by their names."""
    kind, columns = results.settings.answers.for_claims, own_columns(results)
    # A server may leave claims unanswered, so no one file need have them all.
    files = sorted((cell.all_claims for cell in results.answered), key=lambda claims: -len(claims.labels))
    known = {
        id: {"text": text, "label": kind.labels[code], "group": group}
        for file in files
        for id, text, code, group in zip(
            file.read("claim_id"), file.read("claim"), file.labels, file.groups, strict=True
        )
    }
    ids = list(known)
    claims = [
        {"id": id, **claim, "columns": [results.study.columns.get(id, {}).get(name, "") for name in columns]}
        for id, claim in known.items()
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
    }


def _summary(results: Results, cell: Cell, ids: list[str], texts: dict[str, int]) -> Row:
    """A cell as a list per field.

    Evidence texts are added to `texts` and given by their number there, since many claims share one.
    """
    kind, claims, protocol = results.settings.answers.for_claims, cell.all_claims, _protocol(cell)
    answered = claims.read("claim_id").tolist()
    probes = {}
    for pooling in PAPER_POOLINGS:
        made = list(map(probe_predictions(cell, pooling, protocol).get, answered))
        probes[pooling] = {
            "answer": [one.answer(kind.labels) if one else None for one in made],
            "layer": [one.layer if one else None for one in made],
            "isFlipped": protocol == "paper" and cell.has_states and cell.best_layer(pooling).flipped,
        }
    return cell_summary(cell.model, cell.condition, answered, ids) | {
        "protocol": protocol,
        "layers": cell.layers,
        "isServed": not cell.has_states,
        "answer": [kind.names[code] for code in answers(claims, kind)],
        "followUp": [None if code == UNPARSED else kind.names[code] for code in follow_up_answers(claims, kind)],
        "isCutOff": cut_off(claims),
        "probes": probes,
        "margin": shortened(cell.margins) if cell.has_states else None,
        "response": claims.read("response").tolist(),
        "text": [texts.setdefault(text, len(texts)) for text in claims.read("table")],
    }


def _folder(results: Results) -> Iterator[tuple[str, bytes]]:
    for number, cell in enumerate(results.answered):
        yield from detail_files(number, cell.all_claims, _probe_scores(cell))
    holders = {image: cell.all_claims for cell in results.answered for image in cell.all_claims.read("image") if image}
    yield from ((f"{IMAGES}/{image}", file.evidence(image)) for image, file in holders.items())


def _probe_scores(cell: Cell) -> Callable[[int], Row]:
    """A function from a row to each pooling's scores by layer, which a claim that was not probed lacks."""
    if not cell.has_states:
        return lambda row: {"scores": None}
    protocol, paired = _protocol(cell), cell.all_claims.read("paired")
    scores, probed = {name: cell.probes(name, protocol).T for name in PAPER_POOLINGS}, np.cumsum(paired) - 1
    return lambda row: {
        "scores": {name: shortened(scores[name][probed[row]]) for name in scores} if paired[row] else None
    }


def _protocol(cell: Cell) -> str:
    return "controlled" if cell.controlled("mean") else "paper"


DECLARED = [
    Browser(
        name="claims",
        section=BROWSER,
        title="The claim browser",
        caption="It reads the folder claims/.",
        noun="claim",
        scripts=("claims_list.js", "claims_open.js"),
        index=_index,
        folder=_folder,
    )
]
