"""How a table's columns are typeset, and the columns and phrases that many tables share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

NOT_MADE = "not_made"
"""The column that says, in a full sentence, why a test of its row could not be made. It is empty where all were."""
EMPTY = "(empty)"
"""The slice of the rows that have nothing in its column."""
FLIP_MARK = "†"
INTERVALS = "Brackets are 95% intervals over groups."
BANDS = "Bands are 95% intervals over groups."


def percent(value: float) -> str:
    """Return a fraction in percent, without the sign %."""
    return f"{100 * value:z.1f}"


def points(value: float) -> str:
    """Return a difference of fractions in signed percentage points."""
    return f"{100 * value:+z.1f}"


def count(value: float) -> str:
    """Return a whole number."""
    return f"{value:.0f}"


def number(value: float) -> str:
    """Return a number with three decimals."""
    return f"{value:z.3f}"


def p_value(value: float) -> str:
    """Return a p-value with three decimals, or the bound that it is under."""
    return "<0.001" if value < 0.001 else f"{value:.3f}"


class Column(NamedTuple):
    """A typeset column: its heading, the CSV column that it shows, and how its numbers are written."""

    heading: str
    source: str
    style: Callable[[float], str] | None = percent
    """None for text."""
    has_interval: bool = False
    flip: str | None = None
    """The column that says whether this one was flipped."""
    labels: Mapping[str, str] | None = None
    """For a column of names: labels besides those of the conditions and poolings."""
    applies: Callable[[pd.Series], bool] = lambda row: True
    """Whether the column has a meaning for a row. Where it has none, an empty cell is a dash and never "not made"."""


def ranged(heading: str, source: str, style: Callable[[float], str] = percent, flip: str | None = None) -> Column:
    """Return a column of numbers with their intervals, from `<source>_low` and `<source>_high`."""
    return Column(heading, source, style, True, flip)


def named(heading: str, source: str, labels: Mapping[str, str] | None = None) -> Column:
    """Return a column of names that are shown by their labels."""
    return Column(heading, source, None, labels=labels or {})


MODEL, FORMAT, POOLING = Column("Model", "model", None), named("Format", "format"), named("Pooling", "pooling")
N, LAYER = Column("n", "n", count), Column("Layer", "layer", count)
TEST = [Column("p", "p", p_value), Column("Holm p", "p_holm", p_value)]
MCNEMAR = [Column("Model's answer", "model_accuracy"), Column("b", "b", count), Column("c", "c", count), *TEST]


def five_layers(table: pd.DataFrame) -> pd.DataFrame:
    """Return each model's rows at five evenly spaced layers, with the first and the last."""

    def is_shown(layers: pd.Series) -> pd.Series:
        distinct = layers.unique()
        return layers.isin(distinct[np.linspace(0, len(distinct) - 1, 5).round().astype(int)])

    return table[table.groupby("model")["layer"].transform(is_shown).astype(bool)]
