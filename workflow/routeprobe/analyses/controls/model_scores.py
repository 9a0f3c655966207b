"""The model's answers, with and without parsing."""

from collections.abc import Iterator

from routeprobe.outputs.columns import FORMAT, INTERVALS, ranged
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import CONTROLS
from routeprobe.results.results import Results, Row
from routeprobe.stats.auroc import predictions
from routeprobe.stats.bootstrap import UNDEFINED


def rows(results: Results) -> Iterator[Row]:
    """For each model and condition, the accuracy of its responses beside the scores of its margin."""
    bootstrap = results.bootstrap
    for cell in results.cells(results.study.conditions):
        margin = cell.claims.read("margin")
        yield {
            **cell.names,
            "n": len(margin),
            **(bootstrap.accuracy(cell.answers) if cell.condition.generates else UNDEFINED).columns("accuracy"),
            **bootstrap.accuracy(predictions(margin)).columns("forced_accuracy"),
            **bootstrap.auroc(margin).columns("margin_auroc"),
            "mean_margin": margin.astype(float).mean(),
        }


DECLARED = [
    Table(
        name="model_scores",
        section=CONTROLS,
        place=5,
        title="The model's answers, with and without parsing",
        caption="The margin is the log-probability of the answer for a true claim less that for a false one, as a "
        f"forced answer. Its AUROC needs neither a parsed response nor an unbiased model (%). {INTERVALS}",
        rows=rows,
        columns=[
            FORMAT,
            ranged("Accuracy", "accuracy"),
            ranged("Forced accuracy", "forced_accuracy"),
            ranged("Margin AUROC", "margin_auroc"),
        ],
    )
]
