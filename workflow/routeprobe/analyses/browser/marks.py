"""The page that lays the boxes and one head's attention over each chart of the sets. A claim's maps load on demand."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from routeprobe.analyses.browser.heat_maps import heat_key, heat_png
from routeprobe.analyses.browser.page import STYLE, script, shortened
from routeprobe.analyses.causal.heads.effects import gap_of
from routeprobe.analyses.causal.marks.attention import LOOKERS, Looks
from routeprobe.analyses.causal.marks.blocking import KINDS
from routeprobe.analyses.causal.marks.runs import MARKS, NO_CHARTS, PAGE, shows_marks
from routeprobe.analyses.causal.on_sets import SetsRun, for_questions_too
from routeprobe.config.settings import Settings
from routeprobe.outputs.columns import NOT_MADE
from routeprobe.outputs.kinds import Made, Output
from routeprobe.outputs.sections import TRACE
from routeprobe.outputs.templates import render
from routeprobe.results.base import BaseResults, Row
from routeprobe.store.activations import open_activations

_SCRIPTS = ("common.js", "plots.js", "marks.js", "marks_page.js")
_STEP = 17  # Sixteen shades take half the bytes of 256.


@dataclass(frozen=True, kw_only=True)
class MarksPage(Output[BaseResults]):
    """The page, and the folder `claims/marks/`, which the browser of claims reads too."""

    def paths(self, settings: Settings) -> list[str]:
        """The page alone, since the folder's files are not known before the sets are."""
        return [PAGE]

    def make(self, results: BaseResults) -> Made:
        """The page and every file of its folder."""
        files: dict[str, bytes] = {}
        listed = []
        for number, run in enumerate(MARKS.runs(results)):
            looks = [Looks(results, run, place) for place in LOOKERS]
            listed.append(_summary(results, run, looks) | {"number": number})
            files |= dict(script(f"marks/{number}-{row}", one) for row, one in enumerate(_details(run, looks)))
            files |= dict(_charts(results, run))
        unmade = [f"{run.title}: not made. {row[NOT_MADE]}" for run, row in MARKS.not_made(results)]
        index = {"noun": "claim", "heatKey": heat_key(), "notices": unmade or ([] if listed else [NO_CHARTS])}
        page = render(Path(__file__).with_name("marks.html"), index=index, style=STYLE, scripts=_SCRIPTS)
        return Made({PAGE: page.encode(), **dict([script("marks/runs", listed)]), **files})


def _summary(results: BaseResults, run: SetsRun, looks: list[Looks]) -> Row:
    """`top` has for each place the head that most favours the needed marks, as its number among all heads."""
    claims = zip(*(run.claims.read(name).tolist() for name in ("claim_id", "claim", "label")), strict=True)
    return {
        "model": run.model,
        "condition": run.condition.name,
        "title": run.title,
        "claims": [{"id": id, "text": text, "isTrue": bool(label)} for id, text, label in claims],
        "places": list(LOOKERS.values()),
        "layers": looks[0].layers,
        "heads": looks[0].parts.shape[2],
        "top": [int(one.excess.sum(axis=1).argmax()) for one in looks],
        "floor": gap_of(results, run).floor,
    }


def _details(run: SetsRun, looks: list[Looks]) -> Iterator[Row]:
    """Each claim's. `png` has a row of heads for each place and layer, and `shares` has the parts of each of those."""
    claims = run.claims
    parts = np.concatenate([one.parts for one in looks], axis=1)
    margins = {"": claims.read("margin")}
    margins |= {
        label: claims.read(name) for kind, label in KINDS.items() if claims.has(name := f"margin_blocked/{kind}")
    }
    images, boxes = claims.read("image"), claims.read("boxes")
    with open_activations(claims.path) as file:
        for row, stored in enumerate(np.flatnonzero(file["has_twin"][:])):
            maps = np.concatenate([file[f"attention/{place}/map"][:, stored] for place in LOOKERS])
            sheet = maps.swapaxes(1, 2).reshape(len(maps) * maps.shape[2], -1)
            own = {label: claims.signs[row] * float(values[row]) for label, values in margins.items()}
            yield json.loads(boxes[row]) | {
                "image": images[row],
                "png": heat_png(_STEP * np.round(sheet / _STEP)),
                "shares": [[float(f"{share:.3g}") for share in part[..., row].ravel()] for part in parts[:3]],
                "margins": [[label, *shortened(np.array([one]))] for label, one in own.items() if np.isfinite(one)],
            }


def _charts(results: BaseResults, run: SetsRun) -> Iterator[tuple[str, bytes]]:
    """The charts are kept in the file of the extraction on the same sets."""
    files = results.study.sets if run.condition.shape else results.study.activations
    extracted = files[run.model][run.condition.name].open(results.output)
    for image in set(run.claims.read("image")):
        yield f"claims/marks/{image}", extracted.evidence(image)


DECLARED = for_questions_too(
    MarksPage(name="marks_page", section=TRACE, place=11, applies=shows_marks, title="Each head over the charts")
)
