"""The study's own result: each model's and log's accuracy under both scores."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from routeprobe.analyses.questions.gaps import GAP, gap_pairs
from routeprobe.analyses.questions.measures import (
    ACCURACIES,
    BY_RULE,
    IN_SUBSTANCE,
    TWO_SCORES,
    accuracies,
    exact_percent,
    interval,
)
from routeprobe.core.errors import counted
from routeprobe.data.records import Claim
from routeprobe.outputs.columns import FORMAT, INTERVALS, Column, N, count
from routeprobe.outputs.kinds import Finding, Table
from routeprobe.outputs.sections import QUESTION_RESULT
from routeprobe.questions.types import Year
from routeprobe.results.base import Row
from routeprobe.results.questions import Answers, QuestionResults


def rows(results: QuestionResults) -> Iterator[Row]:
    """Yield a row per model and format, with the counts of the answers on which the two scores disagree."""
    for answers in results.unturned:
        passes = answers.is_right & ~answers.is_right_in_substance
        yield {
            **answers.names,
            "rule": results.rule,
            **accuracies(results, answers),
            "wrong": np.sum(~answers.is_right),
            "wrong_only_in_form": np.sum(~answers.is_right & answers.is_right_in_substance),
            "passed_though_wrong": passes.sum(),
            "passed_wrong_years": np.sum(passes & (results.types[answers.places] == Year.name)),
            "truncated": _cut_off(answers) if answers.file else np.nan,
        }


def _cut_off(answers: Answers) -> int:
    return int(np.sum(answers.file.read("stop_reason") == "length")) if answers.file else 0


def heading(results: QuestionResults) -> str:
    """Return who answered how many questions, and about how many charts where the groups are known to be charts."""
    places = np.unique(np.concatenate([answers.places for answers in results.answers]))
    questions = [results.questions[place] for place in places]
    groups = {question.group for question in questions}
    if _are_charts(results, questions, len(groups)):
        about = f" about {counted(len(groups), 'chart')}"
    else:
        about = f" in {counted(len(groups), 'group')}" if len(groups) < len(questions) else ""
    return f"{', '.join([*results.models, *results.dataset.logs])} on {counted(len(questions), 'question')}{about}"


def _are_charts(results: QuestionResults, questions: list[Claim], groups: int) -> bool:
    if results.settings.dataset.source == "logs":
        # A log's question that names no chart is a group of its own, called after the question.
        return not any(one.group == f"question {one.id}" for one in questions)
    shown = {(one.group, *one.images.values()) for one in questions if one.images}
    is_one_each = len(shown) == groups == len({one[0] for one in shown}) == len({one[1:] for one in shown})
    return results.settings.dataset.source == "chartqa" or is_one_each


def findings(results: QuestionResults) -> Iterator[Finding]:
    """Yield both scores: in full for one log or format, and else a line for each, with each model's gaps."""
    table = results.table(rows)
    found = table.to_dict("records")
    if len(found) == 1:
        yield from _in_full(found[0])
        return
    has_intervals = table[f"{BY_RULE}_low"].notna().any()
    brackets = "Brackets are 95% intervals." if has_intervals else "There are too few groups for intervals."
    yield Finding("Accuracy", f"by the rule “{results.rule}”, and in substance. {brackets}")
    for model, part in table.groupby("model", sort=False):
        lines = [
            f"{results.labels[row['format']]}: {_score(row, BY_RULE)} by the rule and {_score(row, IN_SUBSTANCE)} in "
            f"substance (n = {row['n']:,})"
            for row in part.to_dict("records")
        ]
        lines += [
            f"Gap, {reference.condition.label} less {other.condition.label}: "
            + GAP.in_words(*GAP.rows(results, reference, other))
            for reference, other in gap_pairs(results)
            if other.model == model
        ]
        yield Finding(str(model), "", lines)


def _score(row: Row, measure: str) -> str:
    return f"{exact_percent(row[measure])}%{interval(row, measure)}"


def _in_full(row: Row) -> Iterator[Finding]:
    def stated(measure: str) -> str:
        spread = interval(row, measure, "95% interval {} to {}") or "too few groups for an interval"
        return f"{exact_percent(row[measure])}% ({spread})"

    years = f" (years: {row['passed_wrong_years']:,})" if row["passed_wrong_years"] else ""
    wrong, in_form = counted(row["wrong"], "wrong answer"), counted(row["wrong_only_in_form"], "answer")
    yield Finding(f"Accuracy by the rule “{row['rule']}”", f"{stated(BY_RULE)}, with {wrong}.")
    yield Finding(
        "Accuracy in substance",
        f"{stated(IN_SUBSTANCE)}. The rule fails {in_form} for form alone, and passes "
        f"{counted(row['passed_though_wrong'], 'wrong one')}{years}.",
    )


def notices(results: QuestionResults) -> Iterator[str]:
    """Yield where a log answers only some questions, and where responses were cut off or hold no answer."""
    total = len(results.questions)
    for name, log in results.dataset.logs.items():
        if len(log.responses) < total:
            yield f"The log {name} answers {len(log.responses):,} of the {total:,} questions, and is scored on those."
    for model in [*results.models, *results.dataset.logs]:
        own = [answers for answers in results.answers if answers.model == model]
        if cut := _listed(own, [_cut_off(answers) for answers in own]):
            yield (
                f"Responses of {model} were cut off at generation.max_new_tokens, and are scored as they stand: {cut}. "
                "A higher limit may change the scores."
            )
        if empty := _listed(own, [Counter(map(str.strip, answers.said))[""] for answers in own]):
            yield f"Responses of {model} are empty or end while it is thinking, and count as wrong: {empty}."


def _listed(own: list[Answers], counts: list[int]) -> str:
    pairs = zip(own, counts, strict=True)
    return "; ".join(f"{one.condition.label} ({count:,} of {len(one.places):,})" for one, count in pairs if count)


DECLARED = [
    Table(
        name="result",
        section=QUESTION_RESULT,
        title="Accuracy by the rule and in substance",
        caption=f"Accuracy (%), on the n questions that have the format's evidence or that a log answers. {TWO_SCORES} "
        "An answer that is wrong only in form fails the rule and is right in substance. One that passed though wrong "
        f"is the reverse, such as a year that is within 5% of the right one. {INTERVALS}",
        rows=rows,
        heading=heading,
        findings=findings,
        notices=notices,
        bears_on_result=True,
        columns=[
            FORMAT,
            Column("Rule", "rule", None),
            N,
            *ACCURACIES,
            Column("Wrong by the rule", "wrong", count),
            Column("Only in form", "wrong_only_in_form", count),
            Column("Passed though wrong", "passed_though_wrong", count),
            Column("Of those, years", "passed_wrong_years", count),
        ],
    )
]
