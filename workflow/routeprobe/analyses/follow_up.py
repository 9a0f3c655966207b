"""The answers that a model gave only when it was asked for its final one."""

from collections.abc import Iterator

import numpy as np

from routeprobe.answers.kind import UNPARSED
from routeprobe.core.errors import counted
from routeprobe.outputs.columns import FORMAT, INTERVALS, Column, N, count, ranged
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import RESULT
from routeprobe.results.results import Results, Row
from routeprobe.store.responses import follow_up_answers


def rows(results: Results) -> Iterator[Row]:
    """For each model and condition, how many answers were read and how many followed up, and what those add."""
    for cell in (cell for cell in results.answered if cell.has_states):
        asked = follow_up_answers(cell.claims, results.settings.answers.for_claims)
        final = np.where(cell.answers == UNPARSED, asked, cell.answers)
        yield {
            **cell.names,
            "n": len(final),
            "read": np.sum(cell.answers != UNPARSED),
            "followed_up": np.sum(asked != UNPARSED),
            "followed_up_right": np.sum(asked == cell.labels),
            "unanswered": np.sum(final == UNPARSED),
            **results.bootstrap.accuracy(cell.answers).columns("accuracy"),
            **results.bootstrap.accuracy(final).columns("accuracy_with_follow_up"),
        }


def notices(results: Results) -> Iterator[str]:
    """For each model, how many answers came from asking again, and the accuracy with them."""
    for model, table in results.table(rows).query("followed_up > 0").groupby("model", sort=False):
        listed = "; ".join(
            f"{results.labels[row['format']]} {row['accuracy_with_follow_up']:.1%} "
            f"({counted(row['followed_up'], 'such answer')})"
            for _, row in table.iterrows()
        )
        yield f"Counting the answers that {model} gave only when asked again, its accuracy would be: {listed}."


DECLARED = [
    Table(
        name="follow_up",
        section=RESULT,
        title="Answers that the model gave when asked again",
        caption="Where a response gave no answer that could be read, it was continued with a request for the final "
        "answer, and the likelier of the two answers was taken. That forces a choice, and a guess is right half the "
        f"time. No other score counts them. Accuracy is in %. {INTERVALS}",
        applies=lambda settings: settings.answers.follow_up and settings.local_models,
        rows=rows,
        notices=notices,
        bears_on_result=True,
        columns=[
            FORMAT,
            N,
            Column("Read", "read", count),
            Column("Asked again", "followed_up", count),
            Column("Of those, right", "followed_up_right", count),
            ranged("Accuracy", "accuracy"),
            ranged("With those", "accuracy_with_follow_up"),
        ],
    )
]
