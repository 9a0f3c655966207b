"""The one record type that every source gives."""

from pydantic import BaseModel, ConfigDict, field_serializer

from routeprobe.answers.binary import Label


class Table(BaseModel):
    model_config = ConfigDict(frozen=True)

    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


NO_TABLE = Table(columns=(), rows=())


class Claim(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    claim: str
    label: Label
    group: str
    table: Table = NO_TABLE
    caption: str = ""
    columns: dict[str, str] = {}
    """The claims file's other columns, as typed."""
    images: dict[str, str] = {}
    """By chart format or column: the source's own path, or in a `Dataset` the file's name in the image folder."""


class Dataset(BaseModel):
    claims: list[Claim]
    paired: set[str]
    """Ids of the claims that have every format. The others appear in the table condition alone."""
    table_only: dict[str, str]
    """By claim id, why it lacks a format."""
    sets: dict[str, list[Claim]] = {}
    """By shape, the diagnosis's claims. Empty where the study's own claims are counterbalanced sets."""
    has_own_sets: bool = False
    """Whether enough of the paired claims are in whole counterbalanced sets for those to be diagnosed."""
    notes: list[str] = []
    """What the user should know about the data."""

    @field_serializer("paired")
    def _in_order(self, ids: set[str]) -> list[str]:
        return sorted(ids)

    @property
    def is_counterbalanced(self) -> bool:
        return self.has_own_sets

    @property
    def paired_claims(self) -> list[Claim]:
        return [claim for claim in self.claims if claim.id in self.paired]

    @property
    def image_names(self) -> set[str]:
        return {name for claims in (self.claims, *self.sets.values()) for c in claims for name in c.images.values()}
