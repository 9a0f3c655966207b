"""The sets that routeprobe draws for a study: of which skills and shapes, and with which images."""

from pathlib import Path

from routeprobe.config.conditions import DEFAULT_SKILL
from routeprobe.config.parse import with_variants
from routeprobe.config.settings import Settings
from routeprobe.core.errors import InputError
from routeprobe.core.files import write_bytes
from routeprobe.data.image_files import ImageFiles, is_whole
from routeprobe.data.records import NO_TABLE, Claim, Dataset
from routeprobe.data.sets.asking import set_answers
from routeprobe.data.sets.counterbalance import MIN_SETS
from routeprobe.data.sets.cutting import cut_sets
from routeprobe.data.sets.kinds import set_kind


def asks_for_drawn_sets(settings: Settings) -> bool:
    """Return whether the settings ask for shapes or kinds of set that a study's own sets can't stand for."""
    skills = settings.set_skills
    is_other_kind = skills != [DEFAULT_SKILL] and settings.dataset.source != "comparisons"
    return is_other_kind or len(skills) > 1 or len(settings.diagnosis.shape) > 1


def add_sets(dataset: Dataset, settings: Settings, images: ImageFiles) -> None:
    """Put the sets that the diagnosis may need into the dataset, with the names of their images."""
    for skill in settings.set_skills:
        set_kind(skill)  # Refuses an unknown name, even where no set is drawn.
    has_states = any(variant.local_models for variant in with_variants(settings).values())
    if settings.asks_questions and not (has_states and settings.diagnosis.sets >= MIN_SETS):
        return
    if dataset.has_own_sets and not asks_for_drawn_sets(settings):
        return
    tables, conditions = list({claim.table for claim in dataset.claims} - {NO_TABLE}), settings.set_conditions
    styles = list(dict.fromkeys(condition.image for condition in conditions if condition.image))
    count, seed, labels = settings.diagnosis.sets, settings.dataset.seed, set_answers(settings).labels
    for name, condition in {condition.sets_name: condition for condition in conditions}.items():
        assert condition.shape
        try:
            claims = cut_sets(tables, count, condition.shape, seed, condition.skill, labels).claims
        except InputError:
            if settings.chooses_skills:  # Nobody asked for this kind by name.
                continue
            raise
        dataset.sets[name] = [
            claim.model_copy(update={"images": {style: images.drawn(claim.table, style) for style in styles}})
            for claim in claims
        ]


def draw_missing(claims: list[Claim], style: str, folder: Path) -> None:
    """Write those of the sets' images in this style that the folder lacks."""
    images = ImageFiles(lambda name: (folder / name).read_bytes())
    for name in dict.fromkeys(images.drawn(claim.table, style) for claim in claims):
        if not is_whole(folder / name):
            write_bytes(folder / name, images.makers[name]())
