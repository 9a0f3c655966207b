"""Each claim's response, margin and held-out probe scores, beside the claims file's own columns."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from routeprobe.answers.kind import UNPARSED
from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import PREDICTIONS
from routeprobe.results.cell import Cell
from routeprobe.results.results import Results, Row
from routeprobe.stats.auroc import rounded
from routeprobe.store.responses import answers, follow_up_answers

TIE = "tie"


class Prediction(NamedTuple):
    """A probe's held-out score for one claim, positive for label 1, and the layer that it comes from."""

    score: float
    layer: int

    def answer(self, labels: Sequence[str]) -> str:
        """The label on whose side of zero the score lies, or `TIE`."""
        return labels[self.score > 0] if self.score else TIE


def zeroed_ties(scores: np.ndarray) -> np.ndarray:
    """The scores, of any shape, with 0 for those that only rounding parts from it, whose sign means nothing."""
    return np.where(rounded(scores) == 0, 0.0, scores)


def probe_predictions(cell: Cell, pooling: str, protocol: str) -> dict[str, Prediction]:
    """By claim id, the predictions under "paper" or "controlled". A claim that was not probed is absent.

    The paper's are never flipped, because a flip is decided with the claim's own label.
    """
    if protocol == "paper" and cell.has_states:
        best = cell.best_layer(pooling)
        scores, layers = best.signed_scores, [best.layer] * len(cell.labels)
    elif (controlled := cell.controlled(pooling)) and cell.folds is not None:
        scores, layers = controlled.scores, [controlled.layers[fold] for fold in cell.folds]
    else:
        return {}
    return dict(zip(cell.claims.read("claim_id"), map(Prediction, zeroed_ties(scores).tolist(), layers), strict=True))


def own_columns(results: Results) -> list[str]:
    """The names of the claims file's further columns, in its order."""
    return list(dict.fromkeys(name for columns in results.study.columns.values() for name in columns))


def rows(results: Results) -> Iterator[Row]:
    """A row for each model, format and claim."""
    kind, own_names = results.settings.answers.for_claims, own_columns(results)
    for cell in results.answered:
        claims = cell.all_claims
        columns = {
            "label": [kind.names[code] for code in claims.labels],
            "answer": [kind.names[code] for code in answers(claims, kind)],
            **{name: claims.read(name).tolist() for name in ("claim_id", "group", "paired")},
            "margin": cell.margins.tolist(),
            **{name: claims.read(name).tolist() for name in ("stop_reason", "claim", "response")},
            **_probe_columns(cell, kind.labels),
        }
        if kind.follow_up:
            asked = follow_up_answers(claims, kind)
            columns["follow_up_answer"] = ["" if code == UNPARSED else kind.names[code] for code in asked]
        for place, id in enumerate(columns["claim_id"]):
            row: Row = cell.names | {name: values[place] for name, values in columns.items()}
            own = results.study.columns.get(id, {})
            yield row | {f"{name} (claims file)" if name in row else name: own.get(name, "") for name in own_names}


def _probe_columns(cell: Cell, labels: Sequence[str]) -> dict[str, Sequence[object]]:
    ids = cell.all_claims.read("claim_id")
    scores: dict[str, Sequence[object]] = {}
    readings: dict[str, Sequence[object]] = {}
    for pooling in PAPER_POOLINGS:
        for protocol, probe in (("controlled", "probe"), ("paper", "paper_probe")):
            made = list(map(probe_predictions(cell, pooling, protocol).get, ids))
            scores[f"{probe}_score_{pooling}"] = [one.score if one else np.nan for one in made]
            readings[f"{probe}_answer_{pooling}"] = [one.answer(labels) if one else "" for one in made]
            readings[f"{probe}_layer_{pooling}"] = [one.layer if one else "" for one in made]
    # The scores come first, so that they keep their places for a reader that counts columns.
    return scores | readings


DECLARED = [Table(name="predictions", section=PREDICTIONS, rows=rows)]
