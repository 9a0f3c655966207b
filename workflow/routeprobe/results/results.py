"""Every cell of a study. All hold the same claims in the same order, but for those that a server left unanswered."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np

from routeprobe.config.conditions import CLAIM_ONLY, Condition
from routeprobe.core.errors import InputError
from routeprobe.results.base import BaseResults, require_same_weights
from routeprobe.results.base import Row as Row
from routeprobe.results.cell import Cell
from routeprobe.stats.bootstrap import UNDEFINED, Bootstrap, Estimate
from routeprobe.store.activations import ClaimsView
from routeprobe.store.keyed import Source
from routeprobe.store.study import Study

NO_MISMATCH = "All claims have the same evidence or are in one group, so there is none to mismatch."


class Results(BaseResults):
    """What an analysis reads: a study's cells, by model and condition, and the resamples that they share."""

    def __init__(self, output: Path, study: Study) -> None:
        super().__init__(output, study)
        ran = [(m, c) for m in self.models for c in study.conditions if c.name in study.activations[m]]
        self._cells = {names: Cell(output, study, *names) for names in ran}
        self.first = max((cell.claims for cell in self._cells.values()), key=lambda claims: len(claims.labels))
        self.bootstrap = self.bootstrap_of(self.first)
        for cell in self._cells.values():
            self.require_same_claims(cell.claims)
            self._require_same_weights(cell.model, cell.claims)

    def __getitem__(self, names: tuple[str, Condition]) -> Cell:
        return self._cells[names]

    def cells(self, conditions: Iterable[Condition]) -> Iterator[Cell]:
        """Yield model by model the cells of those conditions that ran."""
        wanted = product(self.models, conditions)
        return (self[names] for names in wanted if names in self._cells)

    @property
    def answered(self) -> Iterator[Cell]:
        """The cells in which the model wrote a response."""
        return self.cells(condition for condition in self.study.conditions if condition.generates)

    def open(self, model: str, source: Source) -> ClaimsView:
        """Return another of the model's files, such as an intervention's."""
        claims = source.open(self.output)
        self._require_same_weights(model, claims)
        return claims

    def bootstrap_of(self, claims: ClaimsView, rows: np.ndarray | slice = slice(None)) -> Bootstrap:
        """Return the study's resampling of these claims, or of those in `rows`."""
        controls = self.settings.controls
        return Bootstrap(claims.labels[rows], claims.groups[rows], controls.bootstrap, controls.seed)

    def bootstrap_for(self, cell: Cell) -> Bootstrap:
        """Return the resampling of the cell's claims, which for a served model may be fewer than the study's."""
        return self.bootstrap if cell.has_states else self.bootstrap_of(cell.claims)

    def in_common(self, one: Cell, other: Cell) -> tuple[Bootstrap, np.ndarray, np.ndarray] | None:
        """Return the resampling of the claims that both cells hold, and a mask of those for each, if there are any."""
        ids, other_ids = one.claims.read("claim_id"), other.claims.read("claim_id")
        if not (rows := np.isin(ids, other_ids)).any():
            return None
        bootstrap = self.bootstrap_for(one) if rows.all() else self.bootstrap_of(one.claims, rows)
        return bootstrap, rows, np.isin(other_ids, ids)

    def controlled_auroc(self, model: str, condition: Condition, pooling: str) -> Estimate:
        """Return the controlled probe's AUROC on all claims. The condition may be one that did not run."""
        if cell := self._cells.get((model, condition)):
            return cell.controlled_auroc(pooling, self.bootstrap)
        return Estimate.missing(NO_MISMATCH) if condition.format else UNDEFINED

    @cached_property
    def bag_of_words(self) -> Estimate:
        """The held-out AUROC of a probe on the claims' words."""
        from routeprobe.stats.bag_of_words import bag_of_words_scores

        cell = self[self.models[0], CLAIM_ONLY]
        if cell.folds is None:
            return Estimate.missing(cell.why_uncontrolled)
        scores = bag_of_words_scores(cell.claims.read("claim"), cell.labels, cell.folds, self.settings.probe.C)
        return self.bootstrap.auroc(scores).of_probe()

    def require_same_claims(self, claims: ClaimsView) -> None:
        """Refuse a file whose claims, labels or groups differ from the study's. A served model's may lack some."""
        first = self.first
        if not (claims.has_states and first.has_states):
            ids, first_ids = claims.read("claim_id"), first.read("claim_id")
            claims, first = claims.only(np.isin(ids, first_ids)), first.only(np.isin(first_ids, ids))
        if any(not np.array_equal(claims.read(name), first.read(name)) for name in ("claim_id", "label", "group")):
            raise InputError(f"{claims.path} and {self.first.path} hold different claims. Delete the older one.")

    def _require_same_weights(self, model: str, claims: ClaimsView) -> None:
        require_same_weights(claims, self[model, self.study.conditions[0]].claims)
