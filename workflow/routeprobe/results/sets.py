"""Where a cell's counterbalanced sets are: among the study's own claims, in files of their own, or nowhere."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from routeprobe.config.conditions import Condition, Shape, shape_name
from routeprobe.config.poolings import BEFORE_ANSWER
from routeprobe.data.sets.asking import set_answers
from routeprobe.data.sets.counterbalance import has_own_sets
from routeprobe.data.sets.cutting import count_generated
from routeprobe.data.sets.drawn import asks_for_drawn_sets
from routeprobe.data.sets.edits import Values
from routeprobe.diagnosis import Origin, SetMeasurements
from routeprobe.diagnosis.origin import of_drawn_sets, of_own_sets, why_not_own
from routeprobe.diagnosis.thinking import thinking_in
from routeprobe.diagnosis.wording import (
    CANNOT_DRAW,
    GIVE_SETS,
    NO_IMAGE_SITES,
    ONLY_TABLES_CROSSED,
    STORED_WITHOUT_IMAGE_STATES,
)
from routeprobe.results.base import BaseResults, require_same_weights
from routeprobe.results.cell import Cell
from routeprobe.results.results import Results
from routeprobe.store import image_states, thinking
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

    def measurements(self, results: BaseResults) -> SetMeasurements:
        """Return what the diagnosis needs of these sets."""
        claims, kind = self.claims, set_answers(results.settings)
        thought = thinking_in(claims, kind)
        is_after_reasoning = thought is not None and thought.is_measured
        return SetMeasurements(
            claims.labels,
            claims.groups,
            np.array(claims.evidence_ids),
            np.array(self.tables, float).reshape(len(self.tables), -1) if self.shape else None,
            claims.layers("last"),
            claims.layers("text_mean"),
            claims.layers("image_mean") if "image_mean" in claims.poolings else None,
            claims.read(thinking.MARGIN if is_after_reasoning else "margin"),
            answers(claims, kind),
            partial(image_states.of_rows, claims) if image_states.are_in(claims) else None,
            NO_IMAGE_SITES if image_states.were_sought(claims) else STORED_WITHOUT_IMAGE_STATES,
            claims.layers(BEFORE_ANSWER.name) if is_after_reasoning else None,
            thought,
        )


class NoSets(NamedTuple):
    """A diagnosis that has no sets to be made on."""

    shape: str
    why: str
    advice: str
    origin: Origin = Origin()


def sets_of(results: Results, cell: Cell) -> Iterator[StoredSets | NoSets]:
    """Yield the cell's own whole sets if it has enough, and otherwise the drawn sets of each skill and shape."""
    settings, files = results.settings, results.study.sets.get(cell.model, {})
    is_whole = cell.claims.in_whole_sets
    has_drawn = any(one.name in files for one in settings.set_conditions if one.format == cell.condition.format)
    own = of_own_sets(cell.claims.groups, is_whole)
    if has_own_sets(is_whole) and not (has_drawn and asks_for_drawn_sets(settings)):
        claims = cell.claims.only(is_whole)
        own = own._replace(skill=settings.set_skills[0] if settings.dataset.source == "comparisons" else "")
        yield StoredSets(claims, own, _table_values(claims, results.study.table_values))
    elif not cell.condition.is_made_from_table:
        advice = f"{GIVE_SETS} For a diagnosis on drawn charts, give tables and add a format such as basic_chart."
        yield NoSets("", f"{why_not_own(own)} {CANNOT_DRAW}", advice)
    elif results.study.table_values and not has_drawn:
        yield NoSets("", f"{why_not_own(own)} {ONLY_TABLES_CROSSED}", GIVE_SETS)
    else:
        for skill, shape in product(settings.set_skills, settings.diagnosis.shape):
            yield drawn_sets(results, cell.model, cell.claims, cell.condition.on_sets(shape, skill))


def drawn_sets(results: BaseResults, model: str, own: ClaimsView, condition: Condition) -> StoredSets | NoSets:
    """Return a condition's drawn sets. `own` is the model's file on the study itself, in the same format."""
    assert condition.shape
    shape, origin = shape_name(condition.shape), Origin(skill=condition.skill)
    if (source := results.study.sets.get(model, {}).get(condition.name)) is None:
        why = "The model has not been run on the diagnosis's sets, as its weights or the dataset are missing here."
        return NoSets(shape, why, "Run the study where both are, and copy activations/.", origin)
    claims = source.open(results.output)
    if claims.not_made:
        return NoSets(shape, claims.not_made, "", origin)
    require_same_weights(claims, own)
    return StoredSets(claims, drawn_origin(results, own, condition, claims), _table_values(claims, {}))


def drawn_origin(results: BaseResults, own: ClaimsView, condition: Condition, claims: ClaimsView) -> Origin:
    """Return where a condition's drawn sets in `claims` come from. They stand in for the study's own, in `own`.

    The files alone tell it, so it is the same on a machine without the dataset.
    """
    assert condition.shape
    tables = _table_values(claims, {})
    generated = count_generated(tables, condition.shape, results.settings.dataset.seed, condition.skill)
    return of_drawn_sets(results.settings, condition, own.read("image"), len(tables) // 4, generated)


def _table_values(claims: ClaimsView, known: Mapping[str, Values | None]) -> tuple[Values | None, ...]:
    """From the dataset where it is at hand, and otherwise from the file."""
    if known or not claims.has("table_values"):
        return tuple(map(known.get, claims.read("claim_id")))
    return tuple(tuple(map(tuple, table)) if table else None for table in map(json.loads, claims.read("table_values")))


def _shared_shape(tables: Sequence[Values | None]) -> Shape | None:
    shapes = {(len(table), len(table[0])) if table else None for table in tables}
    return shapes.pop() if len(shapes) == 1 else None
