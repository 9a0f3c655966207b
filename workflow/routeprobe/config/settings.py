"""Every setting with its default. The JSON schema is generated from these models."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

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
    Shape,
    is_reserved,
)
from routeprobe.config.model_names import with_models_registered
from routeprobe.config.models import REGISTRY, ModelSettings
from routeprobe.config.values import (
    Count,
    FormatName,
    Location,
    Name,
    Names,
    Natural,
    Nullable,
    Number,
    OptionalLocation,
    OptionalText,
    Positive,
    Texts,
    as_shapes,
    layer_choice,
    no_repeats,
    plain_folder,
)
from routeprobe.core.errors import InputError
from routeprobe.core.section import Section

MAX_CLAIMS = 50_000
QUESTION_SOURCES = ("chartqa", "custom", "logs")
_TEXTS = {"type": "array", "items": {"type": "string"}}
MAIN = "main"
"""Stands for the study itself, where a variant's name would."""


class DatasetSettings(Section):
    """Where the claims come from, and how they are read."""

    source: Literal["scitabalign_plus", "scitab", "synthetic", "comparisons", "chartqa", "custom", "logs"] = (
        "scitabalign_plus"
    )
    path: OptionalLocation = None
    """The dataset on disk. Without it, scitabalign_plus and scitab are downloaded."""
    url: Annotated[str | None, Nullable] = None
    """A mirror to download from."""
    limit: Annotated[Annotated[int, Field(ge=2, le=MAX_CLAIMS), Number] | None, Nullable] = None
    """Keep at most this many claims that have every format. Groups stay whole."""
    seed: Natural = 0
    """Seeds the synthetic claims, the choice under `limit` and the mismatched evidence."""
    decimal: Annotated[Literal[".", ","] | None, Nullable] = None
    """The decimal mark of custom tables, where a cell such as 1,234 leaves it open."""
    separator: Annotated[Annotated[str, Field(min_length=1, max_length=2)] | None, Nullable] = None
    """What separates the cells of custom tables, where it is not a comma, a semicolon or a tab."""
    skip_labels: Texts = []
    """Labels whose claims are left out of a custom file, such as "not enough info"."""
    columns: dict[str, str] = {}
    """By the name that routeprobe knows it by, what a custom file calls a column, such as `{question: query}`."""
    unseen_by: list[Location] = []
    """Folders of adapters that routeprobe tuned. The groups that they were trained or chosen on are left out."""

    @model_validator(mode="after")
    def _path_fits_source(self) -> Self:
        if self.source in ("custom", "chartqa") and self.path is None:
            raise ValueError(f"source {self.source!r} needs a path")
        if self.columns and self.source != "custom":
            raise ValueError("only source 'custom' has columns to name")
        if self.source in ("synthetic", "comparisons", "logs") and self.path is not None:
            raise ValueError(f"source {self.source!r} reads no path; for your own claims use source 'custom'")
        return self

    @property
    def is_benchmark(self) -> bool:
        """Whether this is the paper's own benchmark, whose prompts are built as its runner builds them."""
        return self.source == "scitabalign_plus"


class FormatSettings(Section):
    """One entry of `format_registry`: what evidence the model is shown."""

    image: OptionalText = None
    """A column of image files; or one of the four charts, or `table` for the table as a picture."""
    text: OptionalText = None
    """A column of text; or the table as `table`, `markdown`, `csv` or `latex`."""
    label: OptionalText = None
    """Its name in figures and tables."""
    prompt: OptionalLocation = None
    """A template with {claim}, and with {text} if the format has text."""

    @model_validator(mode="after")
    def _shows_something(self) -> Self:
        if not (self.image or self.text):
            raise ValueError("needs an `image`, a `text` or both")
        return self


class PromptSettings(Section):
    """The paths of your own prompt templates. Unset: the paper's."""

    system: OptionalLocation = None
    table: OptionalLocation = None
    chart: OptionalLocation = None
    claim_only: OptionalLocation = None
    chain_of_thought: OptionalLocation = None
    read: OptionalLocation = None
    """The question by which the trials ask for one value, with {cell}."""
    chart_captions: bool = False
    """Put the caption after each chart, as `Image Caption: ...`."""


class GenerationSettings(Section):
    """How responses are generated."""

    max_new_tokens: Count = 1024
    repetition_penalty: Positive = 1.0
    """Replaces the checkpoint's own penalty. Decoding is always greedy."""
    thinking: Annotated[bool | None, Nullable] = None
    """Whether the chat template lets the model think before it answers. Unset: the template's default."""

    @property
    def recorded(self) -> dict[str, object]:
        """What a model's file records of these settings."""
        return self.model_dump(exclude_none=True)


def _of_its_kind(value: object) -> object:
    if not isinstance(value, Mapping):
        return value
    name = str(value.get("kind", BINARY.kind))
    if name not in kinds():
        raise ValueError(f"unknown kind {name!r}; there are {', '.join(kinds())}")
    # config.yaml shows the default kind's own settings, and every study inherits them from there.
    inherited = BINARY.model_dump()
    return kinds()[name].model_validate({key: one for key, one in value.items() if (key, one) not in inherited.items()})


class ExtractionSettings(Section):
    """How the model jobs use the machine. Changing these extracts nothing again."""

    device: Literal["auto", "cpu"] = "auto"
    """`cpu` runs every model on the CPU, whatever its `gpus`."""
    batch_size: Annotated[Count | None, Nullable] = None
    """Most claims in a batch. Unset: 64 on a GPU and 8 on the CPU."""
    batch_tokens: Annotated[Count | None, Nullable] = None
    """Most prompt tokens in a batch, padding included. Unset: 65,536 on a GPU and 1,024 on the CPU."""
    jobs_per_model: Count = 1
    """How many jobs share a model's conditions. Each loads the model once."""


class ProbeSettings(Section):
    """How the linear probes are fitted."""

    C: Positive = 1.0
    solver: Literal["exact", "lbfgs"] = "exact"
    standardize: bool = False
    """Under the paper's protocol, fit a scaler on each training fold. The controlled protocol always does."""
    layers: Annotated[Literal["all"] | list[int], BeforeValidator(layer_choice)] = "all"
    layers_per_job: Count = 33
    folds: Annotated[Annotated[int, Field(ge=2), Number] | None, Nullable] = None
    """Stratified k-fold in place of the paper's leave-one-out."""


class ControlSettings(Section):
    """The controlled protocol, its shuffles and its intervals."""

    enabled: bool = True
    permutations: Natural = 200
    paper_shuffles: Natural = 20
    """Within-group shuffles scored under the paper's protocol; at most `permutations`."""
    bootstrap: Annotated[int, Field(ge=100, le=100_000), Number] = 2000
    folds: Annotated[int, Field(ge=3, le=20), Number] = 5
    seed: Natural = 0


class DiagnosisSettings(Section):
    """The counterbalanced sets on which the diagnosis is made."""

    enabled: bool = True
    sets: Annotated[int, Field(ge=2, le=500), Number] = 40
    """Sets of four claims, for each skill and shape."""
    shape: Annotated[
        list[tuple[Annotated[Count, Field(le=20)], Annotated[Count, Field(le=20)]]],
        BeforeValidator(as_shapes, json_schema_input_type=Shape | list[Shape]),
        Field(min_length=1),
        AfterValidator(no_repeats),
    ] = [(4, 1)]
    """Rows and columns of values in each set's table, or a list of such pairs."""
    skills: Annotated[Annotated[list[Name], Field(min_length=1), AfterValidator(no_repeats)] | None, Nullable] = None
    """The kinds of set. Unset: `compare`, or with questions the skills that hold most of each model's errors."""
    add_image_states: bool = False
    """Add what `lost_in` needs to files that were stored without it. Only their images are encoded again."""

    @model_validator(mode="after")
    def _shapes_can_be_drawn(self) -> Self:
        if not all(2 <= rows * columns <= 130 for rows, columns in self.shape):
            raise ValueError("a shape should hold from 2 to 130 values")
        return self


class ErrorSettings(Section):
    """The trials that say why each wrong answer was wrong."""

    enabled: Annotated[bool | None, Nullable] = None
    """Unset: on for questions, and for claims once the target `errors` has been asked for."""
    sample: Annotated[Natural | None, Nullable] = None
    """Right answers that get the trials too, for each model and format. Unset: a tenth of them, and at least 30."""
    enlarge: bool = True
    """Also ask at more pixels. It is the dearest trial, and decides no cause."""
    stand_ins: dict[Name, Name] = {}
    """By a log's name in `responses`, the one of `models` whose trials stand for it."""


class RemedySettings(Section):
    """The remedies that need only prompts, and so work for served models too."""

    enabled: Annotated[bool | None, Nullable] = None
    """Unset: off until the target `remedies` has been asked for."""
    only: Annotated[Names | None, Nullable] = None
    """Unset: all of strict_format, larger_image, transcribe and arithmetic."""


class TuningSettings(Section):
    """A LoRA that is trained on the study's own data."""

    enabled: Annotated[bool | None, Nullable] = None
    """Unset: off until the target `tuning` has been asked for."""
    formats: Annotated[Names | None, Nullable] = None
    """Those that get an adapter each. Unset: the formats with an image, or all where none has one."""
    parts: Annotated[
        Annotated[list[Literal["encoder", "projector", "decoder"]], Field(min_length=1), AfterValidator(no_repeats)]
        | None,
        Nullable,
    ] = None
    """Unset: the projector and the decoder, and the encoder where the chart is lost there."""
    steps: Annotated[Count, Field(le=100_000)] = 400
    """The most steps of each LoRA that is tried."""
    batch: Annotated[Count, Field(le=1024)] = 16
    """Rows in a step."""
    rank: Annotated[Count, Field(le=512)] = 16
    rate: Annotated[Annotated[Positive, Field(le=1)] | None, Nullable] = None
    """The learning rate. Unset: by the model's width, which gives 0.00015 for a 7B model."""
    sets: Annotated[Natural, Field(le=500)] = 100
    """Drawn sets top each failing skill's training rows up to this many sets of four."""
    compare: bool = False
    """Run a second study, in tuned/, of each tuned model beside its base on the held-out groups."""


class InterventionSettings(Section):
    """Which causal tests and repairs run, and on how much."""

    knockout: bool = False
    patching: bool = False
    trace: bool = False
    """Run the counterbalanced sets with their twins' states, by layer. `heads` turns it on too."""
    heads: bool = False
    """Find the attention heads that carry the difference between twins."""
    repair: bool = False
    """Try to repair the model at prediction time, on the diagnosis's sets and on the study's own claims."""
    window: Count = 5
    """Layers in a knockout window."""
    stride: Count = 2
    """Layers between knockout windows, and between patched or traced layers."""
    claims: Count = 64
    """Claims to intervene on. Groups stay whole."""
    formats: Annotated[Names | None, Nullable] = None
    """Unset: all of the study's formats."""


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
