"""What an analysis is given: the settings, and the files that hold the study's numbers."""

from pydantic import BaseModel, Field, JsonValue

from routeprobe.config.conditions import Condition
from routeprobe.config.settings import Settings
from routeprobe.data.prompts.trial_templates import TrialTemplates
from routeprobe.data.sets.edits import Values
from routeprobe.store.keyed import Source


class PlannedTrials(BaseModel):
    """What an analysis needs to read the causes of wrong answers from the stored replies."""

    templates: TrialTemplates
    key: str
    """A hash of all else that decides which replies it finds."""
    why_not_asked: dict[str, str] = {}
    """By model, why its missing replies can't be had here."""
    jobs: list[str] = Field(default=[], exclude=True)
    """The markers of the jobs that ask for them."""


class PlannedRemedies(BaseModel):
    """What the plan tells an analysis about one source of remedies."""

    key: str
    """A hash of all that decides what the source finds on disk, besides the study's other files."""
    details: dict[str, JsonValue] = {}
    """Whatever else the source needs to read it."""
    why_not_asked: dict[str, str] = {}
    """By model, why its missing replies can't be had here."""
    jobs: list[str] = Field(default=[], exclude=True)
    """The outputs of the jobs that must end first."""


class Study(BaseModel):
    """One variant's settings and files. Files are listed by model and then by condition, as paths under `output`."""

    settings: Settings
    conditions: list[Condition]
    """Those that ran on the study's own claims."""
    activations: dict[str, dict[str, Source]]
    sets: dict[str, dict[str, Source]] = {}
    interventions: dict[str, dict[str, dict[str, Source]]] = {}
    """By intervention first."""
    probes: dict[str, dict[str, list[str]]] = {}
    inner_folds: dict[str, dict[str, str]] = {}
    permutations: dict[str, dict[str, str]] = {}
    transfer: dict[str, str] = {}
    evidence_tests: dict[str, str] = {}
    similarity: dict[str, str] = {}
    columns: dict[str, dict[str, str]] = {}
    """By claim id, the claims file's other columns."""
    table_values: dict[str, Values | None] = {}
    """By claim id, where the claims are counterbalanced sets."""
    dataset_key: str = ""
    """For questions, a hash of the prepared dataset, from which the analyses take the questions and the logs."""
    trials: PlannedTrials | None = None
    remedies: dict[str, PlannedRemedies] = {}
    """By the source's name."""
    variants: dict[str, "Study"] = {}

    def without_served(self) -> "Study":
        """The same with only the models that have states."""
        local = {model: self.activations[model] for model in self.settings.local_models}
        return self.model_copy(update={"settings": self.settings.without_served(), "activations": local})

    def model_files(self) -> list[str]:
        """The HDF5 files that it and its variants name."""
        kinds = [self.activations, self.sets, *self.interventions.values()]
        paths = [source.path for files in kinds for sources in files.values() for source in sources.values()]
        return list(dict.fromkeys(paths + [path for study in self.variants.values() for path in study.model_files()]))

    def stored_files(self) -> list[str]:
        """The files of the store that it and its variants name."""
        paths = [path for files in self.probes.values() for blocks in files.values() for path in blocks]
        paths += [
            path for kind in (self.inner_folds, self.permutations) for files in kind.values() for path in files.values()
        ]
        paths += [*self.transfer.values(), *self.evidence_tests.values(), *self.similarity.values()]
        paths += [path for study in self.variants.values() for path in study.stored_files()]
        return list(dict.fromkeys(paths))
