"""The error examples as a figure. The page shows their whole text."""

import base64
import textwrap
from typing import Any

from matplotlib.figure import Figure

from routeprobe.data.images import decode_image
from routeprobe.report.names import FLIP_MARK, NAMES
from routeprobe.report.style import say

_ROW_INCHES, _TITLE_INCHES = 1.55, 0.4


def examples_heading(sample: dict[str, Any]) -> str:
    probe = "probe" + f" ({FLIP_MARK} flipped)" * sample["flipped"]
    outcome = f"model right, {probe} wrong" if sample["format"] == "table" else f"{probe} right, model wrong"
    count = f"{len(sample['examples'])} of {sample['cases']}"
    return f"{sample['model']}, {NAMES[sample['format']].lower()}: {outcome} ({count})"


def error_examples(samples: list[dict[str, Any]]) -> Figure:
    """A block per model and format, and in it a row per example: the evidence, then the claim and response."""
    columns = len({sample["format"] for sample in samples})
    rows = max(1, *(len(sample["examples"]) for sample in samples))
    height = rows * _ROW_INCHES + _TITLE_INCHES
    figure = Figure(figsize=(7.5 * columns, height * len(samples) / columns))
    for block, sample in zip(
        figure.subfigures(len(samples) // columns, columns, squeeze=False).flat, samples, strict=True
    ):
        block.suptitle(examples_heading(sample), y=1 - 0.1 / height, weight="bold")
        spacing = {
            "left": 0.02,
            "right": 0.98,
            "bottom": 0.01,
            "top": 1 - _TITLE_INCHES / height,
            "wspace": 0.04,
            "hspace": 0.08,
        }
        grid = block.subplots(rows, 2, squeeze=False, width_ratios=[4, 3], gridspec_kw=spacing)
        for axes in grid.flat:
            axes.set_axis_off()
        if not sample["examples"]:
            say(grid[0, 0], "No such claim")
        for (evidence, words), example in zip(grid, sample["examples"], strict=False):
            if example["image"]:
                evidence.imshow(decode_image(base64.b64decode(example["image"]), "an example's chart"))
            else:
                lines = [_cut(line, 88) for line in example["table"].splitlines() if line]
                evidence.text(
                    0, 1, "\n".join(lines[:13] + ["…"] * (len(lines) > 13)), va="top", size=5.4, family="monospace"
                )
            text = [
                _wrapped(f"Claim: {example['claim']}", 5),
                f"Label: {example['label']}",
                _wrapped(f"Response: {example['response']}", 5),
            ]
            words.text(0, 1, "\n".join(text), va="top", size=7)
    return figure


def _cut(line: str, width: int) -> str:
    printable = "".join(character if character.isprintable() else " " for character in line)
    return printable if len(printable) <= width else printable[: width - 1] + "…"


def _wrapped(text: str, lines: int) -> str:
    return textwrap.fill(" ".join(_cut(text, 2000).split()), 56, max_lines=lines, placeholder=" …")
