"""One model under one condition: its answers and its probes' held-out scores, read once."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from routeprobe.config.conditions import Condition
from routeprobe.config.poolings import PROBED_POOLINGS
from routeprobe.probe.fitting import Controls, fitted_pooling
from routeprobe.probe.protocols import choose_layers
from routeprobe.stats.auroc import auroc, predictions, rounded
from routeprobe.stats.bootstrap import Bootstrap, Estimate
from routeprobe.store.activations import ClaimsView
from routeprobe.store.keyed import read_arrays
from routeprobe.store.responses import answers
from routeprobe.store.study import Study

TOO_FEW_FOR_FOLDS = "Too few groups hold each label to fit a probe with whole groups held out."
NO_STATES = "A server gives no states and no margin."
CONSTANT_STATE = "The state is the same for every claim in the layers probed."


class BestLayer(NamedTuple):
    """The probe with the highest corrected AUROC under the paper's protocol."""

    layer: int
    signed_scores: np.ndarray
    signed_auroc: float

    @property
    def flipped(self) -> bool:
        """Whether the signed AUROC is under 0.5, so that the protocol reverses the probe."""
        return self.signed_auroc < 0.5

    @property
    def scores(self) -> np.ndarray:
        """The held-out scores after any flip: (claims,)."""
        return -self.signed_scores if self.flipped else self.signed_scores

    @property
    def predicted(self) -> np.ndarray:
        """The predicted labels after any flip: (claims,)."""
        return predictions(self.signed_scores) ^ self.flipped


class Controlled(NamedTuple):
    """The controlled probe's held-out scores: (claims,)."""

    scores: np.ndarray
    layers: list[int]
    """The layer that each fold chose."""

    @property
    def predicted(self) -> np.ndarray:
        """The predicted labels: (claims,)."""
        return predictions(self.scores)


class Cell:
    """One model under one condition, on the claims that have every format."""

    def __init__(self, output: Path, study: Study, model: str, condition: Condition) -> None:
        self._output, self._study, self.model, self.condition = output, study, model, condition
        self._source = study.activations[model][condition.name]
        self.claims = self._source.open(output)
        self.labels = self.claims.labels
        self.has_states = self.claims.has_states
        self.layers = study.settings.probed_layers(model) if self.has_states else []
        self.names = {"model": model, "format": condition.name}
        self.poolings = [pooling.name for pooling in PROBED_POOLINGS if pooling.name in self.claims.poolings]

    @cached_property
    def all_claims(self) -> ClaimsView:
        """The claims together with those that lack another format."""
        return self._source.open(self._output, paired_only=False)

    @cached_property
    def answers(self) -> np.ndarray:
        """The labels that the model's responses give, or `UNPARSED`: (claims,)."""
        return answers(self.claims, self._study.settings.answers.for_claims)

    @cached_property
    def margins(self) -> np.ndarray:
        """The margin of each of `all_claims`, (claims,), which is NaN for a served model."""
        return self.all_claims.read("margin") if self.has_states else np.full(len(self.all_claims.labels), np.nan)

    def margin_auroc(self, bootstrap: Bootstrap, rows: np.ndarray | slice = slice(None)) -> Estimate:
        """Return the AUROC of the model's margin on the claims in `rows`, which `bootstrap` resamples."""
        return bootstrap.auroc(self.claims.read("margin")[rows]) if self.has_states else Estimate.missing(NO_STATES)

    @cached_property
    def folds(self) -> np.ndarray | None:
        """Each claim's fold under the controlled protocol, (claims,), or None where there are no such probes."""
        settings = self._study.settings
        return (
            Controls.of(settings).split.assign(self.claims) if settings.controls.enabled and self.has_states else None
        )

    def probes(self, pooling: str, name: str) -> np.ndarray:
        """Return the array `name` that `ProbeLayers` wrote, which has a row per layer."""
        return self._probes[f"{fitted_pooling(self.claims, pooling)}/{name}"]

    def best_layer(self, pooling: str) -> BestLayer:
        """Return the paper's probe of this pooling. A constant layer is taken only where there is no other."""
        scores = self.probes(pooling, "paper")
        signed = auroc(self.labels, scores)
        place = np.where(self.probes(pooling, "constant"), -1, rounded(np.abs(signed - 0.5))).argmax()
        return BestLayer(self.layers[place], scores[place], float(signed[place]))

    def is_constant(self, pooling: str) -> bool:
        """Return whether all claims have the same state in every layer probed, so that no probe can be fitted."""
        return bool(self.probes(pooling, "constant").all())

    @property
    def why_uncontrolled(self) -> str:
        """Why there are no controlled probes, or nothing where there are."""
        if not self.has_states:
            return NO_STATES
        if not self._study.settings.controls.enabled:
            return "The controls were switched off."
        return TOO_FEW_FOR_FOLDS if self.folds is None else ""

    def controlled(self, pooling: str) -> Controlled | None:
        """Return the controlled probe's scores, or None where it was not fitted."""
        if self.folds is None or pooling not in self.poolings or not self._study.inner_folds:
            return None
        inner = self._inner_folds[f"{self.condition.name}/{fitted_pooling(self.claims, pooling)}"]
        scores, chosen = choose_layers(self.probes(pooling, "controlled"), inner, self.folds)
        return Controlled(scores, [self.layers[place] for place in chosen])

    def controlled_auroc(self, pooling: str, bootstrap: Bootstrap, rows: np.ndarray | slice = slice(None)) -> Estimate:
        """Return the controlled probe's AUROC on the claims in `rows`, which `bootstrap` resamples."""
        if controlled := self.controlled(pooling):
            return bootstrap.auroc(controlled.scores[rows]).of_probe()
        return Estimate.missing(self.why_uncontrolled)

    @property
    def evidence_test(self) -> dict[str, np.ndarray]:
        """What `EvidenceTests` wrote for this format."""
        tests, own = read_arrays(self._output / self._study.evidence_tests[self.model]), f"{self.condition.name}/"
        return {name.removeprefix(own): value for name, value in tests.items() if name.startswith(own)}

    def shuffles(self, pooling: str, protocol: str) -> np.ndarray:
        """Return the AUROCs that `Permute` wrote for this pooling and protocol."""
        path = self._study.permutations[self.model][self.condition.name]
        return read_arrays(self._output / path)[f"{pooling}/{protocol}"]

    @cached_property
    def _probes(self) -> dict[str, np.ndarray]:
        blocks = [read_arrays(self._output / path) for path in self._study.probes[self.model][self.condition.name]]
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    @cached_property
    def _inner_folds(self) -> dict[str, np.ndarray]:
        return read_arrays(self._output / self._study.inner_folds[self.model][self.condition.name])
