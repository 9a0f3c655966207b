"""How much the last token attends to the image, and how evenly: the paper's Figures 4 and 8."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.config.settings import Settings
from routeprobe.outputs.columns import FORMAT, INTERVALS, Column, number, ranged
from routeprobe.outputs.kinds import Figure, FigureData, Output, Read, Table
from routeprobe.outputs.sections import PAPER, Section
from routeprobe.results.cell import Cell
from routeprobe.results.results import Results, Row
from routeprobe.stats.bootstrap import Bootstrap
from routeprobe.store.activations import ClaimsView

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure as Canvas

    from routeprobe.results.style import Style

NO_IMAGES = "No question has an image, or a table from which one can be drawn."
RATIO = (
    "The last token's attention to the image over the image's share of tokens (%, where 100 is proportional), at the "
    "final layer and averaged over layers. Layers without attention are left out."
)


def has_images(settings: Settings) -> bool:
    """Return whether any of the study's formats shows an image."""
    return bool(settings.image_conditions)


def measures(file: ClaimsView, bootstrap: Bootstrap) -> Row:
    """Return the columns of one file's attention to the image and its spread. `bootstrap` resamples its rows."""
    row: Row = {"n": len(file.labels), "image_tokens": file.read("tokens/image").mean()}
    for name in ("ratio", "ratio_no_sink"):
        for depth, ratios in ratios_by_depth(file, name).items():
            row |= bootstrap.mean(ratios).columns(f"{depth}_{name}")
    spread = {name: _by_attending_layer(file, name).ravel() for name in ("gini", "cv")}
    row |= {name: _mean_where_defined(values) for name, values in spread.items()}
    return row | {"image_out_of_window": np.isnan(spread["cv"]).mean()} | _left_out(file)


def ratios_by_depth(file: ClaimsView, name: str = "ratio") -> dict[str, np.ndarray]:
    """Return each claim's attention ratio, (claims,), at the `final` layer and as the `mean` over layers.

    Only layers with attention count.
    """
    ratios = _by_attending_layer(file, f"image_{name}").astype(float)
    return {"final": ratios[-1], "mean": ratios.mean(axis=0)}


def layer_means(file: ClaimsView) -> Iterator[Row]:
    """Yield the measures of each layer that has attention, averaged over the file's claims."""
    found = {name: file.read(f"attention/{name}") for name in ("image_ratio", "image_ratio_no_sink", "gini", "cv")}
    for place in range(len(found["cv"])):
        if place + 1 not in file.recurrent_layers:
            means = {name: _mean_where_defined(values[place]) for name, values in found.items()}
            yield {"layer": place + 1} | means | _left_out(file)


def final_ratios(file: ClaimsView) -> Iterator[Row]:
    """Yield each claim's attention ratio at the final layer."""
    for claim, ratio in zip(file.read("claim_id"), _by_attending_layer(file, "image_ratio")[-1], strict=True):
        yield {"claim_id": claim, "final_ratio": ratio}


def _by_attending_layer(file: ClaimsView, name: str) -> np.ndarray:
    return np.delete(file.read(f"attention/{name}"), [layer - 1 for layer in file.recurrent_layers], axis=0)


def _left_out(file: ClaimsView) -> Row:
    return {"recurrent_layers": len(file.recurrent_layers)} if file.recurrent_layers else {}


def _recurrent_count(rows: pd.DataFrame) -> int:
    """That of one model's rows."""
    return int(rows["recurrent_layers"].fillna(0).max()) if "recurrent_layers" in rows else 0


def _title(model: object, rows: pd.DataFrame) -> str:
    count = _recurrent_count(rows)
    return f"{model}\n{count} recurrent layers left out" if count else str(model)


def rows(results: Results) -> list[Row]:
    """Return the attention to the image and its spread, for each model and image format."""
    return [cell.names | measures(cell.claims, results.bootstrap) for cell in _cells(results)]


def layer_rows(results: Results) -> list[Row]:
    """Return a row for each model, image format and layer."""
    return [cell.names | row for cell in _cells(results) for row in layer_means(cell.claims)]


def claim_rows(results: Results) -> list[Row]:
    """Return a row for each model, image format and claim."""
    return [cell.names | row for cell in _cells(results) for row in final_ratios(cell.claims)]


def _cells(results: Results) -> Iterator[Cell]:
    return results.cells(results.settings.image_conditions)


def _mean_where_defined(values: np.ndarray) -> float:
    return np.nan if np.isnan(values).all() else float(np.nanmean(values.astype(float)))


def layer_notices(table: pd.DataFrame) -> Iterator[str]:
    """Yield a notice for each model of `measures` with layers that can't attend to the image."""
    for model, part in () if table.empty else table.groupby("model", sort=False):
        if (part["image_out_of_window"] > 0).any():
            yield f"In sliding-window layers of {model}, the last token can't see the image. The ratio is 0 there."
        if count := _recurrent_count(part):
            yield (
                f"{count} layers of {model} are recurrent and have no attention weights, so the tables and figures of "
                "attention leave them out. The image can also reach the last token through them, so little attention "
                "does not show that it went unused."
            )


def draw_ratio(style: Style, layers: pd.DataFrame, claims: pd.DataFrame, unit: str) -> Canvas:
    """Draw the ratios of `layer_means`, and the spread of `final_ratios` over the `unit`: claims or questions."""
    if layers.empty:
        return style.message(NO_IMAGES)
    figure, grid = style.panels(layers["model"].nunique(), 2, width_ratios=[3, 2])
    for (left, right), (model, part) in zip(grid, layers.groupby("model", sort=False), strict=True):
        style.by_layer(left, part, "image_ratio")
        style.by_layer(left, part, "image_ratio_no_sink", ls=":", marker="")
        final = claims[claims["model"] == model]
        look = {"palette": style.colours, "saturation": 1, "fliersize": 2}
        style.boxplot(final, x="format", y="final_ratio", hue="format", ax=right, **look)
        formats = final["format"].unique()
        right.set_xticks(range(len(formats)), list(map(style.tick, formats)))
        right.set(title=f"Final layer, over {unit}", xlabel="", ylabel="")
        left.set(title=_title(model, part), ylabel="Attention over token share")
        for axes in (left, right):
            axes.axhspan(0, 0.2, color=style.GREY, alpha=0.13, lw=0, zorder=0)
            style.reference_line(axes, 1)
            axes.set_ylim(0, max(1.1, axes.get_ylim()[1]))
    style.legend(figure, layers["format"], style.entry("Without the first token", ls=":"))
    return figure


def draw_concentration(style: Style, layers: pd.DataFrame) -> Canvas:
    """Draw the coefficient of variation and the Gini coefficient of `layer_means`."""
    if layers.empty:
        return style.message(NO_IMAGES)
    figure, grid = style.panels(layers["model"].nunique(), 2)
    labels = {"cv": "Coefficient of variation", "gini": "Gini coefficient"}
    for pair, (model, part) in zip(grid, layers.groupby("model", sort=False), strict=True):
        for axes, (column, label) in zip(pair, labels.items(), strict=True):
            style.by_layer(axes, part, column)
            axes.set(title=_title(model, part), ylabel=label, ylim=(0, None))
    style.legend(figure, layers["format"])
    return figure


def declared(
    section: Section,
    unit: str,
    rows: Callable[[Read], Iterable[Row]],
    layer_rows: Callable[[Read], Iterable[Row]],
    claim_rows: Callable[[Read], Iterable[Row]],
) -> list[Output[Read]]:
    """Return the tables and figures of attention over the `unit`, claims or questions, from these rows."""
    in_paper = ("Figure 4", "Sections 4 and B.3", "Figure 8") if section is PAPER else ("", "", "")
    return [
        Figure(
            name="image_attention",
            section=section,
            place=9,
            applies=has_images,
            title="Attention to the image",
            in_paper=in_paper[0],
            caption="The last token's attention to the image over the image's share of tokens; 1 is proportional, and "
            "under 0.2 is shaded. Dotted lines leave out the first token, an attention sink. A box holds the middle "
            f"half of the {unit}.",
            draw=lambda results: draw_ratio(results.style, results.table(layer_rows), results.table(claim_rows), unit),
        ),
        Table(
            name="attention",
            section=section,
            place=10,
            applies=has_images,
            title="Attention to the image",
            in_paper=in_paper[1],
            caption=f"{RATIO} The columns with no sink leave out the first token. Gini and CV are across image "
            f"tokens, averaged over {unit} and the layers that can see the image. {INTERVALS}",
            rows=rows,
            if_empty=NO_IMAGES,
            notices=lambda results: layer_notices(results.table(rows)),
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
            section=section,
            place=11,
            applies=has_images,
            title="Concentration of attention",
            in_paper=in_paper[2],
            caption=f"How unevenly the last token attends across image tokens, averaged over {unit}.",
            draw=lambda results: draw_concentration(results.style, results.table(layer_rows)),
        ),
        FigureData(
            name="attention_layers", section=section, title="Attention by layer", applies=has_images, rows=layer_rows
        ),
        FigureData(
            name="attention_claims",
            section=section,
            title=f"Attention by {unit.removesuffix('s')}",
            applies=has_images,
            rows=claim_rows,
        ),
    ]


DECLARED = declared(PAPER, "claims", rows, layer_rows, claim_rows)
