"""The searches whose winners are tried on a study's own data in one format, and saved in that format's file."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from routeprobe.config.conditions import Condition
from routeprobe.config.settings import Settings
from routeprobe.data.records import Dataset
from routeprobe.data.sets.counterbalance import MIN_SETS
from routeprobe.data.split import Split
from routeprobe.repair.chosen import Chosen
from routeprobe.store.activations import ClaimsView
from routeprobe.store.called_for import skills_of_errors

SERVED = "a repair changes a model's insides, and a server hides those"
_NOT_RUN = "the search has not been run, for want of the weights or the dataset"


class Searched:
    """One finished search."""

    def __init__(self, condition: Condition, file: ClaimsView, is_first: bool) -> None:
        self.condition, self.file, self.is_first = condition, file, is_first

    @cached_property
    def chosen(self) -> Chosen:
        """What it chose."""
        return chosen_in(self.file)

    def name_of(self, method: str) -> str:
        """Return the name of its winner of this method, in the saved file and among the remedies."""
        return method if self.is_first else f"{method}_{self.condition.sets_name}_sets"

    def groups_seen(self, dataset: Dataset, split: Split) -> set[str]:
        """Return the split's groups from whose tables a set was cut that it chose on."""
        if not self.condition.shape:
            return set()
        chosen_on = set(self.file.groups[~self.file.read("held_out")])
        sources = {one.cut_from for one in dataset.sets.get(self.condition.sets_name, ()) if one.group in chosen_on}
        return {split.groups[one.id] for one in dataset.paired_claims if one.table.key in sources}


class Searches:
    """One model's searches in one format. The first is on the own claims, or on the sets of the weakest skill."""

    def __init__(self, made: Mapping[Condition, ClaimsView], why_none: str = _NOT_RUN) -> None:
        self._searches = [Searched(one, file, is_first=not place) for place, (one, file) in enumerate(made.items())]
        self.why_none = "" if made else why_none
        """Why there is none, as a clause."""

    def __iter__(self) -> Iterator[Searched]:
        return iter(self._searches)

    @cached_property
    def chosen(self) -> Chosen:
        """The winners of them all. The first search's lead, and all find their places as those do."""
        repairs = {one.name_of(method): repair for one in self for method, repair in one.chosen.repairs.items()}
        return self._searches[0].chosen.model_copy(update={"repairs": repairs})


def chosen_in(claims: ClaimsView) -> Chosen:
    """Return what the search behind this file chose."""
    return Chosen.model_validate_json(claims.attributes["chosen"])


def searches_of_claims(settings: Settings, format: Condition, files: Mapping[str, ClaimsView]) -> Searches:
    """Return the search on the own claims, and those on drawn sets. `files` are a model's searches, by condition."""
    conditions = [format, *(one for one in settings.set_conditions if one.format == format.format)]
    return Searches({one: files[one.name] for one in conditions if one.name in files})


def searches_of_questions(
    settings: Settings,
    format: Condition,
    files: Mapping[str, ClaimsView],
    answered: ClaimsView | None,
    dataset: Dataset,
    split: Split,
) -> Searches:
    """Return the searches on the skills that the errors in `answered` call for, but for the held-out errors."""
    if answered is None:
        return Searches({}, "no question has this format")
    if not format.is_made_from_table:
        return Searches({}, "repairs for questions are chosen on drawn sets, which can't be made in this format")
    if not settings.diagnosis.enabled or settings.diagnosis.sets < MIN_SETS:
        return Searches({}, f"repairs for questions are chosen on the diagnosis's sets, of which they need {MIN_SETS}")
    if not (skills := skills_of_errors(settings, dataset, answered, split.held_out)):
        return Searches({}, "no answer outside the held-out half is wrong in substance, so no skill calls for a repair")
    wanted = (format.on_sets(shape, skill) for skill in skills for shape in settings.diagnosis.shape)
    found = {one: files[one.name] for one in wanted if one.name in files}
    reason = next((file.not_made.rstrip(".") for file in found.values() if file.not_made), _NOT_RUN)
    return Searches({one: file for one, file in found.items() if not file.not_made}, reason[0].lower() + reason[1:])


def sets_of_held_out_tables(dataset: Dataset, split: Split, condition: Condition) -> set[str]:
    """Return the groups of a condition's drawn sets that were cut from a table of a held-out group."""
    groups = {one.group for one in dataset.claims if one.id in split.held_out}
    tables = {one.table.key for one in dataset.claims if one.group in groups}
    return {one.group for one in dataset.sets[condition.sets_name] if one.cut_from in tables}
