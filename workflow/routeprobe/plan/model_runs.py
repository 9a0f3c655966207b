"""A study's model runs, and for each whether its file is there, is saved or has to be measured."""

import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from routeprobe.analyses import interventions
from routeprobe.analyses.intervention import Intervention
from routeprobe.config.checkpoint import declared_layer_count, require_layer_count, weights_fingerprint
from routeprobe.config.conditions import Condition, Role
from routeprobe.config.settings import MAIN, Settings
from routeprobe.core import layout
from routeprobe.core.files import digest
from routeprobe.core.task import name_of
from routeprobe.data.own_sets import own_sets
from routeprobe.data.prompts.mismatch import can_mismatch
from routeprobe.data.prompts.templates import load_template
from routeprobe.data.records import Dataset
from routeprobe.plan.deals import Deals
from routeprobe.store.keyed import content_key
from routeprobe.store.runs import Run, deciding_parts, matches, recorded_fingerprint
from routeprobe.store.saved_work import find_saved, saved_name


@dataclass
class PlannedRun:
    """A model run, and what there already is of it."""

    run: Run
    intervention: Intervention | None
    saved: Path | None
    """A finished file with the right fingerprint."""
    is_current: bool
    """Whether that file has the public name."""


class ModelRuns:
    """The model runs of a study and its variants."""

    def __init__(
        self, variants: dict[str, Settings], dataset: Dataset | None, questions: Dataset | None = None
    ) -> None:
        """`questions` is the dataset of a study of questions, or else the one that was last prepared for it."""
        self._dataset, self._questions = dataset, questions
        self._deals = Deals(Path(variants[MAIN].output), dataset)
        self._distinct: dict[str, PlannedRun] = {}
        self._extractions: dict[tuple[str, str, str], Run] = {}
        """By variant, model and condition."""
        self.by_variant = {name: list(self._of_variant(name, settings)) for name, settings in variants.items()}

    @property
    def distinct(self) -> list[PlannedRun]:
        """Each run once, as variants share those that they have in common."""
        return list({planned.run.path: planned for runs in self.by_variant.values() for planned in runs}.values())

    @property
    def missing(self) -> list[PlannedRun]:
        """The runs that have to be measured."""
        return [planned for planned in self.distinct if planned.saved is None]

    def _of_variant(self, variant: str, settings: Settings) -> Iterator[PlannedRun]:
        for model in settings.models:
            entry = settings.model_registry[model]
            if Path(entry.checkpoint).is_dir() and not entry.is_served:
                require_layer_count(model, entry, declared_layer_count(Path(entry.checkpoint)))
            kinds: list[tuple[Intervention | None, Condition]] = [(None, c) for c in settings.conditions]
            kinds += [(None, condition) for condition in settings.set_conditions]
            kinds += [(one, condition) for one in interventions(settings) for condition in one.conditions(settings)]
            kinds = [kind for kind in kinds if self._is_possible(kind[1]) and not self._lacks_own_sets(*kind)]
            if entry.is_served:
                kinds = [(None, one) for one in settings.conditions if one.generates and self._is_possible(one)]
            runs = [self._planned(variant, settings, model, *kind) for kind in kinds]
            if self._dataset is None:
                # Only the data can tell whether a study has sets of its own.
                runs = [one for one in runs if one.saved or one.run.condition.shape or not one.run.is_on_sets]
            own = [
                planned
                for planned in runs
                if planned.run.condition.role is not Role.SETS or (self._dataset and planned.run.is_on_sets)
            ]
            # The diagnosis alone is no reason to fetch weights or data, as on a laptop that has only activations.
            can_run = any(planned.saved is None for planned in own) or (self._dataset and has_weights(own[0].run))
            yield from (planned for planned in runs if can_run or planned.saved)

    def _lacks_own_sets(self, intervention: Intervention | None, condition: Condition) -> bool:
        if not (intervention and intervention.is_on_sets and condition.format) or condition.shape:
            return False
        return self._dataset is not None and not own_sets(self._dataset, condition.format)

    def _is_possible(self, condition: Condition) -> bool:
        if self._questions:
            is_drawn = not condition.shape or condition.sets_name in self._questions.sets
            return is_drawn and bool(self._questions.questions_under(condition))
        if self._dataset is None or condition.format is None:
            return True
        if condition.shape:
            return condition.sets_name in self._dataset.sets
        return condition.role is not Role.MISMATCHED or can_mismatch(self._dataset.paired_claims, condition.format)

    def _planned(
        self, variant: str, settings: Settings, model: str, intervention: Intervention | None, condition: Condition
    ) -> PlannedRun:
        entry, output = settings.model_registry[model], Path(settings.output)
        weights = weights_fingerprint(entry, output)
        checked = [entry.model_dump(include={"checkpoint", "revision", "layers", "image"}), weights or None]
        names = {"model": model, "condition": condition.name if variant == MAIN else f"{condition.name}@{variant}"}
        shown = [
            condition,
            *filter(self._is_possible, intervention.also_shown(settings, condition) if intervention else []),
        ]
        run = Run(
            settings=settings,
            model=model,
            shown=[(one, load_template(settings, one)) for one in shown],
            path=layout.INTERVENTIONS.format(intervention=intervention.name, **names)
            if intervention
            else layout.ACTIVATIONS.format(**names),
            weights=weights,
            fetched=layout.FETCHED.format(model=model, key=digest(checked)),
            intervention=name_of(intervention) if intervention else None,
            is_on_sets=bool(intervention and intervention.is_on_sets),
            method=intervention.identity(settings) if intervention else {},
        )
        if condition.shape and condition.format and settings.chooses_skills:
            run.chosen_by = self._extractions[variant, model, condition.format.name]
        if condition.role is Role.MISMATCHED:
            run.deal = self._deals.of(run)
        run.planned = run.fingerprint(self._dataset) | run.choice
        identity = digest([str(run.saved_folder), deciding_parts(run.planned)])
        if identity not in self._distinct:
            is_current = run.file.exists() and matches(recorded_fingerprint(run.file), run.planned)
            saved = saved_name(run) if is_current else find_saved(run)
            # No two extractions are known to give the same bytes, so each gets a key of its own.
            run.key = content_key(output, run.file if is_current else saved) if saved else uuid.uuid4().hex[:16]
            self._distinct[identity] = PlannedRun(run, intervention, saved, is_current)
        if not intervention:
            self._extractions[variant, model, condition.name] = self._distinct[identity].run
        return self._distinct[identity]


def fetched_note(run: Run) -> dict[str, str]:
    """The folder and revision of the run's weights, or nothing if they have not been fetched."""
    try:
        return dict(json.loads(Path(run.settings.output, run.fetched).read_text()))
    except (FileNotFoundError, ValueError):
        return {}


def has_weights(run: Run) -> bool:
    """Whether the run's checkpoint and adapter are on this machine. The hub's cache may have been cleared."""
    folders = (run.entry.checkpoint, fetched_note(run).get("folder"))
    has_adapter = run.entry.adapter is None or Path(run.entry.adapter).is_dir()
    return has_adapter and any(folder and Path(folder, "config.json").exists() for folder in folders)
