"""Figures of the logit lens, attention knockout and activation patching."""

import pandas as pd
from matplotlib.figure import Figure

from routeprobe.report.names import NAMES
from routeprobe.report.style import add_legend, by_layer, format_keys, panels, reference_line, say

# The column, its scale, the axis label and the level of no effect.
Measure = tuple[str, float, str, float]


def logit_lens(table: pd.DataFrame) -> Figure:
    measures = [
        ("margin", 1.0, "Correct label's margin (logits)", 0.0),
        ("auroc", 100.0, "AUROC of the margin (%)", 50.0),
    ]
    parts = [(str(model), rows) for model, rows in table.groupby("model", sort=False)]
    return _grid(parts, measures, "Left out: the model's logits are\nnot its output head's alone")


def knockout(table: pd.DataFrame) -> Figure:
    table = table.assign(centre=(table["first_layer"] + table["last_layer"]) / 2)
    measures = [("margin_change", "Margin change (nats)", 1), ("accuracy_change", "Accuracy change (points)", 100)]
    figure, grid = panels(2 * table["model"].nunique(), 3, width=3.1, height=2.2, sharey="row")
    lines = [(model, rows, *measure) for model, rows in table.groupby("model", sort=False) for measure in measures]
    for line, (model, rows, column, label, scale) in zip(grid, lines, strict=True):
        for axes, (route, sweep) in zip(line, rows.groupby("route", sort=False), strict=True):
            by_layer(axes, sweep, column, scale, x="centre")
            reference_line(axes, 0)
            axes.set(title=f"{model}\n{NAMES[route]}", xlabel="Centre of the blocked layers")
        line[0].set_ylabel(label)
    add_legend(figure, format_keys(table["format"]))
    return figure


def patching(table: pd.DataFrame) -> Figure:
    measures = [
        ("margin_change", 1.0, "Margin gained (nats)", 0.0),
        ("gap_closed", 100.0, "Gap closed (%)", 0.0),
        ("follows", 100.0, "Answers that follow (%)", 0.0),
    ]
    sources = {"table": "the table's last token", "twin": "the twin's image tokens"}
    parts = [
        (f"{model}\n{sources[source]}", rows)
        for (model, source), rows in table.groupby(["model", "source"], sort=False)
    ]
    return _grid(parts, measures, "Undefined: the two runs\ndiffer too little")


def _grid(parts: list[tuple[str, pd.DataFrame]], measures: list[Measure], undefined: str) -> Figure:
    figure, grid = panels(len(parts), len(measures), width=3.1)
    for line, (title, rows) in zip(grid, parts, strict=True):
        for axes, (column, scale, label, level) in zip(line, measures, strict=True):
            axes.set(title=title, ylabel=label)
            missing = rows["format"][rows[column].isna()].unique()
            if rows[column].isna().all():
                say(axes, f"{label}\n\n{undefined}")
                continue
            by_layer(axes, rows, column, scale)
            reference_line(axes, level)
            if len(missing):
                axes.set_xlabel("Layer\nUndefined: " + ",\n".join(NAMES[format].lower() for format in missing))
    add_legend(figure, format_keys(format for _, rows in parts for format in rows["format"]))
    return figure
