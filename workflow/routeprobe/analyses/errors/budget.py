"""The error budget's tables and figure, for claims and questions alike."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from routeprobe.analyses.errors import changes, opening
from routeprobe.analyses.errors.figure import draw
from routeprobe.analyses.errors.links import LinkedTable, address
from routeprobe.analyses.errors.shares import budget, budget_by_skill, trial_failures
from routeprobe.analyses.errors.wording import WORDS
from routeprobe.config.settings import Settings
from routeprobe.outputs.columns import FORMAT, INTERVALS, Column, count, named, points, ranged
from routeprobe.outputs.kinds import Figure, Output
from routeprobe.outputs.sections import ERRORS, QUESTION_ERRORS, Section
from routeprobe.results.base import Row
from routeprobe.trials.records import TrialName

if TYPE_CHECKING:
    import pandas as pd

_CAUSE, _COUNT, _SHARE = Column("Cause", "cause", None), Column("Count", "count", count), ranged("Share", "share")
_NO_ANSWER = "No answers were explained."


def _applies(settings: Settings) -> bool:
    return settings.explains_errors


def _has_two_models(settings: Settings) -> bool:
    return _applies(settings) and len(settings.models) + len(settings.responses) > 1


def _share_links(row: Row) -> dict[str, str]:
    view = address(row["model"], row["format"], **{key: row[key] for key in ("cause", "skill") if key in row})
    return dict.fromkeys(("count", "share"), view) if row["count"] else {}


def _trial_links(row: Row) -> dict[str, str]:
    return {
        f"fails_on_{side}": address(row["model"], row["format"], outcome=side, failed=row["trial"])
        for side in ("wrong", "right")
        if row[f"{side}_failed"]
    }


def _with_meanings(table: pd.DataFrame) -> pd.DataFrame:
    caution = table["says_little"].map(lambda why: f" It says little here: {why}." if why else "")
    return table.assign(meaning=table["cause"].map(lambda cause: WORDS[cause].meaning) + caution)


def _outputs(section: Section) -> list[Output[Any]]:
    shared: dict[str, Any] = {"section": section, "applies": _applies}
    return [
        Figure(
            name="error_budget",
            place=1,
            title="Why the answers were wrong",
            caption="Each wrong answer has one cause. It is found by trials, which change one thing and ask again. A "
            "trial that often fails on right answers too, or a model that can't answer from a table, makes a cause "
            "say little, and its bar is then hatched. Counts are in brackets, and lines are 95% intervals "
            "over groups.",
            draw=draw,
            **shared,
        ),
        LinkedTable(
            name="error_budget",
            place=2,
            title="The error budget",
            caption="The count of each cause, and its share (%) of the wrong answers. Points are its share of all "
            f"answers, and so the accuracy that it costs. A cause that no trial could find is left out. {INTERVALS}",
            if_empty=_NO_ANSWER,
            rows=budget,
            shown=_with_meanings,
            links=_share_links,
            findings=opening.findings,
            notices=opening.notices,
            columns=[
                *(FORMAT, _CAUSE, _COUNT, _SHARE),
                *(Column("Points", "share_of_answers"), Column("Meaning", "meaning", None)),
            ],
            **shared,
        ),
        LinkedTable(
            name="error_budget_by_skill",
            place=3,
            is_folded=True,
            title="The error budget by skill",
            caption=f"The count of each cause, and its share (%) of the skill's wrong answers. {INTERVALS}",
            if_empty="There is no wrong answer.",
            rows=budget_by_skill,
            shown=lambda table: table[table["count"] > 0],
            links=_share_links,
            columns=[FORMAT, Column("Skill", "skill", None), Column("Wrong", "wrong", count), _CAUSE, _COUNT, _SHARE],
            **shared,
        ),
        LinkedTable(
            name="error_trials",
            place=4,
            is_folded=True,
            title="How often each trial fails",
            caption="The share (%) of the wrong answers that fail each trial, and that of a sample of right answers. "
            "Read asks for each needed value. The others ask the question again: from the true table, from a table "
            f"of the model's readings, without evidence, on a larger image, or from its transcription. {INTERVALS}",
            if_empty="No trial was made.",
            rows=trial_failures,
            links=_trial_links,
            columns=[
                *(FORMAT, named("Trial", "trial", {name.value: name.label for name in TrialName})),
                *(Column("Wrong answers", "wrong_tried", count), ranged("Failed", "fails_on_wrong")),
                *(Column("Right answers", "right_tried", count), ranged("Failed", "fails_on_right")),
            ],
            **shared,
        ),
        LinkedTable(
            name="error_changes",
            section=section,
            place=5,
            applies=_has_two_models,
            title="The causes that a model fixed and added",
            caption="Each model or log against the first that has the format, on what both answered. A tuned model "
            "is set against its base, without the rows that it was tuned on. A fixed answer "
            "is wrong only in the baseline and has the baseline's cause. An added one is right only there. Others stay "
            "wrong and move to or from another cause. The difference is in points of all answers, so below 0 is "
            f"better. {INTERVALS}",
            if_empty="No two models or logs answered the same in one format.",
            rows=changes.rows,
            links=changes.links,
            findings=changes.findings,
            columns=[
                *(Column("Baseline", "baseline_model", None), FORMAT, _CAUSE),
                *(Column("Before", "baseline_count", count), Column("Fixed", "fixed", count)),
                *(Column("Added", "added", count), Column("Moved out", "to_other_cause", count)),
                *(Column("Moved in", "from_other_cause", count), Column("After", "count", count)),
                ranged("Difference", "difference", points),
            ],
        ),
    ]


DECLARED = [*_outputs(ERRORS), *_outputs(QUESTION_ERRORS)]
