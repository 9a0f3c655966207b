"""Claims that the model or a probe gets wrong, under both protocols: the paper's Figure 10."""

from __future__ import annotations

import base64
import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.data.images import decode_image, media_type
from routeprobe.outputs.columns import FLIP_MARK
from routeprobe.outputs.kinds import Figure, Records
from routeprobe.outputs.sections import CONTROLS, PAPER
from routeprobe.results.cell import Cell
from routeprobe.results.results import Results, Row
from routeprobe.stats.auroc import rounded

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


EXAMPLES = 5
_ROW_INCHES, _TITLE_INCHES = 1.55, 0.5
_CAPTION = (
    "Seeded samples of the claims that each heading names. Among the model's mistakes, those that the {} gets right "
    "come first. An unparsed answer counts as a mistake."
)
Verdicts = Callable[[Cell], tuple[np.ndarray | None, bool]]
"""The mean-pool probe's scores, (claims,), if it was fitted, and whether they were flipped."""


def _papers(cell: Cell) -> tuple[np.ndarray | None, bool]:
    best = cell.best_layer("mean")
    return best.scores, best.flipped


def _controlled(cell: Cell) -> tuple[np.ndarray | None, bool]:
    controlled = cell.controlled("mean")
    return controlled.scores if controlled else None, False


def samples(verdicts: Verdicts, results: Results) -> Iterator[Row]:
    """Yield each model's mistakes on one format and, beside a reference format, the probe's mistakes on that."""
    first = next((format for format in results.formats if format != results.reference), results.formats[0])
    formats = dict.fromkeys([first, results.reference or first])
    for cell in results.cells(formats):
        scores, flipped = verdicts(cell)
        probe = f"probe ({FLIP_MARK} flipped)" if flipped else "probe"
        model_right = cell.answers == cell.labels
        # At a tie the probe is neither right nor wrong, as in the claim browser.
        lead = np.zeros(len(model_right)) if scores is None else rounded(scores) * cell.claims.signs
        cases = (lead > 0) & ~model_right if cell.condition == first else (lead < 0) & model_right

        # Without a second format or such a case, the figure would otherwise show few of the mistakes, or none.
        shows_all_mistakes = cell.condition == first and (len(formats) == 1 or not cases.any())
        random = np.random.default_rng(results.settings.controls.seed)
        rows = list(random.permutation(np.flatnonzero(cases)))
        if shows_all_mistakes:
            rows += list(random.permutation(np.flatnonzero(~model_right & ~cases)))
        counts = f"{min(EXAMPLES, len(rows))} of {len(rows)}"
        if shows_all_mistakes:
            on_probe = "" if scores is None else f"; {probe} right on {cases.sum()} of them"
            outcome = f"model wrong ({counts}){on_probe}"
        elif cell.condition == first:
            outcome = f"{probe} right, model wrong ({counts})"
        else:
            outcome = f"model right, {probe} wrong ({counts})"
        yield {
            **cell.names,
            "heading": f"{cell.model}, {cell.condition.label}: {outcome}",
            "flipped": flipped,
            "cases": int(cases.sum()),
            "examples": [_example(results, cell, row) for row in rows[:EXAMPLES]],
        }


def _example(results: Results, cell: Cell, row: int) -> Row:
    example = {name: cell.claims.read(name)[row] for name in ("claim_id", "claim", "table", "response")}
    name = cell.claims.read("image")[row]
    return example | {
        "label": results.settings.answers.for_claims.labels[cell.labels[row]],
        "image": base64.b64encode(cell.claims.evidence(name)).decode() if name else "",
        "image_type": media_type(name).removeprefix("image/") if name else "",
    }


def draw(verdicts: Verdicts, results: Results) -> Canvas:
    """Draw a block per model and format, and in it a row per example: the evidence, then the claim and response."""
    found = list(samples(verdicts, results))
    columns, rows = len(found) // len(results.models), max(1, *(len(sample["examples"]) for sample in found))
    height = rows * _ROW_INCHES + _TITLE_INCHES
    figure = results.style.blank(7.5 * columns, height * len(results.models))
    spacing = {"left": 0.02, "right": 0.98, "bottom": 0.01, "top": 1 - _TITLE_INCHES / height}
    for block, sample in zip(figure.subfigures(len(results.models), columns, squeeze=False).flat, found, strict=True):
        block.suptitle(textwrap.fill(sample["heading"], 85, max_lines=2), y=1 - 0.1 / height, weight="bold", size=9)
        gaps = {"wspace": 0.04, "hspace": 0.08}
        grid = block.subplots(rows, 2, squeeze=False, width_ratios=[4, 3], gridspec_kw=spacing | gaps)
        for axes in grid.flat:
            axes.set_axis_off()
        if not sample["examples"]:
            results.style.say(grid[0, 0], "No such claim")
        for (evidence, words), example in zip(grid, sample["examples"], strict=False):
            if example["image"]:
                evidence.imshow(decode_image(base64.b64decode(example["image"]), "an example's image"))
            else:
                lines = [_cut(line, 88) for line in example["table"].splitlines() if line]
                shown = "\n".join([*lines[:13], "…"] if len(lines) > 13 else lines)
                evidence.text(0, 1, shown, va="top", size=5.4, family="monospace")
            claim, response = _wrapped(f"Claim: {example['claim']}"), _wrapped(f"Response: {example['response']}")
            words.text(0, 1, f"{claim}\nLabel: {example['label']}\n{response}", va="top", size=8)
    return figure


def _cut(line: str, width: int) -> str:
    printable = "".join(character if character.isprintable() else " " for character in line)
    return printable if len(printable) <= width else printable[: width - 1] + "…"


def _wrapped(text: str) -> str:
    return textwrap.fill(" ".join(_cut(text, 2000).split()), 50, max_lines=5, placeholder=" …")


DECLARED = [
    Figure(
        name="error_examples",
        section=PAPER,
        place=13,
        title="Error examples",
        in_paper="Figure 10",
        caption=_CAPTION.format("best mean-pool probe"),
        draw=partial(draw, _papers),
    ),
    Records(
        name="examples",
        title="The error examples in full",
        section=PAPER,
        place=14,
        macro="examples",
        records=partial(samples, _papers),
    ),
    Figure(
        name="error_examples_controlled",
        section=CONTROLS,
        place=8,
        title="Error examples of the controlled probe",
        caption=_CAPTION.format("controlled mean-pool probe"),
        draw=partial(draw, _controlled),
    ),
    Records(
        name="examples_controlled",
        title="The controlled probe's error examples in full",
        section=CONTROLS,
        place=9,
        macro="examples",
        records=partial(samples, _controlled),
    ),
]
