"""The paper's own figures, for the rows whose model and data are the paper's."""

from pathlib import PurePath

import pandas as pd

from routeprobe.config.settings import Settings
from routeprobe.core.files import SHIPPED
from routeprobe.core.spreadsheet import read_csv


def with_published(name: str, table: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Return the named table with a column `published_X` for each X that Kumar et al. give for its rows."""
    if not settings.dataset.is_benchmark or settings.dataset.limit is not None:
        return table
    published = read_csv(SHIPPED / "resources/published.csv").query("table == @name")
    # A downloaded copy is known by its folder's name.
    names = {
        name: "" if entry.adapter else PurePath(entry.checkpoint).name
        for name, entry in settings.model_registry.items()
    }
    checkpoints = table["model"].map(lambda model: names[model])
    table = table.copy()
    for row in published.itertuples():
        matches = table.index[(checkpoints == PurePath(row.checkpoint).name) & (table["format"] == row.format)]
        # The paper's table accuracy is over all claims, which is the last of the matching rows.
        if len(matches):
            table.loc[matches[-1], f"published_{row.column}"] = row.value
    return table
