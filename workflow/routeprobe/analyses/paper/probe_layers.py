"""Every probe's score at every layer, under both protocols."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from routeprobe.config.poolings import BEFORE_ANSWER, PAPER_POOLINGS
from routeprobe.diagnosis.thinking import thinking_in
from routeprobe.outputs.columns import FLIP_MARK
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import PAPER
from routeprobe.results.results import Results, Row
from routeprobe.stats.auroc import auroc, predictions
from routeprobe.stats.bootstrap import Bootstrap

if TYPE_CHECKING:
    import pandas as pd


def rows(results: Results) -> Iterator[Row]:
    """Yield a row per model, condition, pooling, protocol and layer."""
    for cell in results.cells(results.study.conditions):
        sample = Bootstrap(cell.labels, cell.claims.groups, 0, 0)
        for pooling in cell.poolings:
            for protocol in ["paper"] if cell.folds is None else ["paper", "controlled"]:
                scores = cell.probes(pooling, protocol)
                for place, signed in enumerate(auroc(cell.labels, scores)):
                    flipped = protocol == "paper" and bool(signed < 0.5)
                    predicted = predictions(scores[place])
                    yield cell.names | {
                        "pooling": pooling,
                        "protocol": protocol,
                        "layer": cell.layers[place],
                        "n": len(cell.labels),
                        "auroc": signed,
                        "auroc_corrected": 1 - signed if flipped else signed,
                        "accuracy": sample.accuracy(predicted ^ flipped).value,
                        "macro_f1": sample.macro_f1(predicted ^ flipped).value,
                        "flipped": flipped,
                        "accuracy_unflipped": sample.accuracy(predicted).value,
                        "constant": cell.probes(pooling, "constant")[place],
                        "unconverged": cell.probes(pooling, f"{protocol}_unconverged")[place],
                    }


def papers_rows(results: Results) -> pd.DataFrame:
    """Return the rows of the formats, under the paper's protocol and poolings."""
    table = results.table(rows)
    is_format = table["format"].isin(results.settings.formats)
    return table[is_format & (table["protocol"] == "paper") & table["pooling"].isin(PAPER_POOLINGS)]


def notices(results: Results) -> Iterator[str]:
    """Yield a warning where fits did not converge, one where scores were flipped, and one for a model that thinks."""
    for cell in results.cells(results.formats):
        if thinking := thinking_in(cell.claims, results.settings.answers.for_claims):
            yield f"{cell.model}, {cell.condition.label}, for the pooling “{BEFORE_ANSWER.label}”: {thinking.sentences}"
    if unconverged := results.table(rows)["unconverged"].sum():
        yield f"{unconverged:,} L-BFGS fits stopped before they converged. The exact solver reaches the optimum."
    if papers_rows(results)["flipped"].any():
        yield (
            f"Some scores under the protocol of Kumar et al. were flipped, and are marked {FLIP_MARK}. The probe "
            "ranked held-out claims the wrong way round, and the correction turned that into a score above 50. A "
            "fitted probe has no free choice of direction, so this is seldom knowledge of the label. Leaving one claim "
            "out makes the rest of its group, and of all claims, lean to the opposite label: a probe that only "
            "recognises the evidence, or has learnt nothing, is then wrong almost every time. Trust a flipped score "
            "only if the controlled probe agrees."
        )


DECLARED = [Table(name="probe_layers", section=PAPER, title="Every probe at every layer", rows=rows, notices=notices)]
