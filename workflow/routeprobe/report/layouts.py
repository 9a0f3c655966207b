"""Which columns and rows of each CSV table are typeset, and how."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

Style = Literal["text", "name", "count", "percent", "points", "number", "p"]


class Column(NamedTuple):
    heading: str
    source: str
    style: Style = "percent"
    has_interval: bool = False
    flip: str | None = None
    """The column that says whether this one was flipped."""


def _ranged(heading: str, source: str, style: Style = "percent", flip: str | None = None) -> Column:
    return Column(heading, source, style, True, flip)


_MODEL, _FORMAT = Column("Model", "model", "text"), Column("Format", "format", "name")
_POOLING, _N, _LAYER = (
    Column("Pooling", "pooling", "name"),
    Column("n", "n", "count"),
    Column("Layer", "layer", "count"),
)
_TEST = [Column("p", "p", "p"), Column("Holm p", "p_holm", "p")]
_MCNEMAR = [Column("Model's answer", "model_accuracy"), Column("b", "b", "count"), Column("c", "c", "count"), *_TEST]

COLUMNS = {
    "verdicts": [
        _FORMAT,
        Column("Verdict", "verdict", "text"),
        _ranged("Mean-pool gain", "mean_gain", "points"),
        _ranged("Last-token gain", "last_gain", "points"),
        _ranged("Gap", "gap", "points"),
        Column("Missable", "detectable_gain"),
    ],
    "protocols": [
        _FORMAT,
        _POOLING,
        Column("Paper", "paper_auroc", flip="flipped"),
        Column("Shuffled", "paper_shuffled_auroc"),
        _ranged("Controlled", "controlled_auroc"),
        Column("Mismatched", "mismatched_auroc"),
        Column("Claim only", "claim_only_auroc"),
        Column("Words", "bag_of_words_auroc"),
    ],
    "controlled_probes": [
        _FORMAT,
        _POOLING,
        _ranged("AUROC", "auroc"),
        _ranged("Accuracy", "accuracy"),
        Column("p", "permutation_p", "p"),
        Column("Holm p", "permutation_p_holm", "p"),
    ],
    "differences": [
        Column("Measure", "measure", "name"),
        Column("Baseline", "baseline", "name"),
        _FORMAT,
        _ranged("Difference", "difference", "points"),
        *_TEST,
    ],
    "model_scores": [
        _FORMAT,
        _ranged("Accuracy", "accuracy"),
        _ranged("Forced accuracy", "forced_accuracy"),
        _ranged("Margin AUROC", "margin_auroc"),
    ],
    "mcnemar_controlled": [_FORMAT, Column("Probe", "probe_accuracy"), *_MCNEMAR],
    "last_token_probes": [
        _FORMAT,
        _LAYER,
        _ranged("AUROC", "auroc_corrected", flip="flipped"),
        _ranged("Macro-F1", "macro_f1", flip="flipped"),
        Column("Signed AUROC", "auroc"),
    ],
    "model_accuracy": [
        _FORMAT,
        Column("Claims", "claims", "text"),
        _N,
        _ranged("Accuracy", "accuracy"),
        _ranged("Macro-F1", "macro_f1"),
        Column("Unparsed", "unparsed", "count"),
        Column("Truncated", "truncated", "count"),
    ],
    "cot_ablation": [
        _MODEL,
        Column("Acc.", "accuracy"),
        Column("F1", "macro_f1"),
        Column("CoT acc.", "cot_accuracy"),
        Column("CoT F1", "cot_macro_f1"),
        _ranged("Acc. change", "delta_accuracy", "points"),
        _ranged("F1 change", "delta_macro_f1", "points"),
    ],
    "claim_only": [
        _MODEL,
        _ranged("Claim only", "claim_only_auroc", flip="claim_only_flipped"),
        _ranged("Basic chart", "chart_auroc", flip="chart_flipped"),
        _ranged("Difference", "delta_auroc", "points", flip="flipped"),
    ],
    "mcnemar": [
        _FORMAT,
        _LAYER,
        Column("Probe", "probe_accuracy", flip="flipped"),
        Column("Unflipped", "probe_accuracy_unflipped"),
        *_MCNEMAR,
    ],
    "attention": [
        _FORMAT,
        _ranged("Final layer", "final_ratio"),
        _ranged("All layers", "mean_ratio"),
        Column("Final, no sink", "final_ratio_no_sink"),
        Column("All, no sink", "mean_ratio_no_sink"),
        Column("Gini", "gini", "number"),
        Column("CV", "cv", "number"),
    ],
    "logit_lens": [_FORMAT, _LAYER, _ranged("Margin", "margin", "number"), _ranged("AUROC", "auroc")],
    "knockout": [
        _FORMAT,
        Column("Route", "route", "name"),
        Column("From", "first_layer", "count"),
        Column("To", "last_layer", "count"),
        _ranged("Margin change", "margin_change", "number"),
        _ranged("Accuracy change", "accuracy_change", "points"),
    ],
    "patching": [
        _FORMAT,
        Column("Source", "source", "name"),
        _LAYER,
        _ranged("Gap", "gap", "number"),
        _ranged("Closed", "gap_closed"),
        _ranged("Follows", "follows"),
    ],
}


def _five_layers(table: pd.DataFrame) -> pd.DataFrame:
    def is_shown(layers: pd.Series) -> pd.Series:
        distinct = layers.unique()
        return layers.isin(distinct[np.linspace(0, len(distinct) - 1, 5).round().astype(int)])

    return table[table.groupby("model")["layer"].transform(is_shown).astype(bool)]


def _deepest_dips(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[table.groupby(["model", "format", "route"], sort=False)["margin_change"].idxmin()]


ROWS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "logit_lens": _five_layers,
    "patching": _five_layers,
    "knockout": _deepest_dips,
}
