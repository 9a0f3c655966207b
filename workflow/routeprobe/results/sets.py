"""Where a cell's counterbalanced sets are: among the study's own claims, in files of their own, or nowhere."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from routeprobe.config.conditions import Shape, shape_name
from routeprobe.data.dataset import asks_for_drawn_sets
from routeprobe.data.sets.counterbalance import has_own_sets
from routeprobe.data.sets.cutting import count_generated
from routeprobe.data.sets.edits import Values
from routeprobe.diagnosis import Origin, SetMeasurements
from routeprobe.diagnosis.origin import of_drawn_sets, of_own_sets, why_not_own
from routeprobe.diagnosis.wording import CANNOT_DRAW, GIVE_SETS, ONLY_TABLES_CROSSED
from routeprobe.results.cell import Cell
from routeprobe.results.results import Results
from routeprobe.store.activations import ClaimsView
from routeprobe.store.responses import answers


class StoredSets(NamedTuple):
    """The sets of one diagnosis, in a model's file."""

    claims: ClaimsView
    origin: Origin
    tables: Sequence[Values | None]
    """The values of each claim's table, where they are known."""

    @property
    def shape(self) -> str:
        """The tables' shape, or nothing where they are absent or differ in shape."""
        return shape_name(shape) if (shape := _shared_shape(self.tables)) else ""

    def measurements(self, results: Results) -> SetMeasurements:
        """Return what the diagnosis needs of these sets."""
        claims = self.claims
        return SetMeasurements(
            claims.labels,
            claims.groups,
            np.array(claims.evidence_ids),
            np.array(self.tables, float).reshape(len(self.tables), -1) if self.shape else None,
            claims.layers("last"),
            claims.layers("text_mean"),
            claims.layers("image_mean") if "image_mean" in claims.poolings else None,
            claims.read("margin"),
            answers(claims, results.settings.answers.for_claims),
        )


class NoSets(NamedTuple):
    """A diagnosis that has no sets to be made on."""

    shape: str
    why: str
    advice: str
    origin: Origin = Origin()


def sets_of(results: Results, cell: Cell) -> Iterator[StoredSets | NoSets]:
    """Yield the cell's own whole sets if it has enough, and otherwise the drawn sets of each shape."""
    files, shapes = results.study.sets.get(cell.model, {}), results.settings.diagnosis.shape
    sources = {shape_name(shape): files.get(cell.condition.on_sets(shape).name) for shape in shapes}
    is_whole, has_drawn = cell.claims.in_whole_sets, any(sources.values())
    own = of_own_sets(cell.claims.groups, is_whole)
    if has_own_sets(is_whole) and not (has_drawn and asks_for_drawn_sets(results.settings)):
        claims = cell.claims.only(is_whole)
        yield StoredSets(claims, own, _table_values(claims, results.study.table_values))
    elif not cell.condition.is_made_from_table:
        advice = f"{GIVE_SETS} For a diagnosis on drawn charts, give tables and add a format such as basic_chart."
        yield NoSets("", f"{why_not_own(own)} {CANNOT_DRAW}", advice)
    elif results.study.table_values and not has_drawn:
        yield NoSets("", f"{why_not_own(own)} {ONLY_TABLES_CROSSED}", GIVE_SETS)
    else:
        why = "The model has not been run on the diagnosis's sets, as its weights or the dataset are missing here."
        for shape, source in sources.items():
            if source is None:
                yield NoSets(shape, why, "Run the study where both are, and copy activations/.")
            else:
                claims = results.open(cell.model, source)
                yield StoredSets(claims, drawn_origin(results, cell, claims), _table_values(claims, {}))


def drawn_origin(results: Results, cell: Cell, claims: ClaimsView) -> Origin:
    """Return where the drawn sets in `claims`, which stand in for the cell's own claims, come from.

    The files alone tell it, so it is the same on a machine without the dataset.
    """
    tables, (skill,) = _table_values(claims, {}), results.settings.diagnosis.skills
    shape = _shared_shape(tables)
    assert shape, "drawn sets are stored with their values"
    generated = count_generated(tables, shape, results.settings.dataset.seed, skill)
    return of_drawn_sets(cell.condition, cell.claims.read("image"), len(tables) // 4, generated, skill)


def _table_values(claims: ClaimsView, known: Mapping[str, Values | None]) -> tuple[Values | None, ...]:
    """From the dataset where it is at hand, and otherwise from the file."""
    if known or not claims.has("table_values"):
        return tuple(map(known.get, claims.read("claim_id")))
    return tuple(tuple(map(tuple, table)) if table else None for table in map(json.loads, claims.read("table_values")))


def _shared_shape(tables: Sequence[Values | None]) -> Shape | None:
    shapes = {(len(table), len(table[0])) if table else None for table in tables}
    return shapes.pop() if len(shapes) == 1 else None
