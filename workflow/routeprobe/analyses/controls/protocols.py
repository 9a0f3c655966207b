"""The two protocols side by side, with intervals and baselines."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.analyses.controls import phrases
from routeprobe.analyses.controls.shuffles import shuffled_auroc
from routeprobe.config.conditions import CLAIM_ONLY
from routeprobe.config.poolings import BEFORE_ANSWER, PAPER_POOLINGS
from routeprobe.outputs.columns import FLIP_MARK, FORMAT, INTERVALS, POOLING, Column, ranged
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import CONTROLS
from routeprobe.probe.fitting import distinct_poolings
from routeprobe.results.results import Results, Row
from routeprobe.stats.significance import not_made

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


def rows(results: Results) -> Iterator[Row]:
    """Yield a row for each model, format and pooling, with the claim alone as one more format."""
    for cell in results.cells([*results.formats, CLAIM_ONLY]):
        baselines = {"controlled": cell.condition, "mismatched": cell.condition.mismatched(), "claim_only": CLAIM_ONLY}
        for pooling in distinct_poolings(cell.claims):
            best = cell.best_layer(pooling)
            paper = results.bootstrap.auroc(best.scores).of_probe()
            shuffled, why_unshuffled = shuffled_auroc(cell, pooling, results.settings.controls)
            row = {
                **cell.names,
                "pooling": pooling,
                **paper.columns("paper_auroc"),
                "paper_auroc_signed": best.signed_auroc,
                "flipped": best.flipped,
                "paper_shuffled_auroc": shuffled,
            }
            controlled = {name: results.controlled_auroc(cell.model, one, pooling) for name, one in baselines.items()}
            for name, estimate in (controlled | {"bag_of_words": results.bag_of_words}).items():
                row |= estimate.columns(f"{name}_auroc")
            yield row | not_made(why_unshuffled, paper.not_made, *(one.not_made for one in controlled.values()))


def draw(results: Results) -> Canvas:
    """Return a pair of panels for each model, with the reasons for what is missing under them."""
    style, table = results.style, results.table(rows)
    order = list(dict.fromkeys(["mean", *table["pooling"]]))
    table = table.sort_values("pooling", key=lambda poolings: poolings.map(order.index), kind="stable")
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
        paper.set(title=f"{model}: protocol of Kumar et al.", ylim=(places[-1] + 1, -1.6))
        controlled.set_title(f"{model}: controlled")
        if part["controlled_auroc"].isna().all():
            controlled.text(0.5, 0.5, "Not made", ha="center", color=style.GREY, transform=controlled.transAxes)
    lowest = table.filter(regex="^(controlled|mismatched|paper)_auroc(_low)?$").min().min()
    for axes in grid[-1]:
        axes.set(xlabel="AUROC (%)", xlim=(min(40, 100 * lowest - 2), 105))
    controls = [
        ("Labels shuffled", "paper_shuffled_auroc", shuffled),
        ("Mismatched evidence", "mismatched_auroc", mismatched),
        ("Bag of words", "bag_of_words_auroc", words),
    ]
    entries = [
        style.entry(label, **look) if table[column].notna().any() else style.entry(f"{label}: not made", ls="")
        for label, column, look in controls
    ]
    if table["flipped"].any():
        entries.append(style.entry(f"{FLIP_MARK} flipped", ls=""))
    if reasons := not_made(*table["not_made"].str.split(r"(?<=\.) ").explode())["not_made"]:
        grid[-1, 0].set_xlabel("AUROC (%)\n" + textwrap.fill(f"Not made: {reasons}", 65))
    style.legend(figure, [], *entries)
    return figure


def _has_mismatched(row: Row) -> bool:
    """No response is generated to mismatched evidence, so there is no token before its answer."""
    return bool(row["format"] != CLAIM_ONLY.name and row["pooling"] != BEFORE_ANSWER.name)


_PROTOCOLS = (
    f"{phrases.POOLINGS} Other poolings average the tokens named. {phrases.REASONING} {phrases.KUMAR} Holding a "
    "claim out tilts the others against its label, so a flipped score can be high with no signal. "
    f"{phrases.CONTROLLED}"
)
DECLARED = [
    Figure(
        name="protocols",
        section=CONTROLS,
        place=1,
        title="The two protocols side by side",
        caption=f"The probes' AUROC, with 95% intervals over groups. {phrases.AUROC} {_PROTOCOLS} A score on the left "
        "means little where labels shuffled within groups reach it too. One on the right shows use of the evidence "
        f"only where it beats mismatched evidence. {phrases.MISMATCHED} The bag of words uses the claim's words and "
        "no model. The dashed line is 50%.",
        draw=draw,
    ),
    Table(
        name="protocols",
        section=CONTROLS,
        place=3,
        title="The two protocols",
        caption=f"The probes' AUROC (%). {_PROTOCOLS} Shuffled is the first protocol on labels shuffled within groups, "
        "for the mean pool and the last token only. The other columns are controlled: with true evidence, another "
        f"group's, none, and the claim's words without the model. {INTERVALS}",
        rows=rows,
        columns=[
            FORMAT,
            POOLING,
            Column("Kumar et al.", "paper_auroc", flip="flipped"),
            Column("Shuffled", "paper_shuffled_auroc", applies=lambda row: row["pooling"] in PAPER_POOLINGS),
            ranged("Controlled", "controlled_auroc"),
            Column("Mismatched", "mismatched_auroc", applies=_has_mismatched),
            Column("Claim only", "claim_only_auroc", applies=lambda row: row["pooling"] != "image_mean"),
            Column("Words", "bag_of_words_auroc"),
        ],
    ),
]
