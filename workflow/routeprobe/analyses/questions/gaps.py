"""What the evidence is worth to a model: each format against the reference, and against no evidence."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from routeprobe.analyses.questions.breakdowns import SKILL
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
from routeprobe.config.conditions import QUESTION_ONLY, Condition
from routeprobe.config.settings import Settings
from routeprobe.outputs.columns import FORMAT, INTERVALS, Column, N, named
from routeprobe.outputs.kinds import Figure, Finding, Table
from routeprobe.outputs.sections import QUESTION_SCORES
from routeprobe.results.base import Row
from routeprobe.results.questions import NOT_FOUND, Answers, QuestionResults, commonest_first

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

GAP = Pairing("reference_accuracy", "accuracy", "gap")
GAIN = Pairing("accuracy", "no_evidence_accuracy", "gain")
ALL = "all"
_NO_GAP = "There is no gap to measure, as the questions were not shown both in the reference format and in another."
_NO_GAIN = "No question has the evidence of any format."


def gap_pairs(results: QuestionResults) -> list[tuple[Answers, Answers]]:
    """Return each model's answers in the reference format, once with those in each other format."""
    return _against(results, results.settings.reference_condition)


def _against(results: QuestionResults, condition: Condition) -> list[tuple[Answers, Answers]]:
    baselines = {answers.model: answers for answers in results.under([condition]) if answers.file}
    others = [one for one in results.under(results.formats) if one.model in baselines and one.condition != condition]
    return [(baselines[other.model], other) for other in others]


def gaps(results: QuestionResults) -> list[Row]:
    """Return a row per model, format, skill and score: the reference format less that one."""
    pairs = [
        (other.names | {"reference": reference.condition.name}, reference, other)
        for reference, other in gap_pairs(results)
    ]
    return _overall_and_by_skill(results, GAP, pairs)


def gains(results: QuestionResults) -> list[Row]:
    """Return a row per model, format, skill and score: that format less no evidence."""
    pairs = [(shown.names, shown, blind) for blind, shown in _against(results, QUESTION_ONLY)]
    return _overall_and_by_skill(results, GAIN, pairs)


def _overall_and_by_skill(
    results: QuestionResults, pairing: Pairing, pairs: Iterable[tuple[Row, Answers, Answers]]
) -> list[Row]:
    skills = commonest_first(results.skills) if (results.skills != NOT_FOUND).any() else []
    parts = {ALL: None} | {skill: results.skills == skill for skill in skills}

    def rows() -> Iterator[Row]:
        for names, one, other in pairs:
            for skill, among in parts.items():
                found = pairing.rows(results, one, other, among)
                yield from ({**names, "skill": skill, **row} for row in found if row["n"] or skill == ALL)

    return with_holm_within(rows(), lambda row: (row["measure"], row["skill"] == ALL))


def findings(results: QuestionResults) -> Iterator[Finding]:
    """Yield what each model gains from each format, on all questions."""
    overall = [row for row in results.table(gains).to_dict("records") if row["skill"] == ALL]
    lines = [
        f"{by_rule['model']}, {results.labels[by_rule['format']]}: {GAIN.in_words(by_rule, in_substance)}"
        for by_rule, in_substance in zip(overall[::2], overall[1::2], strict=True)
    ]
    if lines:
        yield Finding("Gain over no evidence", "what the evidence adds to the question alone.", lines)


def draw(results: QuestionResults) -> Canvas:
    """Return a row of panels for each model, with the gap of each format on all questions and by skill."""
    if (table := results.table(gaps)).empty:
        return results.style.message(_NO_GAP)
    panels = [Panel(str(model), part, "skill") for model, part in table.groupby("model", sort=False)]
    figure = draw_panels(results, panels, MEASURES, GAP.difference)
    for axes in figure.axes[-len(MEASURES) :]:
        axes.set_xlabel(f"Points by which {results.settings.reference_condition.label} is ahead")
    return figure


def _has_gaps(settings: Settings) -> bool:
    return bool(settings.models) and settings.reference in settings.formats and len(settings.formats) > 1


_ROW = [Column("Skill", "skill", None), MEASURE, N]
_METHOD = (
    f"{TWO_SCORES} {SKILL} {PAIRED_TEST} For each score, Holm's correction runs over the rows on all questions, and "
    f"separately over those of the skills. {INTERVALS}"
)
DECLARED = [
    Figure(
        name="gaps",
        section=QUESTION_SCORES,
        place=4,
        applies=_has_gaps,
        title="The gap between formats",
        caption="Accuracy in the reference format less that in each other format, on the questions that have both: on "
        f"all of them, and by skill. The dashed line marks no gap. {LINES}",
        draw=draw,
    ),
    Table(
        name="gaps",
        section=QUESTION_SCORES,
        place=5,
        applies=_has_gaps,
        is_folded=True,
        title="The gap between formats",
        caption="Accuracy (%) in the reference format and in another, and the first less the second (points), on the "
        f"questions that have both. {_METHOD}",
        if_empty=_NO_GAP,
        rows=gaps,
        columns=[
            named("Reference", "reference"),
            FORMAT,
            *_ROW,
            *GAP.columns("In the reference", "In the format", "Gap"),
        ],
    ),
    Table(
        name="gains",
        section=QUESTION_SCORES,
        place=6,
        applies=lambda settings: settings.models,
        is_folded=True,
        title="The gain over no evidence",
        caption="Accuracy (%) with the evidence and with the question alone, and the first less the second (points), "
        f"on the questions that have the evidence. {_METHOD}",
        if_empty=_NO_GAIN,
        rows=gains,
        findings=findings,
        columns=[FORMAT, *_ROW, *GAIN.columns("With evidence", "Without", "Gain")],
    ),
]
