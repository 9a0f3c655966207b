"""The settings of what a model is shown: the dataset, the formats and the prompts."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from routeprobe.config.values import (
    Location,
    Natural,
    Nullable,
    Number,
    OptionalLocation,
    OptionalText,
    Texts,
)
from routeprobe.core.section import Section

MAX_CLAIMS = 50_000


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
