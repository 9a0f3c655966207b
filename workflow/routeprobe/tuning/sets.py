"""Counterbalanced sets for a tuning. They come from its training tables and from generated ones, and no others."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from routeprobe.config.conditions import SET_SKILLS
from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.data.image_files import ImageFiles
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.records import NO_TABLE, Claim
from routeprobe.data.sets.asking import set_answers, set_prompts
from routeprobe.data.sets.choice import skill_of_sets, with_most_errors
from routeprobe.data.sets.cutting import cut_sets, table_values
from routeprobe.data.sets.drawn import draw_missing
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import require_within_context
from routeprobe.trials.programs import program_of
from routeprobe.tuning.tuning import Tuning

_OTHER_SEED = 1_000_003
"""Keeps the generated tables apart from the diagnosis's, on which the tuned model may be judged."""
_ROOM_FOR_ANSWER = 16


def lacking_sets(tuning: Tuning) -> dict[str, int]:
    """Return how many sets each failing skill lacks. The skills are those of the wrong answers to the training rows."""
    settings, answers = tuning.settings, tuning.untuned.answers[tuning.condition.name]
    programs = {claim.id: program_of(claim, settings.answers) for claim in tuning.training}
    skills = {id: skill_of_sets(program.skill) if program else "" for id, program in programs.items()}
    failing = with_most_errors((skills[id] for id in skills if not answers[id].is_right_in_substance), SET_SKILLS)
    rows = Counter(skills.values())
    return {skill: count for skill in failing if (count := settings.tuning.sets - rows[skill] // 4) > 0}


def drawn_sets(tuning: Tuning, reader: Reader, skill: str, count: int) -> list[Claim]:
    """Return those of `count` sets that the model can read, with their images drawn."""
    settings, style = tuning.settings, tuning.condition.image
    if not tuning.condition.is_made_from_table:
        return []
    tables, seed = list({claim.table for claim in tuning.training} - {NO_TABLE}), settings.dataset.seed + _OTHER_SEED
    try:
        claims = cut_sets(tables, count, settings.diagnosis.shape[0], seed, skill, set_answers(settings).labels).claims
    except InputError:
        return []
    # A training table's twin may be a table that the dataset has under another group.
    others = {claim.table for claim in tuning.dataset.claims if claim.id not in tuning.split.training}
    barred, images, kept = set(map(table_values, others - {NO_TABLE})), ImageFiles(lambda name: b""), []
    for start in range(0, len(claims), 4):
        four = [
            one.model_copy(
                update={
                    "group": f"{skill} {one.group}",
                    "images": {style: images.drawn(one.table, style)} if style else {},
                }
            )
            for one in claims[start : start + 4]
        ]
        if barred.isdisjoint(table_values(one.table) for one in four) and _has_words(reader, prompts_of(tuning, four)):
            kept += four
    if style:
        draw_missing(kept, style, Path(settings.output, layout.IMAGES))
    return kept if _fit(reader, prompts_of(tuning, kept)) else []


def prompts_of(tuning: Tuning, claims: Sequence[Claim]) -> list[Prompt]:
    """Return the prompts of drawn sets, in the format's own template."""
    return set_prompts(tuning.dataset, claims, tuning.condition, tuning.template, tuning.settings)


def _has_words(reader: Reader, prompts: Sequence[Prompt]) -> bool:
    """A word-level tokenizer may lack a set's words, and crossed labels would then be noise."""
    tokenizer = reader.encoder.tokenizer
    try:
        words = " ".join(prompt.text_of(kind) for prompt in prompts for kind in ("claim", "table"))
        first, second = reader.encoder.forced(prompts[0]).endings
        return tokenizer.unk_token_id not in [*tokenizer.encode(words, verbose=False), *first, *second]
    except Exception:  # A tokenizer raises a bare Exception for a word that it lacks.
        return False


def _fit(reader: Reader, prompts: Sequence[Prompt]) -> bool:
    try:
        require_within_context("", prompts, reader.encoder.lengths(prompts), reader.model.config, _ROOM_FOR_ANSWER)
    except InputError:
        return False
    return True
