"""Which skills' sets a model's wrong answers to the study's questions call for."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cache

from routeprobe.answers.stated import StatedAnswer
from routeprobe.config.conditions import DEFAULT_SKILL
from routeprobe.config.settings import Settings
from routeprobe.data.records import Claim, Dataset
from routeprobe.questions.programs import find_program
from routeprobe.questions.rules import is_right
from routeprobe.questions.types import is_right_in_substance

MOST_SKILLS, ENOUGH = 3, 0.75
STANDS_FOR = dict.fromkeys(("sum", "average", "ratio"), "difference")
"""Skills without sets of their own, each with the nearest that has some: arithmetic on values that are read off."""
_find_program = cache(find_program)  # A job asks again for each skill.


def skill_of_sets(skill: str) -> str:
    """Return the kind of set that stands for questions of this skill."""
    return STANDS_FOR.get(skill, skill)


def skills_called_for(
    settings: Settings, dataset: Dataset, questions: Sequence[Claim], said: Sequence[str]
) -> list[str]:
    """Return the kinds of set for a model that gave these answers: those that are named, or else those of its errors.

    An answer that is wrong in its form alone says nothing about a skill, and does not count.
    """
    if not settings.chooses_skills:
        return settings.set_skills
    assert isinstance(settings.answers, StatedAnswer)
    programs = [
        _find_program(one.stated, one.table.columns, one.table.rows)
        for one, text in zip(questions, said, strict=True)
        if not (is_right(settings.answers.rule, text, one.stated) or is_right_in_substance(text, one.stated))
    ]
    offered = {condition.skill for condition in settings.set_conditions if condition.sets_name in dataset.sets}
    return with_most_errors([program.skill if program else "" for program in programs], offered)


def with_most_errors(skills_of_errors: Iterable[str], offered: Collection[str]) -> list[str]:
    """Return the offered skills with the most errors, until they hold `ENOUGH` of all the offered skills' errors.

    Where there are errors and none is of an offered skill, it is the default one.
    """
    counts = Counter(map(skill_of_sets, skills_of_errors))
    ranked = sorted((skill for skill in counts if skill in offered), key=lambda skill: (-counts[skill], skill))
    chosen: list[str] = []
    for skill in ranked[:MOST_SKILLS]:
        if sum(counts[one] for one in chosen) < ENOUGH * sum(counts[one] for one in ranked):
            chosen.append(skill)
    return chosen or ([DEFAULT_SKILL] if counts else [])
