"""The controlled protocol's tables, with its baselines and the verdicts."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from routeprobe.config.conditions import CLAIM_ONLY, PAPER_POOLINGS, POOLINGS, is_mismatched, mismatched
from routeprobe.plan.outputs import sections
from routeprobe.plan.study import Study
from routeprobe.probe.auroc import rounded
from routeprobe.spreadsheet import write_csv
from routeprobe.stats.bag_of_words import bag_of_words_scores
from routeprobe.stats.bootstrap import MIN_GROUPS, Estimate
from routeprobe.stats.cells import Cell, Cells, predictions
from routeprobe.stats.layer_blend import blend_layers
from routeprobe.stats.paper import with_holm
from routeprobe.stats.significance import holm, mcnemar_columns
from routeprobe.stats.verdicts import Gains, decide, too_few_groups

Row = dict[str, Any]


def write_control_tables(study: Study) -> None:
    tables = _ControlTables(Cells(study))
    for name in sections(study)["control"].tables:
        write_csv(study.table(name), pd.DataFrame(getattr(tables, name)()))


class _ControlTables:
    """Each public method gives the rows of the table of its name."""

    def __init__(self, cells: Cells) -> None:
        self._cells, self._study, self._bootstrap = cells, cells.study, cells.bootstrap
        self._undefined = Estimate(np.nan, np.empty(0), 0)
        self._folds = cells[cells.models[0], CLAIM_ONLY].folds

    def verdicts(self) -> list[Row]:
        cells = list(self._cells.of(self._cells.formats))
        counts = {"n": len(self._bootstrap.labels), "groups": self._bootstrap.groups}
        return [cell.key | row | counts for cell, row in zip(cells, decide(list(map(self._gains, cells))), strict=True)]

    def protocols(self) -> Iterator[Row]:
        for cell in self._cells.of([*self._cells.formats, CLAIM_ONLY]):
            for pooling in self._poolings(cell):
                best, shuffled = cell.best_layer(pooling), self._shuffles(cell, pooling, "paper")
                yield {
                    **cell.key,
                    "pooling": pooling,
                    **self._bootstrap.auroc(best.scores).of_probe().columns("paper_auroc"),
                    "paper_auroc_signed": best.signed_auroc,
                    "flipped": best.flipped,
                    "paper_shuffled_auroc": np.maximum(shuffled, 1 - shuffled).max(axis=0).mean()
                    if shuffled.size
                    else np.nan,
                    **self._auroc(cell.model, cell.condition, pooling).columns("controlled_auroc"),
                    **self._auroc(cell.model, mismatched(cell.condition), pooling).columns("mismatched_auroc"),
                    **self._auroc(cell.model, CLAIM_ONLY, pooling).columns("claim_only_auroc"),
                    **self._bag_of_words.columns("bag_of_words_auroc"),
                }

    def controlled_probes(self) -> list[Row]:
        rows: list[Row] = []
        for cell in self._cells.of(self._study.conditions):
            for pooling in self._poolings(cell):
                controlled = cell.controlled(pooling)
                row: Row = cell.key | {"pooling": pooling, "n": len(cell.labels)}
                row |= self._auroc(cell.model, cell.condition, pooling).columns("auroc")
                for name, score in (("accuracy", self._bootstrap.accuracy), ("macro_f1", self._bootstrap.macro_f1)):
                    row |= (
                        score(predictions(controlled.scores)).of_probe() if controlled else self._undefined
                    ).columns(name)
                row["layers"] = " ".join(map(str, controlled.layers)) if controlled else ""
                rows.append(row | {"permutation_p": self._permutation_p(cell, pooling)})
        adjusted = holm([row["permutation_p"] for row in rows])
        return [row | {"permutation_p_holm": p} for row, p in zip(rows, adjusted, strict=True)]

    def differences(self) -> list[Row]:
        by_question: dict[tuple[str, str], list[Row]] = {}
        for cell in self._cells.of(self._cells.formats):
            for measure, baseline, difference in self._differences(cell):
                row = cell.key | {"measure": measure, "baseline": baseline} | difference.columns("difference")
                by_question.setdefault((measure, baseline), []).append(row | {"p": difference.p_two_sided})
        return [row for rows in by_question.values() for row in with_holm(rows)]

    def model_scores(self) -> Iterator[Row]:
        for cell in self._cells.of(self._study.conditions):
            margin = cell.claims.read("margin")
            accuracy = self._undefined if is_mismatched(cell.condition) else self._bootstrap.accuracy(cell.answers)
            yield {
                **cell.key,
                "n": len(margin),
                **accuracy.columns("accuracy"),
                **self._bootstrap.accuracy(predictions(margin)).columns("forced_accuracy"),
                **self._bootstrap.auroc(margin).columns("margin_auroc"),
                "mean_margin": margin.astype(float).mean(),
            }

    def mcnemar_controlled(self) -> list[Row]:
        def compare(cell: Cell) -> Row:
            model_right = cell.answers == cell.labels
            if controlled := cell.controlled("mean"):
                return cell.key | mcnemar_columns(predictions(controlled.scores) == cell.labels, model_right)
            return (
                cell.key
                | mcnemar_columns(model_right, model_right)
                | dict.fromkeys(["probe_accuracy", "b", "c", "p"], np.nan)
            )

        return with_holm(map(compare, self._cells.of(self._cells.formats)))

    @staticmethod
    def _poolings(cell: Cell) -> tuple[str, ...]:
        return POOLINGS if "image_mean" in cell.claims.poolings else PAPER_POOLINGS

    def _auroc(self, model: str, condition: str, pooling: str) -> Estimate:
        if condition not in self._study.conditions or pooling not in self._cells[model, condition].claims.poolings:
            return self._undefined
        controlled = self._cells[model, condition].controlled(pooling)
        return self._bootstrap.auroc(controlled.scores).of_probe() if controlled else self._undefined

    @cached_property
    def _bag_of_words(self) -> Estimate:
        if self._folds is None:
            return self._undefined
        cell = self._cells[self._cells.models[0], CLAIM_ONLY]
        scores = bag_of_words_scores(cell.claims.read("claim"), cell.labels, self._folds, self._study.settings.probe.C)
        return self._bootstrap.auroc(scores).of_probe()

    def _gains(self, cell: Cell) -> Gains | str:
        if reason := too_few_groups(self._bootstrap.groups):
            return reason
        if self._folds is None:
            return "Too few groups hold each label: a training fold would have one class."
        if all(cell.probes("last", "constant")):
            return "The last token's state is the same for every claim in the layers probed."
        folds, wrong = self._folds, self._cells[cell.model, mismatched(cell.condition)]

        def blended(one: Cell, pooling: str) -> Estimate:
            return self._bootstrap.auroc(blend_layers(one.nested(pooling), folds)).of_blend()

        return Gains(*(blended(cell, pooling) - blended(wrong, pooling) for pooling in ("mean", "last")))

    def _differences(self, cell: Cell) -> Iterator[tuple[str, str, Estimate]]:
        """The cell's score less a baseline's, on the same resamples."""
        has_table = cell.condition != "table" and "table" in self._cells.formats
        others = {"table": "table"} if has_table else {}
        others["claim_only"] = CLAIM_ONLY
        if self._study.has_mismatched(cell.condition):
            others["mismatched"] = mismatched(cell.condition)
        for name, condition in others.items():
            other = self._cells[cell.model, condition]
            if name != "mismatched":
                yield "accuracy", name, self._bootstrap.accuracy(cell.answers) - self._bootstrap.accuracy(other.answers)
            own, theirs = (self._bootstrap.auroc(one.claims.read("margin")) for one in (cell, other))
            yield "margin_auroc", name, own - theirs
        for pooling in PAPER_POOLINGS if self._folds is not None else ():
            own = self._auroc(cell.model, cell.condition, pooling)
            for name, condition in others.items():
                yield f"{pooling}_auroc", name, own - self._auroc(cell.model, condition, pooling)
            yield f"{pooling}_auroc", "bag_of_words", own - self._bag_of_words

    def _shuffles(self, cell: Cell, pooling: str, protocol: str) -> np.ndarray:
        if cell.condition not in self._study.permuted_conditions:
            return np.empty(0)
        with np.load(self._study.permutation_file(cell.model, cell.condition)) as arrays:
            return arrays.get(f"{pooling}/{protocol}", np.empty(0))

    def _permutation_p(self, cell: Cell, pooling: str) -> float:
        aurocs = rounded(self._shuffles(cell, pooling, "controlled"))
        # The true labels come first, and count as one of the permutations.
        return float(np.mean(aurocs >= aurocs[0])) if aurocs.size and self._bootstrap.groups >= MIN_GROUPS else np.nan
