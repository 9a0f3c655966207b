"""The floor under a causal effect: how far an intervention that should change nothing moves a margin."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from routeprobe.outputs.columns import Column
from routeprobe.results.base import Row
from routeprobe.store.activations import ClaimsView

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.patches import Patch

    from routeprobe.results.style import Style

FLOOR = (
    "The floor is how far rounding alone moves a claim's margin (RMS), by an intervention that should change nothing. "
    "A change beneath it is no finding."
)
FLOOR_COLUMN = Column("Floor (nats)", "floor_text", None)
_SHADE: dict[str, Any] = {"color": "#bbbbbb", "alpha": 0.5, "lw": 0}


def floor_of(claims: ClaimsView, null: str, plain: str) -> float:
    """Return the RMS difference between two datasets of margins, or NaN for a file that was stored without `null`."""
    moved = (claims.read(null) - claims.read(plain)).astype(float) if claims.has(null) else np.empty(0)
    moved = moved[np.isfinite(moved)]
    return float(np.sqrt(np.mean(moved**2))) if moved.size else np.nan


def floor_columns(change: float, floor: float) -> Row:
    """Return the columns `floor` and `above_floor`. The second is empty where either number is."""
    return {"floor": floor, "above_floor": None if np.isnan(change + floor) else bool(abs(change) > floor)}


def with_floor_text(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with the cells of `FLOOR_COLUMN`."""

    def text(row: Row) -> str:
        if np.isnan(row["floor"]):
            return "not measured"
        return f"{row['floor']:.2g}" + (", change beneath it" if row["above_floor"] is False else "")

    return table.assign(floor_text=[text(row) for row in table.to_dict("records")])


def draw_floor(axes: Axes, level: float) -> None:
    """Shade the changes that are beneath the floor, where it was measured."""
    if np.isfinite(level):
        axes.axhspan(-level, level, zorder=0, **_SHADE)


def floor_entry(style: Style, floors: pd.Series) -> Patch:
    """Return the legend's entry for the shading of these floors."""
    if floors.isna().all():
        return style.swatch("Floor: not measured", fill=False, lw=0)
    return style.swatch("Beneath the floor" + (", where measured" if floors.isna().any() else ""), **_SHADE)


def unmeasured_notice(table: pd.DataFrame, name: str) -> list[str]:
    """Return a sentence on how to get the floor, if some rows of the intervention `name` lack it."""
    notice = (
        f"The floor under {name} was not measured, as an earlier release stored its files. In bfloat16, a change of "
        f"0.1 nats may be rounding. To measure it, delete the folder interventions/{name} and run again."
    )
    return [notice] if table["floor"].isna().any() else []
