"""The two protocols side by side, with intervals and baselines."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.config.conditions import CLAIM_ONLY
from routeprobe.outputs.columns import FLIP_MARK, FORMAT, INTERVALS, POOLING, Column, ranged
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import CONTROLS
from routeprobe.probe.fitting import distinct_poolings
from routeprobe.results.results import Results, Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


_ORDER = ["mean", "last", "image_mean"]


def rows(results: Results) -> Iterator[Row]:
    for cell in results.cells([*results.formats, CLAIM_ONLY]):
        for pooling in distinct_poolings(cell.claims):
            best, shuffled = cell.best_layer(pooling), cell.shuffles(pooling, "paper")
            baselines = {
                "controlled": cell.condition,
                "mismatched": cell.condition.mismatched(),
                "claim_only": CLAIM_ONLY,
            }
            row = {
                **cell.names,
                "pooling": pooling,
                **results.bootstrap.auroc(best.scores).of_probe().columns("paper_auroc"),
                "paper_auroc_signed": best.signed_auroc,
                "flipped": best.flipped,
                "paper_shuffled_auroc": np.maximum(shuffled, 1 - shuffled).max(axis=0).mean()
                if shuffled.size
                else np.nan,
            }
            for name, condition in baselines.items():
                row |= results.controlled_auroc(cell.model, condition, pooling).columns(f"{name}_auroc")
            yield row | results.bag_of_words.columns("bag_of_words_auroc")


def draw(results: Results) -> Canvas:
    style, whole = results.style, results.table(rows)
    table = whole.loc[[index for pooling in _ORDER for index in whole.index[whole["pooling"] == pooling]]]
    shuffled = {"marker": "x", "ls": "", "color": "black", "ms": 5}
    mismatched = {"marker": "s", "ls": "", "color": style.GREY, "mfc": "white", "ms": 3.5}
    words = {"color": style.GREY, "ls": ":", "lw": 1.2}
    height = 1.3 + 0.24 * (len(table) // len(results.models))
    figure, grid = style.panels(len(results.models), 2, width=4.1, height=height, sharex=True, sharey="row")
    for (paper, controlled), (model, part) in zip(grid, table.groupby("model", sort=False), strict=True):
        places = np.arange(len(part)) + 1.2 * part["pooling"].factorize()[0]
        colours = [style.colours[format] for format in part["format"]]
        for axes, column in ((paper, "paper_auroc"), (controlled, "controlled_auroc")):
            axes.hlines(places, 100 * part[f"{column}_low"], 100 * part[f"{column}_high"], colours, lw=1.6)
            axes.scatter(100 * part[column], places, 22, colours, zorder=3)
            axes.axvline(50, color=style.GREY, lw=0.7, ls=(0, (4, 3)), zorder=0)
            axes.tick_params(left=False)
        paper.plot(100 * part["paper_shuffled_auroc"], places + 0.3, **shuffled)
        for place in places[part["flipped"]]:
            paper.text(102, place, FLIP_MARK, va="center")
        low, high = (100 * part[f"mismatched_auroc_{end}"] for end in ("low", "high"))
        controlled.hlines(places + 0.33, low, high, style.GREY, lw=0.6)
        controlled.plot(100 * part["mismatched_auroc"], places + 0.33, **mismatched)
        controlled.axvline(100 * part["bag_of_words_auroc"].iloc[0], **words)
        starts = ~part["pooling"].duplicated().to_numpy()
        names = [*part["format"], *part["pooling"][starts]]
        paper.set_yticks([*places, *(places[starts] - 0.9)], [results.labels[name] for name in names])
        for label in paper.get_yticklabels()[len(part) :]:
            label.set_fontweight("bold")
        paper.set(title=f"{model}: the paper's protocol", ylim=(places[-1] + 1, -1.6))
        controlled.set_title(f"{model}: controlled")
        if part["controlled_auroc"].isna().all():
            controlled.text(0.5, 0.5, "Too few groups", ha="center", color=style.GREY, transform=controlled.transAxes)
    lowest = table.filter(regex="^(controlled|mismatched|paper)_auroc(_low)?$").min().min()
    for axes in grid[-1]:
        axes.set(xlabel="AUROC (%)", xlim=(min(40, 100 * lowest - 2), 105))
    looks = {"Labels shuffled": shuffled, "Mismatched evidence": mismatched, "Bag of words": words}
    flipped = [style.entry(f"{FLIP_MARK} flipped", ls="")] * bool(table["flipped"].any())
    style.legend(figure, [], *(style.entry(label, **look) for label, look in looks.items()), *flipped)
    return figure


DECLARED = [
    Figure(
        name="protocols",
        section=CONTROLS,
        place=1,
        title="The two protocols side by side",
        caption="AUROC with 95% intervals. A paper-protocol score means little where shuffled labels reach it too. A "
        "controlled score shows use of the evidence only where it beats mismatched evidence.",
        draw=draw,
    ),
    Table(
        name="protocols",
        section=CONTROLS,
        place=3,
        title="The two protocols",
        caption="AUROC (%). Shuffled is the paper's protocol on labels shuffled within groups. The other columns are "
        f"controlled, with true evidence, mismatched evidence, no evidence and the claim's words. {INTERVALS}",
        rows=rows,
        columns=[
            FORMAT,
            POOLING,
            Column("Paper", "paper_auroc", flip="flipped"),
            Column("Shuffled", "paper_shuffled_auroc"),
            ranged("Controlled", "controlled_auroc"),
            Column("Mismatched", "mismatched_auroc"),
            Column("Claim only", "claim_only_auroc"),
            Column("Words", "bag_of_words_auroc"),
        ],
    ),
]
