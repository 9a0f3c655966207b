"""Models, logs and variants side by side, question by question."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.analyses.own_study import thinking
from routeprobe.analyses.questions.measures import (
    LINES,
    MEASURE,
    MEASURES,
    PAIRED_TEST,
    TWO_SCORES,
    Pairing,
    with_holm_within,
)
from routeprobe.analyses.questions.panels import Panel, draw_panels
from routeprobe.config.settings import MAIN, Settings
from routeprobe.outputs.columns import FORMAT, INTERVALS, Column, N, p_value
from routeprobe.outputs.kinds import Figure, Finding, Table
from routeprobe.outputs.sections import QUESTION_COMPARISON
from routeprobe.results.base import Row
from routeprobe.results.questions import Answers, QuestionResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

_PAIRING = Pairing("value", "baseline_value", "difference")
_NOTHING = "There is nothing to compare, as no two models or logs have a format in common."


def applies(settings: Settings) -> bool:
    """Return whether the study has anything to compare."""
    return bool(settings.variants) or len(settings.models) + len(settings.responses) > 1


def _pairs(results: QuestionResults) -> Iterator[tuple[str, Answers, Answers]]:
    """Yield a variant's name, answers of that variant, and their baseline in the main study."""
    main = results.under(results.formats)
    sides = [(MAIN, answers) for answers in main]
    for name, study in results.study.variants.items():
        variant = QuestionResults(results.output, study)
        # A variant can change nothing of a log but the rule that scores it.
        sides += [(name, one) for one in variant.under(variant.formats) if one.file or variant.rule != results.rule]
    for name, answers in sides:
        alike = [one for one in main if one.condition.name == answers.condition.name]
        same_model = [one for one in alike if name != MAIN and one.model == answers.model]
        baseline = next(iter(same_model or alike), answers)
        if baseline is not answers:
            yield name, answers, baseline


def rows(results: QuestionResults) -> list[Row]:
    """Return a row for each variant, model, format and score that has a baseline."""
    found = (
        {"variant": variant, **answers.names, "baseline_variant": MAIN, "baseline_model": baseline.model, **row}
        for variant, answers, baseline in _pairs(results)
        for row in _PAIRING.rows(results, answers, baseline)
    )
    return with_holm_within(found, lambda row: row["measure"])


def _name(row: Row) -> str:
    return row["model"] if row["variant"] == MAIN else f"{row['model']}: {row['variant']}"


def findings(results: QuestionResults) -> Iterator[Finding]:
    """Yield each difference, with its test."""
    found = results.table(rows).to_dict("records")
    if not found:
        yield Finding("Not made", _NOTHING)
    for by_rule, in_substance in zip(found[::2], found[1::2], strict=True):
        name = _name(by_rule).replace(": ", " in the variant ")
        subject = f"{name} less {by_rule['baseline_model']}, {results.labels[by_rule['format']]}"
        statement = f"{_PAIRING.in_words(by_rule, in_substance)}."
        if not np.isnan(by_rule["p_holm"]):
            tests = " and ".join(p_value(row["p_holm"]) for row in (by_rule, in_substance))
            statement += f" McNemar's test gives Holm p-values of {tests}."
        yield Finding(subject, statement)


def draw(results: QuestionResults) -> Canvas:
    """Return a row of panels for each baseline, with the differences from it."""
    if (table := results.table(rows)).empty:
        return results.style.message(_NOTHING)
    parts = table.assign(name=list(map(_name, table.to_dict("records")))).groupby("baseline_model", sort=False)
    panels = [Panel(f"Less {baseline}", part, "name") for baseline, part in parts]
    return draw_panels(results, panels, MEASURES, _PAIRING.difference)


_BASELINE = (
    "Each pair is compared on the n questions that both answered. A variant's baseline is the same model in the main "
    "study. Another model's or log's is the first that has the format."
)
DECLARED = [
    Figure(
        name="comparison",
        section=QUESTION_COMPARISON,
        place=1,
        applies=applies,
        title="Models, logs and variants",
        caption=f"Accuracy less that of the baseline. {_BASELINE} The dashed line marks no difference. {LINES}",
        draw=draw,
    ),
    Table(
        name="comparison",
        section=QUESTION_COMPARISON,
        place=2,
        applies=applies,
        title="Models, logs and variants",
        caption=f"Accuracy (%), that of the baseline, and the first less the second (points). {_BASELINE} {TWO_SCORES} "
        f"{PAIRED_TEST} Holm's correction runs over each score. {INTERVALS}",
        if_empty=_NOTHING,
        rows=rows,
        notices=thinking.notices,
        findings=findings,
        columns=[
            Column("Variant", "variant", None),
            Column("Baseline", "baseline_model", None),
            FORMAT,
            MEASURE,
            N,
            *_PAIRING.columns("Accuracy", "Baseline's", "Difference"),
        ],
    ),
]
