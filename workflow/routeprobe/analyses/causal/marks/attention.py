"""The share of attention on the needed marks against their share of the area: in all, by layer and by head."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from routeprobe.analyses.causal.marks.runs import MARKS, NEEDED, NO_CHARTS
from routeprobe.analyses.causal.on_sets import RUN_COLUMNS, SETS, SetsRun, for_questions_too
from routeprobe.causal.routes import PLACES
from routeprobe.outputs.columns import FORMAT, INTERVALS, NOT_MADE, Column, named, ranged
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import TRACE
from routeprobe.results.base import BaseResults, Row
from routeprobe.stats.bootstrap import UNDEFINED, Bootstrap, Estimate
from routeprobe.stats.folds import group_codes

LOOKERS = {name: PLACES[name] for name in ("claim", "last")}
RATIO = (
    "The ratio is their share of the attention to the image over their share of its area, so even attention gives 1. "
    "Any ink may draw attention, so the ratio of the chart's other marks stands beside it."
)
_PARTS = ("image", "needed", "needed_area", "other", "other_area")
_UNSEEN = "These tokens can't attend to the image here."
_CUT_OFF = "The model sees no part of the needed marks here."
_NO_OTHERS = "The model sees no marks but the needed ones."
_ESTIMATES = ("attention", "ratio", "other_ratio", "advantage")


class Looks:
    """One run's attention from the claim or from the last token."""

    def __init__(self, results: BaseResults, run: SetsRun, looker: str) -> None:
        claims, controls = run.claims, results.settings.controls
        self._bootstrap = Bootstrap(claims.labels, claims.groups, controls.bootstrap, controls.seed)
        self._halves = group_codes(claims.groups) % 2
        self.layers: list[int] = claims.read("layers")[:, 0].tolist()
        parts = np.stack([claims.read(f"attention/{looker}/{part}") for part in _PARTS]).astype(float)
        self.parts = parts.reshape(len(_PARTS), len(self.layers), -1, len(claims.labels))
        """(parts, layers, heads, claims), as shares of all attention."""

    def columns(self, parts: np.ndarray) -> Row:
        """Return the columns for one head or for a mean over heads, from its (parts, claims).

        Each claim counts alike, and a ratio is one of means, since a claim's marks can have no area in a crop.
        """
        is_seen = parts[0] > 0
        needed, area, other, other_area = (
            self._bootstrap.mean(np.divide(part, parts[0], out=np.zeros_like(part), where=is_seen))
            for part in parts[1:]
        )
        seen = self._bootstrap.mean(is_seen)
        ratio, other_ratio = _ratio(needed, area, _CUT_OFF), _ratio(other, other_area, _NO_OTHERS)
        estimates = replace(_ratio(needed, seen, ""), bounds=(0, 1)), ratio, other_ratio, ratio - other_ratio
        why_not = (ratio.not_made or other_ratio.not_made) if is_seen.any() else _UNSEEN
        return _columns(*estimates) | {
            "area": _ratio(area, seen, "").value,
            "image": parts[0].mean(),
            NOT_MADE: why_not,
        }

    @property
    def excess(self) -> np.ndarray:
        """By how much each head favours the needed marks, beyond their area and the other marks: (all heads, claims).

        It is a share of all attention, so that a head which barely looks at the image does not come first.
        """
        _, needed, area, other, other_area = self._by_head
        return np.asarray((needed - area) - np.maximum(other - other_area, 0))

    @property
    def _by_head(self) -> np.ndarray:
        return self.parts.reshape(len(_PARTS), -1, len(self._halves))

    def of_top_head(self) -> Row:
        """Return the columns of the head that most favours the needed marks, chosen on the other half of the sets."""
        if not self._halves.any():
            return {"chosen": None} | _EMPTY | {NOT_MADE: "Choosing a head needs two sets."}
        top = np.array([self.excess[:, self._halves != half].sum(axis=1).argmax() for half in (0, 1)])
        names = (f"{self.layers[one // self.parts.shape[2]]}.{one % self.parts.shape[2]}" for one in top)
        held_out = self._by_head[:, top[self._halves], np.arange(len(self._halves))]
        return {"chosen": " / ".join(dict.fromkeys(names))} | self.columns(held_out)


def _ratio(part: Estimate, whole: Estimate, why_none: str) -> Estimate:
    if not whole.value > 0:
        return Estimate.missing(why_none)
    draws = np.divide(part.draws, whole.draws, out=np.full_like(part.draws, np.nan), where=whole.draws > 0)
    return replace(part, value=part.value / whole.value, draws=draws, bounds=(0, np.inf))


def _columns(*estimates: Estimate) -> Row:
    return {
        key: value for name, one in zip(_ESTIMATES, estimates, strict=True) for key, value in one.columns(name).items()
    }


def _each(results: BaseResults) -> Iterator[tuple[Row, Looks]]:
    for run in MARKS.runs(results):
        for looker in LOOKERS:
            yield run.names | {"place": looker}, Looks(results, run, looker)


_EMPTY = _columns(*[UNDEFINED] * len(_ESTIMATES)) | {"area": np.nan, "image": np.nan}


def rows(results: BaseResults) -> Iterator[Row]:
    """Yield for each run and place a row for all heads together and one for the top head."""
    for names, looks in _each(results):
        yield names | {"heads": "all", "chosen": None} | looks.columns(looks.parts.mean(axis=(1, 2)))
        yield names | {"heads": "top"} | looks.of_top_head()
    for _, row in MARKS.not_made(results):
        yield row | dict.fromkeys(("place", "heads", "chosen")) | _EMPTY


def layer_rows(results: BaseResults) -> Iterator[Row]:
    """Yield a row for each layer that attends, with its heads together."""
    for names, looks in _each(results):
        for place, layer in enumerate(looks.layers):
            yield names | {"layer": layer} | looks.columns(looks.parts[:, place].mean(axis=1))


def head_rows(results: BaseResults) -> Iterator[Row]:
    """Yield a row for each head."""
    for names, looks in _each(results):
        for place, head in np.ndindex(looks.parts.shape[1:3]):
            yield names | {"layer": looks.layers[place], "head": head} | looks.columns(looks.parts[:, place, head])


def _hundredths(value: float) -> str:
    return f"{value:z.2f}"


DECLARED = for_questions_too(
    Table(
        name="marks_attention",
        section=TRACE,
        place=8,
        applies=MARKS.applies,
        title="Attention to the needed marks",
        caption=f"{NEEDED} Attention and area are in %. {RATIO} The top head is chosen on half of the sets and scored "
        f"on the other, each half in turn, and is named as layer.head. {INTERVALS}",
        rows=rows,
        shown=lambda table: table.assign(which=table["chosen"].fillna(table["heads"])),
        if_empty=NO_CHARTS,
        columns=[
            FORMAT,
            SETS,
            named("From", "place", LOOKERS),
            Column("Heads", "which", None),
            ranged("Attention", "attention"),
            Column("Area", "area"),
            ranged("Ratio", "ratio", _hundredths),
            ranged("Other marks", "other_ratio", _hundredths),
        ],
    ),
    *(
        Table(
            name=f"marks_{unit}s",
            section=TRACE,
            place=10,
            applies=MARKS.applies,
            title=f"Attention to the needed marks, by {unit}",
            caption=f"{NEEDED} {RATIO}",
            rows=by_unit,
            if_empty="No attention to marks was measured.",
            heads=[*RUN_COLUMNS, "place", *dict.fromkeys(("layer", unit)), *_EMPTY],
        )
        for unit, by_unit in (("layer", layer_rows), ("head", head_rows))
    ),
)
