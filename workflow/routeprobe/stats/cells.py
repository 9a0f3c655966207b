"""One model under one condition: its answers and its probes' held-out scores, read once."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from routeprobe.activations import ClaimsView
from routeprobe.config.conditions import evidence_name
from routeprobe.errors import InputError
from routeprobe.plan.results import open_result
from routeprobe.plan.study import Study
from routeprobe.probe.auroc import auroc, rounded
from routeprobe.probe.job import controlled_folds
from routeprobe.probe.protocols import NestedScores, choose_layers
from routeprobe.stats.answers import parse_answer
from routeprobe.stats.bootstrap import UNPARSED, Bootstrap


class BestLayer(NamedTuple):
    """The paper's protocol at its highest corrected AUROC."""

    layer: int
    signed_scores: np.ndarray
    signed_auroc: float

    @property
    def flipped(self) -> bool:
        return self.signed_auroc < 0.5

    @property
    def scores(self) -> np.ndarray:
        return -self.signed_scores if self.flipped else self.signed_scores

    @property
    def predicted(self) -> np.ndarray:
        return predictions(self.signed_scores) ^ self.flipped


class Controlled(NamedTuple):
    scores: np.ndarray
    layers: list[int]
    """The layer that each fold chose."""


def predictions(scores: np.ndarray) -> np.ndarray:
    return (rounded(scores) > 0).astype(int)


def answers(claims: ClaimsView) -> np.ndarray:
    codes = {"Supported": 1, "Refuted": 0, None: UNPARSED}
    return np.array([codes[parse_answer(response)] for response in claims.read("response")])


def bootstrap_of(study: Study, claims: ClaimsView) -> Bootstrap:
    controls = study.settings.controls
    return Bootstrap(claims.labels, claims.groups, controls.bootstrap, controls.seed)


class Cell:
    def __init__(self, study: Study, model: str, condition: str, bootstrap: Bootstrap) -> None:
        self.study, self.model, self.condition, self.bootstrap = study, model, condition, bootstrap
        self.claims = open_result(study, model, condition)
        self.labels = self.claims.labels
        self.layers = study.settings.probed_layers(model)
        self.key = {"model": model, "format": condition}

    @cached_property
    def answers(self) -> np.ndarray:
        return answers(self.claims)

    @cached_property
    def folds(self) -> np.ndarray | None:
        return controlled_folds(self.study.settings, self.claims)

    @cached_property
    def _probes(self) -> dict[str, np.ndarray]:
        blocks = []
        for block in self.study.layer_blocks(self.model):
            with np.load(self.study.probe_file(self.model, self.condition, block)) as arrays:
                blocks.append(dict(arrays))
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def probes(self, pooling: str, name: str) -> np.ndarray:
        """A row per layer."""
        return self._probes[f"{self._fitted(pooling)}/{name}"]

    def _fitted(self, pooling: str) -> str:
        return "mean" if pooling == "text_mean" and "image_mean" not in self.claims.poolings else pooling

    def best_layer(self, pooling: str) -> BestLayer:
        scores = self.probes(pooling, "paper")
        signed = auroc(self.labels, scores)
        place = np.where(self.probes(pooling, "constant"), -1, rounded(np.abs(signed - 0.5))).argmax()
        return BestLayer(self.layers[place], scores[place], float(signed[place]))

    def controlled(self, pooling: str) -> Controlled | None:
        if self.folds is None:
            return None
        scores, chosen = choose_layers(self.nested(pooling), self.folds)
        return Controlled(scores[0], [self.layers[place] for place in chosen[0]])

    def nested(self, pooling: str) -> NestedScores:
        with np.load(self.study.inner_folds_file(self.model, evidence_name(self.condition))) as arrays:
            inner = arrays[f"{self.condition}/{self._fitted(pooling)}"]
        return NestedScores(self.probes(pooling, "controlled")[:, None], inner[:, None])


class Cells:
    """Every cell of a study. All hold the same claims in the same order, so they can be compared claim by claim."""

    def __init__(self, study: Study) -> None:
        self.study, self.models, self.formats = study, study.settings.models, study.settings.ordered_formats
        first = open_result(study, self.models[0], study.conditions[0])
        self.bootstrap = bootstrap_of(study, first)
        self._cells = {(m, c): Cell(study, m, c, self.bootstrap) for m in self.models for c in study.conditions}
        for cell in self._cells.values():
            if any(
                not np.array_equal(cell.claims.read(name), first.read(name)) for name in ("claim_id", "label", "group")
            ):
                raise InputError(f"{cell.claims.path} and {first.path} hold different claims. Delete the older one.")
            require_same_weights(cell.claims, self[cell.model, study.conditions[0]].claims)

    def __getitem__(self, key: tuple[str, str]) -> Cell:
        return self._cells[key]

    def of(self, conditions: list[str]) -> Iterator[Cell]:
        return (self[model, condition] for model in self.models for condition in conditions)


def require_same_weights(one: ClaimsView, other: ClaimsView) -> None:
    if one.attributes["revision"] != other.attributes["revision"]:
        raise InputError(
            f"{one.path} and {other.path} come from different revisions of the model. "
            "Set its `revision` in model_registry, or delete the older files."
        )
