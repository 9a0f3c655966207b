"""The settings of each method that measures or mends a model."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from routeprobe.config.conditions import (
    Shape,
)
from routeprobe.config.values import (
    Count,
    Name,
    Names,
    Natural,
    Nullable,
    Number,
    Positive,
    as_shapes,
    layer_choice,
    no_repeats,
)
from routeprobe.core.section import Section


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
    """The learning rate. Unset: by the model's width, which gives 0.00013 for a 7B model."""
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
