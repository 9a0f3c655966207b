"""Where a cell's counterbalanced sets are: among the study's own claims, in files of their own, or nowhere."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from routeprobe.config.conditions import shape_name
from routeprobe.data.sets.cutting import Values
from routeprobe.diagnosis import SetMeasurements
from routeprobe.results.cell import Cell
from routeprobe.results.results import Results
from routeprobe.store.activations import ClaimsView
from routeprobe.store.responses import answers


class Sets(NamedTuple):
    shape: str
    """Empty where the tables are absent or differ in shape."""
    claims: ClaimsView | None
    is_own: bool = False
    values: np.ndarray | None = None
    missing: str = ""
    remedy: str = ""

    def measurements(self, results: Results) -> SetMeasurements:
        claims = self.claims
        assert claims is not None
        return SetMeasurements(
            claims.labels,
            claims.groups,
            np.array(claims.evidence_ids),
            self.values,
            claims.layers("last"),
            claims.layers("text_mean"),
            claims.layers("image_mean") if "image_mean" in claims.poolings else None,
            claims.read("margin"),
            answers(claims, results.settings.answers),
        )


def sets_of(results: Results, cell: Cell) -> Iterator[Sets]:
    files, shapes = results.study.sets.get(cell.model, {}), results.settings.diagnosis.shape
    sources = {shape_name(shape): files.get(cell.condition.on_sets(shape).name) for shape in shapes}
    if not any(sources.values()) and cell.claims.is_counterbalanced:
        shape, values = _table_values(cell.claims, results.study.table_values)
        yield Sets(shape, cell.claims, True, values)
    elif not (cell.condition.format and cell.condition.format.is_made_from_table):
        missing = "The claims are not counterbalanced sets, and routeprobe can't make this format's evidence itself."
        remedy = (
            "Add a format that is made from a table, such as basic_chart, or give each group two pieces of evidence "
            "and two opposite claims with crossed labels."
        )
        yield Sets("", None, missing=missing, remedy=remedy)
    else:
        missing = "The model has not been run on the diagnosis's sets, as its weights or the dataset are missing here."
        for shape, source in sources.items():
            if source is None:
                yield Sets(shape, None, missing=missing, remedy="Run the study where both are, and copy activations/.")
            else:
                claims = results.open(cell.model, source)
                yield Sets(shape, claims, values=_table_values(claims, {})[1])


def _table_values(claims: ClaimsView, known: dict[str, Values | None]) -> tuple[str, np.ndarray | None]:
    """From the dataset where it is at hand, and otherwise from the file."""
    if known:
        tables = [known[id] for id in claims.read("claim_id")]
    else:
        tables = list(map(json.loads, claims.read("table_values"))) if claims.has("table_values") else [None]
    if not all(tables) or len(shapes := {np.shape(table or []) for table in tables}) > 1:
        return "", None
    rows, columns = shapes.pop()
    return shape_name((rows, columns)), np.array(tables, float).reshape(len(tables), -1)
