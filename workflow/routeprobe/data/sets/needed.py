"""The marks of a drawn chart that a counterbalanced set's claims need, and its other marks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from routeprobe.data.charts.boxes import Box, chart_boxes
from routeprobe.data.charts.spec import ChartSpec, chart_spec
from routeprobe.data.image_files import ImageFiles
from routeprobe.data.records import Claim
from routeprobe.data.sets.edits import Place

NOT_DRAWN = "The charts are the study's own images, in which the places of the marks are unknown."
NONE_NEEDED = "No value differs between a set's two charts, so it is unknown which the claims need."


class Marks(NamedTuple):
    """A chart's size in pixels, and the boxes of its values. Each value's mark is followed by its label."""

    size: tuple[int, int]
    needed: list[Box]
    other: list[Box]


def marks_of(claims: Sequence[Claim], format: str) -> list[Marks | str]:
    """Return the marks of each claim's chart in one of the chart formats, or else why they are unknown.

    A claim that does not say what it needs, as the user's own don't, needs the values in which its set's charts differ.
    """
    sets, boxes = defaultdict(list), cache(chart_boxes)
    for claim in claims:
        sets[claim.group].append(claim)

    def of_set(members: Sequence[Claim]) -> Iterator[Marks]:
        specs = [chart_spec(claim.table) for claim in members]
        for claim, spec in zip(members, specs, strict=True):
            (size, values), needed = boxes(spec, format), set(claim.needs or _differing(spec, specs))
            ours, others = ([values[place] for place in values if (place in needed) is kind] for kind in (True, False))
            yield Marks(size, [box for pair in ours for box in pair], [box for pair in others for box in pair])

    found: dict[str, Marks | str] = {}
    for members in sets.values():
        marks = list(of_set(members)) if all(_is_drawn(claim, format) for claim in members) else []
        why_not = NOT_DRAWN if not marks else "" if all(one.needed for one in marks) else NONE_NEEDED
        found |= {claim.id: why_not or marks[place] for place, claim in enumerate(members)}
    return [found[claim.id] for claim in claims]


def _is_drawn(claim: Claim, format: str) -> bool:
    images = ImageFiles(lambda name: b"")
    return not images.why_undrawable(claim.table, format) and claim.images[format] == images.drawn(claim.table, format)


def _differing(spec: ChartSpec, others: Sequence[ChartSpec]) -> list[Place]:
    """Values are matched by their names, since a twin may have its rows in another order."""

    def named(chart: ChartSpec) -> dict[tuple[str, str, float | None], Place]:
        return {
            (chart.categories[row], chart.series[column], cell.value): (row, column)
            for row, cells in enumerate(chart.cells)
            for column, cell in enumerate(cells)
        }

    shared = set.intersection(*(set(named(chart)) for chart in others))
    return [place for value, place in named(spec).items() if value not in shared]
