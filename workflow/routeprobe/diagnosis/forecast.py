"""Say before a run which charts the diagnosis will be about, or why it can't be made."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from routeprobe.config.conditions import Condition
from routeprobe.config.settings import Settings
from routeprobe.data.prompts.building import Prompt, build_prompts
from routeprobe.data.prompts.templates import load_template
from routeprobe.data.records import Dataset
from routeprobe.data.sets.choice import MOST_SKILLS
from routeprobe.data.sets.counterbalance import MIN_SETS, has_own_sets, in_whole_sets
from routeprobe.data.sets.cutting import count_generated, table_values
from routeprobe.data.sets.drawn import asks_for_drawn_sets
from routeprobe.diagnosis.measurements import arrange
from routeprobe.diagnosis.origin import of_drawn_sets, of_own_sets, why_not_own
from routeprobe.diagnosis.wording import CANNOT_DRAW, GIVE_SETS, ONLY_TABLES_CROSSED, too_few_sets


def forecast(settings: Settings, dataset: Dataset | None) -> Iterator[str]:
    """Yield a line for each thing that the diagnosis will do, with the formats that it does it for."""
    if not settings.diagnosis.enabled:
        return
    if settings.asks_questions:
        yield _on_questions(settings, dataset)
        return
    if dataset is None:
        yield (
            "Unless the study's claims are counterbalanced sets, the diagnosis will use charts that routeprobe cuts "
            "from its tables or generates. Those need the dataset, or their activations."
        )
        return
    formats: dict[str, list[str]] = {}
    for condition in settings.format_conditions:
        template = load_template(settings, condition)
        prompts = build_prompts(dataset, dataset.paired_claims, condition, template, settings.dataset, settings.answers)
        for outlook in _outlooks(settings, dataset, condition, prompts):
            formats.setdefault(outlook, []).append(condition.name)
    for outlook, names in formats.items():
        yield f"The diagnosis of {', '.join(dict.fromkeys(names))} {outlook}".rstrip()


def _on_questions(settings: Settings, dataset: Dataset | None) -> str:
    if not settings.local_models:
        return "The diagnosis needs a model's hidden states, so logs and served models have none."
    if settings.diagnosis.sets < MIN_SETS:
        return f"The diagnosis can't run. {too_few_sets(settings.diagnosis.sets)} Raise diagnosis.sets."
    drawn = [one for one in settings.set_conditions if dataset is None or dataset.questions_under(one)]
    if not drawn:
        return "The diagnosis can't run, as routeprobe can't draw sets in any format that the questions have."
    formats = ", ".join(dict.fromkeys(one.format.name for one in drawn if one.format))
    skills = ", ".join(settings.set_skills)
    if settings.chooses_skills:
        skills = (
            f"up to {MOST_SKILLS} of {skills}, which each model's wrong answers choose. The figures below count all"
        )
    return f"The diagnosis of {formats} will use {settings.diagnosis.sets} drawn sets for each skill: {skills}."


def _outlooks(settings: Settings, dataset: Dataset, condition: Condition, prompts: Sequence[Prompt]) -> Iterator[str]:
    groups, labels = np.array([prompt.group for prompt in prompts]), np.array([prompt.label for prompt in prompts])
    evidence = np.array([repr((prompt.image, prompt.text_of("table"))) for prompt in prompts])
    is_whole = in_whole_sets(groups, [prompt.text_of("claim") for prompt in prompts], evidence, labels)
    own, can_draw = of_own_sets(groups, is_whole), bool(condition.is_made_from_table and dataset.sets)
    if has_own_sets(is_whole) and not (can_draw and asks_for_drawn_sets(settings)):
        usable = len(arrange(labels[is_whole], groups[is_whole], evidence[is_whole], settings.controls.seed))
        if usable < MIN_SETS:
            yield f"can't run on {own.phrase}. {too_few_sets(usable)} {own.caution}"
        else:
            yield f"will use {own.phrase}. {own.caution}"
    elif not condition.is_made_from_table:
        yield f"can't run. {why_not_own(own)} {CANNOT_DRAW} {GIVE_SETS}"
    elif not can_draw:
        yield f"can't run. {why_not_own(own)} {ONLY_TABLES_CROSSED}"
    elif settings.diagnosis.sets < MIN_SETS:
        yield f"can't run. {too_few_sets(settings.diagnosis.sets)} Raise diagnosis.sets."
    else:
        why = "diagnosis.shape or diagnosis.skills asks for drawn sets." if has_own_sets(is_whole) else why_not_own(own)
        images = [prompt.image or "" for prompt in prompts]
        for skill, shape in product(settings.set_skills, settings.diagnosis.shape):
            sets = condition.on_sets(shape, skill)
            values = tuple(table_values(claim.table) for claim in dataset.sets[sets.sets_name])
            generated = count_generated(values, shape, settings.dataset.seed, skill)
            drawn = of_drawn_sets(settings, sets, images, settings.diagnosis.sets, generated)
            topic = f", for {drawn.topic}" if len(settings.set_skills) > 1 else ""
            yield f"will use {drawn.phrase}{topic}. {why} {drawn.caution}"
