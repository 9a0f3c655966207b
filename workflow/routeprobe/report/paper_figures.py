"""The paper's figures."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from routeprobe.config.conditions import FORMATS, PAPER_POOLINGS
from routeprobe.report.names import FLIP_MARK, NAMES
from routeprobe.report.style import COLOURS, GREY, add_legend, by_layer, format_keys, key, panels, reference_line, say

_BAR_LABEL = {"size": 8, "padding": 2, "bbox": {"fc": "white", "ec": "none", "pad": 0.5}}


def auroc_by_layer(layers: pd.DataFrame, protocol: str = "paper") -> Figure:
    models = layers["model"].unique()
    shown = layers[(layers["protocol"] == protocol) & layers["format"].isin(FORMATS) & ~layers["constant"]]
    shown = shown[shown["pooling"].isin(PAPER_POOLINGS)]
    figure, grid = panels(*((1, 2) if len(models) == 1 else (2, len(models))), sharey=True)
    for axes, (pooling, model) in zip(grid.flat, [(p, m) for p in PAPER_POOLINGS for m in models], strict=True):
        rows = shown[(shown["model"] == model) & (shown["pooling"] == pooling)]
        axes.set_title(f"{model}: {NAMES[pooling].lower()}")
        if rows.empty:
            say(axes, "Too few groups, or no layer that varies")
            continue
        by_layer(axes, rows, "auroc_corrected", 100)
        by_layer(axes, rows[rows["flipped"]], "auroc_corrected", 100, ls="", mfc="white", mew=0.8, ms=3.6)
        reference_line(axes, 50)
    for axes in grid[:, 0]:
        axes.set_ylabel("Corrected AUROC (%)" if protocol == "paper" else "Controlled AUROC (%)")
    grid[0, 0].set_ylim(top=102)
    flipped = [key(f"Flipped by Eq. 3 ({FLIP_MARK})", ls="", marker="o", mfc="white")] * bool(shown["flipped"].any())
    add_legend(figure, format_keys(layers["format"][layers["format"].isin(FORMATS)]) + flipped)
    return figure


def auroc_heatmap(layers: pd.DataFrame) -> Figure:
    shown = layers[(layers["protocol"] == "paper") & (layers["pooling"] == "last") & layers["format"].isin(FORMATS)]
    formats = shown["format"].unique()
    figure, grid = panels(shown["model"].nunique(), 1, width=8, height=0.9 + 0.25 * len(formats))
    for axes, (model, rows) in zip(grid.flat, shown.groupby("model", sort=False), strict=True):
        wide = rows.pivot(index="format", columns="layer").loc[formats].rename(index=NAMES)
        sns.heatmap(
            100 * wide["auroc_corrected"],
            mask=wide["constant"].astype(bool),
            annot=np.where(wide["flipped"], FLIP_MARK, ""),
            fmt="",
            annot_kws={"size": 7},
            cmap="cividis",
            vmin=50,
            vmax=100,
            xticklabels=1 + rows["layer"].nunique() // 35,
            yticklabels=True,
            cbar_kws={"label": "Corrected AUROC (%)", "pad": 0.02},
            ax=axes,
        )
        axes.set(
            title=model, ylabel="", xlabel="Layer" + f" ({FLIP_MARK} flipped by Eq. 3)" * bool(rows["flipped"].any())
        )
        axes.tick_params(rotation=0)
    return figure


def probe_vs_model(mcnemar: pd.DataFrame) -> Figure:
    figure, grid = panels(1, mcnemar["model"].nunique(), width=4, height=2.7, sharey=True)
    for axes, (model, rows) in zip(grid.flat, mcnemar.groupby("model", sort=False), strict=True):
        places, colours = np.arange(len(rows)), [COLOURS[format] for format in rows["format"]]
        probe = axes.bar(places - 0.2, 100 * rows["probe_accuracy"], 0.38, color=colours, edgecolor=colours)
        own = axes.bar(places + 0.2, 100 * rows["model_accuracy"], 0.38, color="white", edgecolor=colours, hatch="////")
        marks = np.where(rows["b"] > rows["c"], "*", "") + np.where(rows["flipped"], FLIP_MARK, "")
        axes.bar_label(
            probe, [f"{100 * a:.0f}{mark}" for a, mark in zip(rows["probe_accuracy"], marks, strict=True)], **_BAR_LABEL
        )
        axes.bar_label(own, fmt="%.0f", **_BAR_LABEL)
        axes.set_xticks(places, [NAMES[format].replace(" ", "\n") for format in rows["format"]])
        axes.set(title=model, ylim=(0, 108))
        reference_line(axes, 50)
    grid[0, 0].set_ylabel("Accuracy (%)")
    keys = [Patch(color=GREY, label="Mean-pool probe"), Patch(fc="white", ec=GREY, hatch="////", label="Model")]
    notes = ["* probe ahead", *[f"{FLIP_MARK} flipped by Eq. 3"] * bool(mcnemar["flipped"].any())]
    add_legend(figure, keys + [key(note, ls="") for note in notes])
    return figure


def image_attention(layers: pd.DataFrame, claims: pd.DataFrame) -> Figure:
    figure, grid = panels(layers["model"].nunique(), 2, width_ratios=[3, 2])
    for (left, right), (model, rows) in zip(grid, layers.groupby("model", sort=False), strict=True):
        by_layer(left, rows, "image_ratio")
        by_layer(left, rows, "image_ratio_no_sink", ls=":", marker="")
        final = claims[claims["model"] == model]
        sns.boxplot(
            final, x="format", y="final_ratio", hue="format", palette=COLOURS, saturation=1, fliersize=2, ax=right
        )
        formats = final["format"].unique()
        right.set_xticks(range(len(formats)), [NAMES[format].replace(" ", "\n") for format in formats])
        right.set(title="Final layer, over claims", xlabel="", ylabel="")
        left.set(title=model, ylabel="Attention over token share")
        for axes in (left, right):
            axes.axhspan(0, 0.2, color=GREY, alpha=0.13, lw=0, zorder=0)
            reference_line(axes, 1)
            axes.set_ylim(0, max(1.1, axes.get_ylim()[1]))
    add_legend(figure, [*format_keys(layers["format"]), key("Without the first token", ls=":")])
    return figure


def attention_concentration(layers: pd.DataFrame) -> Figure:
    figure, grid = panels(layers["model"].nunique(), 2)
    for pair, (model, rows) in zip(grid, layers.groupby("model", sort=False), strict=True):
        for axes, column, label in zip(
            pair, ("cv", "gini"), ("Coefficient of variation", "Gini coefficient"), strict=True
        ):
            by_layer(axes, rows, column)
            axes.set(title=model, ylabel=label, ylim=(0, None))
    add_legend(figure, format_keys(layers["format"]))
    return figure


def format_similarity(similarity: pd.DataFrame) -> Figure:
    figure, grid = panels(1, similarity["model"].nunique(), height=2.8, sharey=True)
    for axes, (model, rows) in zip(grid.flat, similarity.groupby("model", sort=False), strict=True):
        by_layer(axes, rows[rows["pair"] == "matched"], "cosine")
        by_layer(axes, rows[rows["pair"] == "mismatched"], "cosine", ls="--", marker="")
        axes.set_title(model)
    grid[0, 0].set_ylabel("Cosine similarity to the table")
    wrong = [key("Mismatched chart", ls="--")] * bool((similarity["pair"] == "mismatched").any())
    add_legend(figure, format_keys(similarity["format"]) + wrong)
    return figure
