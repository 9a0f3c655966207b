"""A page with every claim or question. It holds the index, and reads what is large from `claims/` when one is open."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from routeprobe.analyses.browser.causes import causes_index, trial_details
from routeprobe.analyses.browser.heat_maps import heat_key, heat_maps
from routeprobe.analyses.causal.marks.runs import shows_marks
from routeprobe.analyses.predictions import zeroed_ties
from routeprobe.config.conditions import Condition
from routeprobe.config.settings import Settings
from routeprobe.outputs.kinds import Made, Output, Read
from routeprobe.outputs.templates import render
from routeprobe.results.base import Row
from routeprobe.results.errors import explanations
from routeprobe.store.activations import ClaimsView
from routeprobe.trials.records import Explanations

PAGE = "claims.html"
STYLE = "style.css"
IMAGES = "claims/images"
CLAIMS_PER_FILE = 25
CLAIMS_PER_PAGE = 100


@dataclass(frozen=True, kw_only=True)
class Browser(Output[Read]):
    """The browser: its page, and the folder with the prompts, scores by layer, images and heat maps."""

    noun: str
    """What the page calls a claim, also in its address."""
    scripts: tuple[str, ...]
    """Those that know this kind of study. They define `kind`, which common.js describes."""
    index: Callable[[Read], Row]
    """All that the filters and the search need: `claims`, their own `columns`, and `cells`."""
    folder: Callable[[Read], Iterator[tuple[str, bytes]]]
    """The files in `claims/`, by their paths under `output`."""
    explained: Callable[[Read], list[Explanations]] = explanations

    def paths(self, settings: Settings) -> list[str]:
        """The page alone, since the folder's files are not known before the claims are."""
        return [PAGE]

    def make(self, results: Read) -> Made:
        """The page and every file of its folder."""
        shared = {"noun": self.noun, "heatKey": heat_key(), "perFile": CLAIMS_PER_FILE, "perPage": CLAIMS_PER_PAGE}
        # They are joined into one script, in this order, as a page that is opened from a file can't import modules.
        before, after = (
            ("common.js", "plots.js", "contrast.js", "causes.js", "marks.js"),
            ("view.js", "list.js", "claim.js"),
        )
        scripts = (*before, *self.scripts, *after, "save.js", "start.js")
        index, explained = self.index(results), self.explained(results)
        index |= shared | causes_index(index, explained) | {"hasMarks": shows_marks(results.settings)}
        page = render(Path(__file__).with_name(PAGE), index=index, style=STYLE, scripts=scripts)
        trials = (script(name, details) for name, details in trial_details(index, explained))
        return Made({PAGE: page.encode()}, folder=chain(self.folder(results), trials))


def cell_summary(model: str, condition: Condition, answered: list[str], ids: list[str]) -> Row:
    """What the index says of any cell. `rows` gives each of the page's `ids` its place in `answered`, if it has one."""
    rows = {id: row for row, id in enumerate(answered)}
    names = {"model": model, "format": condition.name, "label": condition.label, "role": condition.role}
    return names | {"rows": [rows.get(id) for id in ids]}


def cut_off(file: ClaimsView) -> list[bool]:
    """For each response, whether it reached the limit on its length."""
    return [reason == "length" for reason in file.read("stop_reason")]


def detail_files(number: int, file: ClaimsView, own: Callable[[int], Row]) -> Iterator[tuple[str, bytes]]:
    """The scripts with the details of the cell of this number in the index. `own` gives a row's further fields."""
    prompts, images = file.read("prompt"), file.read("image")
    heats = heat_maps(file, range(len(prompts)))
    for part, start in enumerate(range(0, len(prompts), CLAIMS_PER_FILE)):
        name, rows = f"{number}-{part}", range(start, min(start + CLAIMS_PER_FILE, len(prompts)))
        details = [
            {"prompt": prompts[row], "image": images[row], "heat": heat} | own(row)
            for row, heat in zip(rows, islice(heats, len(rows)), strict=True)
        ]
        yield script(name, details)


def script(name: str, details: object) -> tuple[str, bytes]:
    """The path and content of the file from which a page's `load(name)` gets the details."""
    return f"claims/{name}.js", f"received({json.dumps(name)}, {json.dumps(details)});".encode()


def shortened(scores: np.ndarray) -> list[float]:
    """The scores, (n,), to three significant digits, so that only a tie reads as 0."""
    return [float(f"{score:.3g}") for score in zeroed_ties(scores)]
