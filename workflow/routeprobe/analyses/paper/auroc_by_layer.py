"""The probes' AUROC at each layer: the paper's Figures 2, 6 and 7."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from routeprobe.analyses.paper.probe_layers import papers_rows
from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.outputs.columns import FLIP_MARK
from routeprobe.outputs.kinds import Figure, FigurePerModel
from routeprobe.outputs.sections import PAPER
from routeprobe.results.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


def draw_lines(results: Results, only: str | None = None) -> Canvas:
    """Draw the corrected AUROC by layer, in a panel per pooling and model, or for `only` that model."""
    style, models, table = results.style, [only] if only else results.models, papers_rows(results)
    shown = table[~table["constant"] & table["model"].isin(models)]
    figure, grid = style.panels(*((1, 2) if len(models) == 1 else (2, len(models))), sharey=True)
    for axes, (pooling, model) in zip(grid.flat, [(p, m) for p in PAPER_POOLINGS for m in models], strict=True):
        part = shown[(shown["model"] == model) & (shown["pooling"] == pooling)]
        axes.set_title(f"{model}: {results.labels[pooling].lower()}")
        if part.empty:
            style.say(axes, "No layer varies")
            continue
        style.by_layer(axes, part, "auroc_corrected", 100)
        style.by_layer(axes, part[part["flipped"]], "auroc_corrected", 100, ls="", mfc="white", mew=0.8, ms=3.6)
        style.reference_line(axes, 50)
    for axes in grid[:, 0]:
        axes.set_ylabel("Corrected AUROC (%)")
    grid[0, 0].set_ylim(top=102)
    flipped = [style.entry(f"Flipped ({FLIP_MARK})", ls="", marker="o", mfc="white")] if shown["flipped"].any() else []
    style.legend(figure, table["format"], *flipped)
    return figure


def draw_heatmap(results: Results) -> Canvas:
    """Draw the last token's corrected AUROC as a map of formats by layers, for each model."""
    style, shown = results.style, papers_rows(results).query("pooling == 'last'")
    formats = shown["format"].unique()
    figure, grid = style.panels(len(results.models), 1, width=8, height=0.9 + 0.25 * len(formats))
    for axes, (model, part) in zip(grid.flat, shown.groupby("model", sort=False), strict=True):
        wide = part.pivot(index="format", columns="layer").loc[formats].rename(index=results.labels)
        style.heatmap(
            100 * wide["auroc_corrected"],
            mask=wide["constant"].astype(bool),
            annot=np.where(wide["flipped"], FLIP_MARK, ""),
            fmt="",
            annot_kws={"size": 7},
            cmap="cividis",
            vmin=50,
            vmax=100,
            xticklabels=1 + part["layer"].nunique() // 35,
            yticklabels=True,
            cbar_kws={"label": "Corrected\nAUROC (%)", "pad": 0.02},
            ax=axes,
        )
        axes.set(title=model, ylabel="", xlabel=f"Layer ({FLIP_MARK} flipped)" if part["flipped"].any() else "Layer")
        axes.tick_params(rotation=0)
    return figure


DECLARED = [
    Figure(
        name="auroc_by_layer",
        section=PAPER,
        place=3,
        title="Probe AUROC by layer",
        in_paper="Figures 2 and 6",
        caption="Corrected AUROC. Hollow points were under 50 and are flipped. A layer whose state is the same for all "
        "claims is left out. The dashed line is guessing.",
        draw=draw_lines,
    ),
    FigurePerModel(name="auroc_by_layer", section=PAPER, title="Probe AUROC by layer, for each model", draw=draw_lines),
    Figure(
        name="auroc_heatmap",
        section=PAPER,
        place=4,
        title="Last-token AUROC",
        in_paper="Figure 7",
        caption=f"Corrected AUROC by layer and format. {FLIP_MARK} marks a flipped score. Blank layers are the same "
        "for all claims.",
        draw=draw_heatmap,
    ),
]
