"""What a reader must know before trusting the numbers, in plain words."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from routeprobe.config.conditions import FORMATS, PAPER_POOLINGS
from routeprobe.report.names import FLIP_MARK, NAMES


def notices(tables: dict[str, pd.DataFrame], provenance: list[dict[str, Any]]) -> Iterator[str]:
    answers = tables["model_accuracy"].drop_duplicates(["model", "format"], keep="last")
    for model, rows in answers.groupby("model", sort=False):
        yield from _answer_notices(str(model), rows)
    layers = tables["probe_layers"]
    if unconverged := layers["unconverged"].sum():
        yield f"{unconverged:,} L-BFGS fits stopped before they converged. The exact solver reaches the optimum."
    if layers["flipped"][layers["format"].isin(FORMATS) & layers["pooling"].isin(PAPER_POOLINGS)].any():
        yield (
            f"Some scores under the paper's protocol were flipped, and are marked {FLIP_MARK}. The probe ranked "
            "held-out claims the wrong way round, and Eq. 3 turned that into a score above 50. A fitted probe has "
            "no free choice of direction, so this is seldom knowledge of the label. Leaving one claim out makes the "
            "rest of its table, and of the whole set, lean to the opposite label: a probe that only recognises the "
            "table, or has learnt nothing, is then wrong almost every time. Trust a flipped score only if the "
            "controlled protocol agrees."
        )
    if "attention" in tables:
        for model in tables["attention"].query("image_out_of_window > 0")["model"].unique():
            yield f"In sliding-window layers of {model}, the last token can't see the image. The ratio is 0 there."
    for model in tables["logit_lens"].dropna(subset="note")["model"].unique():
        yield f"The logit lens is left out for {model}: its logits are not its output head's alone."
    for model, runs in pd.DataFrame(provenance).groupby("model", sort=False):
        if runs["dtype"].nunique() > 1:
            yield f"The conditions of {model} ran in different precisions, so small differences may be rounding."


def _answer_notices(model: str, rows: pd.DataFrame) -> Iterator[str]:
    def listed(affected: pd.DataFrame, count: str | None = None) -> str:
        return "; ".join(
            NAMES[row["format"]] + (f" ({row[count]} of {row['n']})" if count else "") for _, row in affected.iterrows()
        )

    for label, other in (("Supported", "said_refuted"), ("Refuted", "said_supported")):
        one_sided = rows[(rows[other] == 0) & (rows["unparsed"] < rows["n"])]
        if len(one_sided):
            yield (
                f"{model} gave one answer, {label}, to every claim that it answered, under: {listed(one_sided)}. "
                "Its accuracy there shows the share of that label, not skill."
            )
    if len(unparsed := rows[rows["unparsed"] > 0]):
        yield f"Answers of {model} went unparsed, and count as wrong: {listed(unparsed, 'unparsed')}."
    if len(truncated := rows[rows["truncated"] > 0]):
        yield f"Responses of {model} were cut off at generation.max_new_tokens: {listed(truncated, 'truncated')}."
