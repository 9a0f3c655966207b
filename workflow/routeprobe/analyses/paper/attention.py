"""How much the last token attends to the image, and how evenly: the paper's Figures 4 and 8."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.config.settings import Settings
from routeprobe.outputs.columns import FORMAT, INTERVALS, Column, number, ranged
from routeprobe.outputs.kinds import Figure, FigureData, Table
from routeprobe.outputs.sections import PAPER
from routeprobe.results.results import Results, Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


def has_images(settings: Settings) -> bool:
    """Return whether any of the study's formats shows an image."""
    return bool(settings.image_conditions)


def rows(results: Results) -> Iterator[Row]:
    """Yield the attention to the image and its spread, for each model and image format."""
    for cell in results.cells(results.settings.image_conditions):
        row: Row = cell.names | {"n": len(cell.labels), "image_tokens": cell.claims.read("tokens/image").mean()}
        for name in ("ratio", "ratio_no_sink"):
            ratios = cell.claims.read(f"attention/image_{name}").astype(float)
            row |= results.bootstrap.mean(ratios[-1]).columns(f"final_{name}")
            row |= results.bootstrap.mean(ratios.mean(axis=0)).columns(f"mean_{name}")
        spread = {name: cell.claims.read(f"attention/{name}").ravel() for name in ("gini", "cv")}
        row |= {name: _mean_where_defined(values) for name, values in spread.items()}
        yield row | {"image_out_of_window": np.isnan(spread["cv"]).mean()}


def layer_rows(results: Results) -> Iterator[Row]:
    """Yield each layer's attention measures, averaged over claims."""
    for cell in results.cells(results.settings.image_conditions):
        measures = {
            name: cell.claims.read(f"attention/{name}") for name in ("image_ratio", "image_ratio_no_sink", "gini", "cv")
        }
        for place in range(len(measures["cv"])):
            means = {name: _mean_where_defined(values[place]) for name, values in measures.items()}
            yield {**cell.names, "layer": place + 1, **means}


def claim_rows(results: Results) -> Iterator[Row]:
    """Yield each claim's attention ratio at the final layer."""
    for cell in results.cells(results.settings.image_conditions):
        ratios = cell.claims.read("attention/image_ratio")[-1]
        for claim, ratio in zip(cell.claims.read("claim_id"), ratios, strict=True):
            yield cell.names | {"claim_id": claim, "final_ratio": ratio}


def _mean_where_defined(values: np.ndarray) -> float:
    return np.nan if np.isnan(values).all() else float(np.nanmean(values.astype(float)))


def notices(results: Results) -> Iterator[str]:
    """Yield a sentence for each model whose sliding window hides the image from the last token."""
    for model in results.table(rows).query("image_out_of_window > 0")["model"].unique():
        yield f"In sliding-window layers of {model}, the last token can't see the image. The ratio is 0 there."


def draw_ratio(results: Results) -> Canvas:
    """Draw the attention ratio by layer, and its spread over claims at the final layer."""
    style, layers, claims = results.style, results.table(layer_rows), results.table(claim_rows)
    figure, grid = style.panels(len(results.models), 2, width_ratios=[3, 2])
    for (left, right), (model, part) in zip(grid, layers.groupby("model", sort=False), strict=True):
        style.by_layer(left, part, "image_ratio")
        style.by_layer(left, part, "image_ratio_no_sink", ls=":", marker="")
        final = claims[claims["model"] == model]
        look = {"palette": style.colours, "saturation": 1, "fliersize": 2}
        style.boxplot(final, x="format", y="final_ratio", hue="format", ax=right, **look)
        formats = final["format"].unique()
        right.set_xticks(range(len(formats)), list(map(style.tick, formats)))
        right.set(title="Final layer, over claims", xlabel="", ylabel="")
        left.set(title=model, ylabel="Attention over token share")
        for axes in (left, right):
            axes.axhspan(0, 0.2, color=style.GREY, alpha=0.13, lw=0, zorder=0)
            style.reference_line(axes, 1)
            axes.set_ylim(0, max(1.1, axes.get_ylim()[1]))
    style.legend(figure, layers["format"], style.entry("Without the first token", ls=":"))
    return figure


def draw_concentration(results: Results) -> Canvas:
    """Draw the coefficient of variation and the Gini coefficient by layer."""
    style, layers = results.style, results.table(layer_rows)
    figure, grid = style.panels(len(results.models), 2)
    measures = {"cv": "Coefficient of variation", "gini": "Gini coefficient"}
    for pair, (model, part) in zip(grid, layers.groupby("model", sort=False), strict=True):
        for axes, (column, label) in zip(pair, measures.items(), strict=True):
            style.by_layer(axes, part, column)
            axes.set(title=model, ylabel=label, ylim=(0, None))
    style.legend(figure, layers["format"])
    return figure


DECLARED = [
    Figure(
        name="image_attention",
        section=PAPER,
        place=9,
        applies=has_images,
        title="Attention to the image",
        in_paper="Figure 4",
        caption="The last token's attention to the image over the image's share of tokens; 1 is proportional, and "
        "under 0.2 is shaded. Dotted lines leave out the first token, an attention sink. A box holds the middle half "
        "of the claims.",
        draw=draw_ratio,
    ),
    Table(
        name="attention",
        section=PAPER,
        place=10,
        applies=has_images,
        title="Attention to the image",
        in_paper="Sections 4 and B.3",
        caption="The last token's attention to the image over the image's share of tokens (%, where 100 is "
        "proportional), at the final layer and averaged over layers. The columns with no sink leave out the first "
        "token. Gini and CV are across image tokens, averaged over "
        f"claims and the layers that can see the image. {INTERVALS}",
        rows=rows,
        notices=notices,
        columns=[
            FORMAT,
            ranged("Final layer", "final_ratio"),
            ranged("All layers", "mean_ratio"),
            Column("Final, no sink", "final_ratio_no_sink"),
            Column("All, no sink", "mean_ratio_no_sink"),
            Column("Gini", "gini", number),
            Column("CV", "cv", number),
        ],
    ),
    Figure(
        name="attention_concentration",
        section=PAPER,
        place=11,
        applies=has_images,
        title="Concentration of attention",
        in_paper="Figure 8",
        caption="How unevenly the last token attends across image tokens, averaged over claims.",
        draw=draw_concentration,
    ),
    FigureData(name="attention_layers", section=PAPER, title="Attention by layer", applies=has_images, rows=layer_rows),
    FigureData(name="attention_claims", section=PAPER, title="Attention by claim", applies=has_images, rows=claim_rows),
]
