"""Whether a model's choice follows the option or its letter, when the options are turned round."""

from collections.abc import Iterator

import numpy as np

from routeprobe.analyses.questions.measures import interval, shares
from routeprobe.outputs.columns import FORMAT, INTERVALS, Column, N, count, percent, ranged
from routeprobe.outputs.kinds import Finding, Table
from routeprobe.outputs.sections import QUESTION_SCORES
from routeprobe.questions.types import chosen_letter
from routeprobe.results.base import Row
from routeprobe.results.questions import Answers, QuestionResults


def rows(results: QuestionResults) -> Iterator[Row]:
    """Yield a row per model and format in which choices were asked in both orders."""
    by_name = {(answers.model, answers.condition.name): answers for answers in results.answers}
    for first in results.under(results.formats):
        if turned := by_name.get((first.model, first.condition.turned().name)):
            yield first.names | _compared(results, first, turned)


def _compared(results: QuestionResults, first: Answers, turned: Answers) -> Row:
    places, *rows = np.intersect1d(first.places, turned.places, assume_unique=True, return_indices=True)
    (letter, option), (turned_letter, turned_option) = (
        np.array([_pick(answers, row) for row in own], object).T
        for answers, own in zip((first, turned), rows, strict=True)
    )
    is_read = (letter != "") & (turned_letter != "")
    follows_option = is_read & (option == turned_option)
    follows_letter = is_read & (letter == turned_letter) & ~follows_option
    marks = {
        "follows_option": follows_option,
        "follows_letter": follows_letter,
        "neither": ~(follows_option | follows_letter),
        "accuracy_in_substance": first.is_right_in_substance[rows[0]],
        "turned_accuracy_in_substance": turned.is_right_in_substance[rows[1]],
    }
    return shares(results, places, marks) | {"unread": np.sum(~is_read)}


def _pick(answers: Answers, row: int) -> tuple[str, str]:
    """The letter and the text of the option that a response picks, which are empty unless it picks just one."""
    stated = answers.stated[row]
    letter = chosen_letter(answers.said[row], stated)
    return (letter, stated.options[stated.letters.index(letter)]) if letter else ("", "")


def findings(results: QuestionResults) -> Iterator[Finding]:
    """Yield how often each model keeps its letter, and that a log can't be asked again."""
    lines = [
        f"{row['model']}, {results.labels[row['format']]}: it follows the letter in {percent(row['follows_letter'])}%"
        f"{interval(row, 'follows_letter')} and the option in {percent(row['follows_option'])}%"
        f"{interval(row, 'follows_option')} (n = {row['n']:,})"
        for row in results.table(rows).to_dict("records")
    ]
    lines += [
        f"{answers.model}: not made, as a log can't be asked again with the options turned round"
        for answers in results.answers
        if answers.file is None and any(stated.options for stated in answers.stated)
    ]
    if lines:
        yield Finding("Choices", "what the answer follows when the options are turned round.", lines)


DECLARED = [
    Table(
        name="turned_options",
        section=QUESTION_SCORES,
        place=7,
        applies=lambda settings: settings.models,
        title="Choices with the options turned round",
        caption="Each choice is asked again with its options under other letters. The columns give the share (%) of "
        "answers that pick the same option again, that pick the same letter and so another option, and that do "
        "neither. Those include the unread, where one of the two responses picks no single option. The two "
        f"accuracies (%) are in substance. {INTERVALS}",
        if_empty="No question is a choice among options.",
        rows=rows,
        columns=[
            FORMAT,
            N,
            ranged("Follows the option", "follows_option"),
            ranged("Follows the letter", "follows_letter"),
            ranged("Neither", "neither"),
            Column("Unread", "unread", count),
            Column("Accuracy", "accuracy_in_substance"),
            Column("Accuracy, turned", "turned_accuracy_in_substance"),
        ],
    )
]
