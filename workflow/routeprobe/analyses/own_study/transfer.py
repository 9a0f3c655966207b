"""A probe trained on one format and tested on another: do they share a direction for the label?"""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.analyses.controls import phrases
from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.config.settings import Settings
from routeprobe.outputs.columns import INTERVALS, LAYER, POOLING, named, ranged
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import TRANSFER
from routeprobe.results.cell import CONSTANT_STATE, TOO_FEW_FOR_FOLDS
from routeprobe.results.results import Results, Row
from routeprobe.stats.bootstrap import Estimate
from routeprobe.stats.significance import not_made
from routeprobe.store.keyed import read_arrays

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure as Canvas


def applies(settings: Settings) -> bool:
    """Return whether there are formats to carry a probe between."""
    return len(settings.formats) > 1


def rows(results: Results) -> Iterator[Row]:
    """Yield a row for each model, pooling, pair of formats and layer. A constant probe scores all claims alike."""
    pairs = list(product(enumerate(results.formats), repeat=2))
    for model, path in results.study.transfer.items():
        stored = read_arrays(results.output / path)
        for pooling, ((row, trained), (column, tested)) in product(PAPER_POOLINGS, pairs):
            for place, layer in enumerate(results.settings.probed_layers(model)):
                estimate, is_constant = Estimate.missing(TOO_FEW_FOR_FOLDS), False
                if pooling in stored:
                    estimate = results.bootstrap.auroc(stored[pooling][place, row, column]).of_fixed_layer()
                    is_constant = not stored[pooling][place, row, row].any()
                names = {"model": model, "pooling": pooling, "train_format": trained.name, "test_format": tested.name}
                scores = {"n": len(results.first.labels), **estimate.columns("auroc"), "constant": is_constant}
                yield {**names, "layer": layer, **scores, **not_made(estimate.not_made)}


def _fitted_only(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table without the AUROC of 50 that a layer has where nothing varies, as that is no measurement."""
    table = table.copy()
    table.loc[table["constant"], ["auroc", "not_made"]] = np.nan, CONSTANT_STATE
    return table


def draw(results: Results) -> Canvas:
    """Return a heat map of pairs of formats by layer, for each model and pooling."""
    style, table = results.style, _fitted_only(results.table(rows))
    table = table.assign(
        pair=table["train_format"].map(results.labels) + " → " + table["test_format"].map(results.labels)
    )
    height = 1.1 + 0.16 * len(results.formats) ** 2
    figure, grid = style.panels(len(results.models), 2, width=4.8, height=height, sharey=True)
    for axes, ((model, pooling), part) in zip(grid.flat, table.groupby(["model", "pooling"], sort=False), strict=True):
        axes.set_title(f"{model}: {results.labels[pooling].lower()}")
        if part["auroc"].isna().all():
            style.say(axes, textwrap.fill(f"Not made: {part['not_made'].iloc[0]}", 40))
            continue
        layers = part["layer"].unique()
        style.heatmap(
            100 * part["auroc"].to_numpy().reshape(-1, len(layers)),
            cmap="RdBu_r",
            vmin=0,
            vmax=100,
            yticklabels=list(part["pair"][:: len(layers)]),
            xticklabels=False,
            cbar_kws={"label": "AUROC (%)", "pad": 0.02},
            ax=axes,
        )
        axes.set_facecolor("0.7")
        step = 1 + len(layers) // 10
        axes.set_xticks(np.arange(len(layers))[::step] + 0.5, layers[::step])
        axes.set_xlabel("Layer")
        axes.tick_params(rotation=0)
    return figure


def best_layers(table: pd.DataFrame) -> pd.DataFrame:
    """Return each trained format's rows at the layer where it does best on itself."""
    names, table = ["model", "pooling", "train_format"], _fitted_only(table)
    own = table[table["train_format"] == table["test_format"]].fillna({"auroc": -1})
    best = table.merge(own.loc[own.groupby(names)["auroc"].idxmax(), [*names, "layer"]])
    return best.assign(layer=best["layer"].where(best["auroc"].notna()))


DECLARED = [
    Figure(
        name="transfer",
        section=TRANSFER,
        place=1,
        applies=applies,
        title="Do the formats share a direction for the label?",
        caption="Each row is a probe trained on the first format and tested on the second, with whole groups held out. "
        "Red rows between two formats show a shared direction. Unless the claims are counterbalanced, their wording, "
        "which is the same in every format, can give one too. Grey marks a layer whose state is the same for every "
        f"claim. {phrases.POOLINGS} {phrases.AUROC}",
        draw=draw,
    ),
    Table(
        name="transfer",
        section=TRANSFER,
        place=2,
        applies=applies,
        is_folded=True,
        title="Transfer between formats",
        caption="The AUROC (%) of a probe trained on one format and tested on another, with whole groups (claims that "
        "share evidence) held out. The layer is that where the probe does best on its own format, which flatters that "
        f"one score. {phrases.POOLINGS} {INTERVALS}",
        rows=rows,
        shown=best_layers,
        columns=[
            POOLING,
            named("Trained on", "train_format"),
            named("Tested on", "test_format"),
            LAYER,
            ranged("AUROC", "auroc"),
        ],
    ),
]
