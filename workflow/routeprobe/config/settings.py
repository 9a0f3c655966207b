"""A study's settings as a whole, from which the JSON schema is generated. Each section can be imported from here."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, SerializeAsAny, WithJsonSchema, model_validator

from routeprobe.answers import kinds
from routeprobe.answers.binary import BINARY, Binary
from routeprobe.answers.kind import AnswerSettings
from routeprobe.answers.stated import StatedAnswer
from routeprobe.config.conditions import (
    BASIC_CHART,
    BUILT_IN_FORMATS,
    CHAIN_OF_THOUGHT,
    CLAIM_ONLY,
    DEFAULT_SKILL,
    QUESTION_FORMATS,
    QUESTION_ONLY,
    SET_SKILLS,
    TABLE,
    Condition,
    Format,
    is_reserved,
)
from routeprobe.config.inputs import MAX_CLAIMS, DatasetSettings, FormatSettings, PromptSettings
from routeprobe.config.methods import (
    ControlSettings,
    DiagnosisSettings,
    ErrorSettings,
    InterventionSettings,
    ProbeSettings,
    RemedySettings,
    TuningSettings,
)
from routeprobe.config.model_names import with_models_registered
from routeprobe.config.models import REGISTRY, ModelSettings
from routeprobe.config.running import ExtractionSettings, GenerationSettings
from routeprobe.config.values import (
    FormatName,
    Location,
    Name,
    Names,
    Texts,
    no_repeats,
    plain_folder,
)
from routeprobe.core.errors import InputError
from routeprobe.core.section import Section

__all__ = [
    "MAIN",
    "MAX_CLAIMS",
    "QUESTION_SOURCES",
    "ControlSettings",
    "DatasetSettings",
    "DiagnosisSettings",
    "ErrorSettings",
    "ExtractionSettings",
    "FormatSettings",
    "GenerationSettings",
    "InterventionSettings",
    "ProbeSettings",
    "PromptSettings",
    "RemedySettings",
    "Settings",
    "TuningSettings",
]

QUESTION_SOURCES = ("chartqa", "custom", "logs")
_TEXTS = {"type": "array", "items": {"type": "string"}}
MAIN = "main"
"""Stands for the study itself, where a variant's name would."""


def _of_its_kind(value: object) -> object:
    if not isinstance(value, Mapping):
        return value
    name = str(value.get("kind", BINARY.kind))
    if name not in kinds():
        raise ValueError(f"unknown kind {name!r}; there are {', '.join(kinds())}")
    # config.yaml shows the default kind's own settings, and every study inherits them from there.
    inherited = BINARY.model_dump()
    return kinds()[name].model_validate({key: one for key, one in value.items() if (key, one) not in inherited.items()})


class Settings(Section):
    """All the settings of one study."""

    output: Annotated[str, Field(min_length=1), AfterValidator(plain_folder)] = "results/paper"
    dataset: DatasetSettings = DatasetSettings()
    models: Annotated[list[Name], WithJsonSchema(_TEXTS), AfterValidator(no_repeats)] = list(REGISTRY)[:3]
    """Names in `model_registry`, hub names or folders."""
    model_registry: dict[Name, ModelSettings] = REGISTRY
    responses: dict[Name, Location] = {}
    """By name, logs of answers that were given elsewhere. They need no weights."""
    formats: Names = list(BUILT_IN_FORMATS)
    format_registry: dict[FormatName, FormatSettings] = {}
    reference: str = TABLE
    """The format that the others are compared with."""
    chain_of_thought: bool = True
    """Also run basic charts with the chain-of-thought prompt."""
    prompts: PromptSettings = PromptSettings()
    answers: Annotated[
        SerializeAsAny[AnswerSettings], BeforeValidator(_of_its_kind, json_schema_input_type=Binary | StatedAnswer)
    ] = BINARY
    generation: GenerationSettings = GenerationSettings()
    extraction: ExtractionSettings = ExtractionSettings()
    probe: ProbeSettings = ProbeSettings()
    controls: ControlSettings = ControlSettings()
    diagnosis: DiagnosisSettings = DiagnosisSettings()
    errors: ErrorSettings = ErrorSettings()
    remedies: RemedySettings = RemedySettings()
    tuning: TuningSettings = TuningSettings()
    interventions: InterventionSettings = InterventionSettings()
    slices: Texts = []
    """Columns of the claims file. Scores are given for each of their values."""
    variants: dict[Name, dict[str, JsonValue]] = {}
    """By name, the settings that differ from these."""

    @model_validator(mode="before")
    @classmethod
    def _register_checkpoints(cls, config: object) -> object:
        return with_models_registered(config)

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        for name in self.models:
            if name not in self.model_registry:
                raise ValueError(
                    f"models: unknown model {name!r}; model_registry has {', '.join(self.model_registry)}. "
                    "A hub name such as Qwen/Qwen3-VL-8B-Instruct, or a model's folder, needs no entry."
                )
        self.require_probed_layers()
        return self

    def require_probed_layers(self) -> None:
        """Refuse a choice of layers that passes the depth of a model, where that is known."""
        for name in self.local_models:
            if (deepest := self.model_registry[name].layers) and self.probed_layers(name)[-1] > deepest:
                raise InputError(f"probe.layers: {name} has layers 0 to {deepest}, not {self.probed_layers(name)[-1]}")

    @model_validator(mode="after")
    def _formats_resolve(self) -> Self:
        for name in filter(is_reserved, self.format_registry):
            raise ValueError(f"format_registry.{name}: routeprobe uses that name itself. Choose another.")
        known = self.known_formats
        for place, name in enumerate(self.formats):
            if name not in known:
                raise ValueError(f"formats.{place}: unknown format {name!r}; there are {', '.join(known)}")
            if not known[name].is_made_from_table and self.dataset.source != "custom":
                column = known[name].image_column or known[name].text_column
                raise ValueError(f"format_registry.{name}: only source 'custom' has a column such as {column!r}")
        if self.reference not in (*self.formats, TABLE):
            raise ValueError(f"reference: {self.reference} is not among `formats`")
        if self.slices and self.dataset.source != "custom" and not self.asks_questions:
            raise ValueError("slices: only source 'custom' and questions have columns to slice by")
        for section, chosen in (("interventions", self.interventions.formats), ("tuning", self.tuning.formats)):
            for name in (name for name in chosen or [] if name not in self.formats):
                raise ValueError(f"{section}.formats: {name} is not among `formats`")
        if self.interventions.patching and not any(c.image and c.name != self.reference for c in self.intervened):
            raise ValueError("interventions.patching needs a chart format, or another image besides the reference")
        return self

    @model_validator(mode="after")
    def _subject_fits(self) -> Self:
        source = self.dataset.source
        if not self.models and not self.responses:
            raise ValueError("models: name at least one, or give `responses` that were made elsewhere")
        if source == "logs" and (self.models or not self.responses):
            raise ValueError("a log holds no charts for a model to see. Set `models: []`, or name a `dataset`.")
        for name in self.responses.keys() & set(self.models):
            raise ValueError(f"responses.{name}: that name is also among `models`. Choose another.")
        if not self.asks_questions:
            return self
        if source not in QUESTION_SOURCES:
            raise ValueError(f"source {source!r} holds claims, so it takes no `responses` and no `answers.rule`")
        on_claims = self.interventions.model_dump(exclude={"repair", "trace", "heads"})
        if any(value is True for value in on_claims.values()) or self.answers.follow_up:
            raise ValueError(
                "`answers.follow_up` and the `interventions` other than `trace`, `heads` and `repair` need claims, "
                "and this dataset holds questions"
            )
        for name in self.formats:
            if name.endswith("_turned"):
                raise ValueError(f"format_registry.{name}: routeprobe uses that name itself. Choose another.")
        return self

    @model_validator(mode="after")
    def _stand_ins_resolve(self) -> Self:
        for log, model in self.errors.stand_ins.items():
            if log not in self.responses:
                raise ValueError(f"errors.stand_ins.{log}: `responses` has no log of that name")
            if model not in self.models or BASIC_CHART.name not in self.formats:
                raise ValueError(
                    f"errors.stand_ins.{log}: to show that {model} gives the log's answers, it must be among `models`, "
                    f"and {BASIC_CHART.name} among `formats`"
                )
        return self

    @property
    def explains_errors(self) -> bool:
        """Whether the study makes the trials."""
        is_needed = self.asks_questions or self.remedies.enabled or self.tuning.enabled
        return bool(is_needed) if self.errors.enabled is None else self.errors.enabled

    @property
    def tries_remedies(self) -> bool:
        """Whether any remedy is scored on the held-out half of the study's own data."""
        return bool(self.models and (self.remedies.enabled or self.tuning.enabled or self.interventions.repair))

    @property
    def local_models(self) -> list[str]:
        """Those of `models` that run here, and so have states."""
        return [name for name in self.models if not self.model_registry[name].is_served]

    @property
    def served_models(self) -> list[str]:
        """Those of `models` that a server runs."""
        return [name for name in self.models if self.model_registry[name].is_served]

    def without_served(self) -> Self:
        """These settings with only the models that have states."""
        return self.model_copy(update={"models": self.local_models})

    @property
    def asks_questions(self) -> bool:
        """Whether the dataset holds questions, and not claims."""
        return isinstance(self.answers, StatedAnswer)

    @property
    def known_formats(self) -> dict[str, Format]:
        """The built-in formats and the user's own, by name."""
        built_in = QUESTION_FORMATS if self.asks_questions else BUILT_IN_FORMATS
        return built_in | {
            name: Format(name, entry.label or name, entry.image, entry.text, entry.prompt)
            for name, entry in sorted(self.format_registry.items())
        }

    @property
    def format_conditions(self) -> list[Condition]:
        """The conditions of the study's formats: the paper's in its order, then the user's own as listed."""
        names = [name for name in BUILT_IN_FORMATS if name in self.formats]
        names += [name for name in self.formats if name not in BUILT_IN_FORMATS]
        return [Condition.of(self.known_formats[name]) for name in names]

    @property
    def image_conditions(self) -> list[Condition]:
        """Those of `format_conditions` that show an image."""
        return [condition for condition in self.format_conditions if condition.image]

    @property
    def reference_condition(self) -> Condition:
        """The condition that the others are compared with, which need not be among those that run."""
        return Condition.of(self.known_formats[self.reference])

    @property
    def conditions(self) -> list[Condition]:
        """The conditions that run on the study's own claims: the formats, then the baselines."""
        formats = self.format_conditions
        if self.asks_questions:
            return [*formats, QUESTION_ONLY, *(format.turned() for format in formats)]
        described = [CHAIN_OF_THOUGHT] if self.chain_of_thought and BASIC_CHART in formats else []
        wrong = [format.mismatched() for format in formats] if self.controls.enabled else []
        return [*formats, CLAIM_ONLY, *described, *wrong]

    @property
    def chooses_skills(self) -> bool:
        """Whether each model's wrong answers decide which of `set_skills` it is run on."""
        return self.asks_questions and not self.diagnosis.skills

    @property
    def set_skills(self) -> list[str]:
        """The kinds of set that may be drawn."""
        return self.diagnosis.skills or list(SET_SKILLS if self.asks_questions else [DEFAULT_SKILL])

    @property
    def set_conditions(self) -> list[Condition]:
        """The conditions that run on the diagnosis's sets: each format that is made from a table, by kind and shape."""
        formats = [c for c in self.format_conditions if c.format and c.format.is_made_from_table]
        shapes = self.diagnosis.shape if self.diagnosis.enabled else []
        return [c.on_sets(shape, skill) for skill in self.set_skills for shape in shapes for c in formats]

    @property
    def intervened(self) -> list[Condition]:
        """The formats' conditions on which the interventions run."""
        return [c for c in self.format_conditions if c.name in (self.interventions.formats or self.formats)]

    @property
    def tuned_conditions(self) -> list[Condition]:
        """The formats' conditions that get an adapter each."""
        named = [c for c in self.format_conditions if c.name in (self.tuning.formats or ())]
        return named or self.image_conditions or self.format_conditions

    def probed_layers(self, model: str) -> list[int]:
        """The model's layers that get a probe, in order. Layer 0 is the embedding output."""
        if self.probe.layers == "all":
            return list(range(self.model_registry[model].layer_count + 1))
        return sorted(set(self.probe.layers))
