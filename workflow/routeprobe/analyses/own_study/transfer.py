"""A probe trained on one format and tested on another: do they share a direction for the label?"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.config.settings import Settings
from routeprobe.outputs.columns import INTERVALS, LAYER, POOLING, named, ranged
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import TRANSFER
from routeprobe.results.results import Results, Row
from routeprobe.stats.bootstrap import UNDEFINED
from routeprobe.store.keyed import read_arrays

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure as Canvas


def applies(settings: Settings) -> bool:
    return len(settings.formats) > 1


def rows(results: Results) -> Iterator[Row]:
    pairs = list(product(enumerate(results.formats), repeat=2))
    for model, path in results.study.transfer.items():
        stored = read_arrays(results.output / path)
        for pooling, ((row, trained), (column, tested)) in product(PAPER_POOLINGS, pairs):
            for place, layer in enumerate(results.settings.probed_layers(model)):
                estimate = UNDEFINED
                if pooling in stored:
                    estimate = results.bootstrap.auroc(stored[pooling][place, row, column]).of_fixed_layer()
                names = {"model": model, "pooling": pooling, "train_format": trained.name, "test_format": tested.name}
                yield {**names, "layer": layer, "n": len(results.first.labels), **estimate.columns("auroc")}


def draw(results: Results) -> Canvas:
    style, table = results.style, results.table(rows)
    table = table.assign(
        pair=table["train_format"].map(results.labels) + " → " + table["test_format"].map(results.labels)
    )
    height = 1.1 + 0.16 * len(results.formats) ** 2
    figure, grid = style.panels(len(results.models), 2, width=4.8, height=height, sharey=True)
    for axes, ((model, pooling), part) in zip(grid.flat, table.groupby(["model", "pooling"], sort=False), strict=True):
        axes.set_title(f"{model}: {results.labels[pooling].lower()}")
        if part["auroc"].isna().all():
            style.say(axes, "Too few groups")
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
        step = 1 + len(layers) // 10
        axes.set_xticks(np.arange(len(layers))[::step] + 0.5, layers[::step])
        axes.set_xlabel("Layer")
        axes.tick_params(rotation=0)
    return figure


def best_layers(table: pd.DataFrame) -> pd.DataFrame:
    """For each trained format, the layer where it does best on itself."""
    names = ["model", "pooling", "train_format"]
    own = table[table["train_format"] == table["test_format"]].fillna({"auroc": 0})
    return table.merge(own.loc[own.groupby(names)["auroc"].idxmax(), [*names, "layer"]])


DECLARED = [
    Figure(
        name="transfer",
        section=TRANSFER,
        place=1,
        applies=applies,
        title="Do the formats share a direction for the label?",
        caption="Each row is a probe trained on the first format and tested on the second, with whole groups held out. "
        "Red rows between two formats show a shared direction. Unless the claims are counterbalanced, their wording, "
        "which is the same in every format, can give one too.",
        draw=draw,
    ),
    Table(
        name="transfer",
        section=TRANSFER,
        place=2,
        applies=applies,
        is_folded=True,
        title="Transfer between formats",
        caption="AUROC (%) at the layer where the probe does best on its own format, which flatters that one score. "
        f"The CSV has all layers. {INTERVALS}",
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
