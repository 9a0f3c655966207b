"""The remedies' tables and figure, for claims and questions alike."""

from typing import Any

from routeprobe.analyses.remedies import advice, prompts, scores
from routeprobe.analyses.remedies.figure import draw
from routeprobe.outputs.columns import FORMAT, INTERVALS, NOT_MADE, Column, N, count, p_value, points, ranged
from routeprobe.outputs.kinds import Figure, Output, Records, Table
from routeprobe.outputs.sections import QUESTION_REMEDIES, REMEDIES, Section

_REMEDY = Column("Remedy", "label", None)
_MOVED = [Column("Fixed", "fixed", count), Column("Broken", "broken", count)]
_NO_DATASET = "No remedy was scored, as the dataset is not on this machine."


def _or_dash(*columns: Column) -> list[Column]:
    """The change and its test say “not made” for a whole row. More of that would push the cost off the page."""
    return [column._replace(applies=lambda row: False) for column in columns]


def _outputs(section: Section) -> list[Output[Any]]:
    return [
        Records(
            name="remedy_deployment",
            section=section,
            place=1,
            title="How to deploy the recommended remedies",
            records=advice.deployments,
            macro="deployments",
        ),
        Figure(
            name="remedies",
            section=section,
            place=2,
            title="What each remedy gains and costs",
            caption="The change in accuracy on held-out charts, by the benchmark's rule, with its 95% interval over "
            "groups. A remedy is shown to help if its Holm p is at most 0.05, and the recommended one is in bold.",
            draw=draw,
        ),
        Table(
            name="remedies",
            section=section,
            place=3,
            title="The remedies on held-out charts",
            caption="Accuracy (%) of the free response by the benchmark's rule, without and with each remedy, and the "
            "paired change in points. Holm p is for a gain, over the remedies of one model and format. Elsewhere is "
            "the change in the other format that fares worst. Tokens are those of prompts and responses, as a multiple "
            f"of the usual. {INTERVALS}",
            if_empty=_NO_DATASET,
            rows=scores.remedy_rows,
            findings=advice.findings,
            notices=advice.notices,
            columns=[
                *(FORMAT, _REMEDY, N),
                *_or_dash(Column("Before", "accuracy_before"), Column("After", "accuracy_after")),
                ranged("Change", "change", points),
                Column("Holm p", "p_holm", p_value),
                *_or_dash(Column("In substance", "change_in_substance", points), *_MOVED),
                *_or_dash(Column("Tokens", "token_ratio", "{:.2f}".format)),
                *_or_dash(ranged("Elsewhere", "other_change", points)),
            ],
        ),
        Table(
            name="remedies_by_cause",
            section=section,
            place=4,
            is_folded=True,
            title="The answers that each remedy fixed and broke",
            caption="Counts of held-out answers. A wrong or fixed answer has the cause that the trials gave it. A "
            "broken one is form if it is still right in substance. Otherwise it has the cause that the trials would "
            "have given it, or is unexplained if it was not among the right answers that got them.",
            if_empty="No held-out answer was wrong, without or with a remedy that could be tried.",
            rows=scores.cause_rows,
            columns=[FORMAT, _REMEDY, Column("Cause", "cause", None), Column("Wrong", "wrong", count), *_MOVED],
        ),
        Table(
            name="remedy_answers",
            section=section,
            title="Each held-out answer, without and with each remedy",
            rows=scores.answer_rows,
            heads=["model", "format", "remedy", "id", NOT_MADE],
        ),
        Table(
            name=prompts.PROMPTS_TABLE,
            section=section,
            applies=prompts.are_on,
            title="The exact prompts of the remedies",
            rows=scores.prompt_rows,
            heads=["format", "remedy", "prompt"],
        ),
    ]


DECLARED = [*_outputs(REMEDIES), *_outputs(QUESTION_REMEDIES)]
