"""How much the last token attends to a question's image, and whether that differs where the answer was right."""

from collections.abc import Iterator

from routeprobe.analyses.paper.attention import (
    NO_IMAGES,
    RATIO,
    declared,
    final_ratios,
    has_images,
    layer_means,
    measures,
    ratios_by_depth,
)
from routeprobe.outputs.columns import FORMAT, INTERVALS, Column, count, named, points, ranged
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import QUESTION_INSIDE
from routeprobe.results.base import Row
from routeprobe.results.questions import Answers, QuestionResults
from routeprobe.stats.significance import not_made
from routeprobe.stats.subsets import difference_of_means, mean_among
from routeprobe.store.activations import ClaimsView


def rows(results: QuestionResults) -> Iterator[Row]:
    """Yield the attention to the image and its spread, for each model and image format."""
    for answers, file in _with_images(results):
        bootstrap = results.bootstrap_of(answers.places)
        yield answers.names | measures(file, bootstrap) | not_made(bootstrap.share(answers.is_right).not_made)


def layer_rows(results: QuestionResults) -> list[Row]:
    """Return a row for each model, image format and layer."""
    return [answers.names | row for answers, file in _with_images(results) for row in layer_means(file)]


def question_rows(results: QuestionResults) -> Iterator[Row]:
    """Yield each question's attention ratio at the final layer, and whether its answer was right."""
    for answers, file in _with_images(results):
        for row, is_right in zip(final_ratios(file), answers.is_right_in_substance, strict=True):
            yield answers.names | row | {"is_right_in_substance": is_right}


def rows_by_answer(results: QuestionResults) -> Iterator[Row]:
    """Yield the attention ratio of right and of wrong answers, at the final layer and over all layers."""
    for answers, file in _with_images(results):
        bootstrap, groups = results.bootstrap_of(answers.places), results.groups[answers.places]
        is_right = answers.is_right_in_substance
        for depth, ratios in ratios_by_depth(file).items():
            right = mean_among(bootstrap, ratios, is_right, groups, "right answers")
            wrong = mean_among(bootstrap, ratios, ~is_right, groups, "wrong answers")
            row: Row = {**answers.names, "layers": depth, "n_right": is_right.sum(), "n_wrong": (~is_right).sum()}
            row |= right.columns("ratio_right") | wrong.columns("ratio_wrong")
            yield (
                row | difference_of_means(right, wrong).columns("difference") | not_made(right.not_made, wrong.not_made)
            )


def _with_images(results: QuestionResults) -> list[tuple[Answers, ClaimsView]]:
    return [(answers, answers.file) for answers in results.under(results.settings.image_conditions) if answers.file]


DECLARED = [
    *declared(QUESTION_INSIDE, "questions", rows, layer_rows, question_rows),
    Table(
        name="attention_by_answer",
        section=QUESTION_INSIDE,
        place=10.5,
        applies=has_images,
        title="Attention for right and wrong answers",
        caption=f"{RATIO} An answer counts as right if it is right in substance, whatever its form. The right and the "
        "wrong answers are to different questions, whose images and lengths differ too, so a difference does not show "
        f"that attention caused the errors. {INTERVALS}",
        rows=rows_by_answer,
        if_empty=NO_IMAGES,
        columns=[
            FORMAT,
            named("Layers", "layers", {"final": "Final", "mean": "All"}),
            Column("Right answers", "n_right", count),
            Column("Wrong answers", "n_wrong", count),
            ranged("Where right", "ratio_right"),
            ranged("Where wrong", "ratio_wrong"),
            ranged("Difference", "difference", points),
        ],
    ),
]
