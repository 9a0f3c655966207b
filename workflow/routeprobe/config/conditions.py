"""A format is a way of showing evidence. A condition is one thing that a model is run on."""

from dataclasses import dataclass, replace
from enum import StrEnum

from routeprobe.config.poolings import POOLINGS

TABLE = "table"
CHART_FORMATS = ("basic_chart", "chart_symbol", "line_chart", "swapped_chart")
TABLE_IMAGES = (*CHART_FORMATS, TABLE)
TABLE_TEXTS = (TABLE, "markdown", "csv", "latex")
Shape = tuple[int, int]


@dataclass(frozen=True)
class Format:
    name: str
    label: str
    image: str | None = None
    """One of TABLE_IMAGES, or a column of the claims file."""
    text: str | None = None
    """One of TABLE_TEXTS, or a column of the claims file."""
    prompt: str | None = None

    @property
    def image_column(self) -> str | None:
        return None if self.image in TABLE_IMAGES else self.image

    @property
    def text_column(self) -> str | None:
        return None if self.text in TABLE_TEXTS else self.text

    @property
    def is_made_from_table(self) -> bool:
        return not (self.image_column or self.text_column)


BUILT_IN_FORMATS = {
    format.name: format
    for format in (
        Format(TABLE, "Table", text=TABLE),
        Format("basic_chart", "Basic chart", image="basic_chart"),
        Format("chart_symbol", "Symbol chart", image="chart_symbol"),
        Format("line_chart", "Line chart", image="line_chart"),
        Format("swapped_chart", "Swapped chart", image="swapped_chart"),
    )
}


class Role(StrEnum):
    FORMAT = "format"
    CLAIM_ONLY = "claim_only"
    CHAIN_OF_THOUGHT = "chain_of_thought"
    MISMATCHED = "mismatched"
    SETS = "sets"


@dataclass(frozen=True)
class Condition:
    name: str
    label: str
    role: Role
    format: Format | None = None
    shape: Shape | None = None
    """Of the diagnosis's sets, where those stand in for the study's claims."""

    @classmethod
    def of(cls, format: Format) -> "Condition":
        return cls(format.name, format.label, Role.FORMAT, format)

    def mismatched(self) -> "Condition":
        return replace(self, name=f"{self.name}_mismatched", label=f"{self.label}, mismatched", role=Role.MISMATCHED)

    def on_sets(self, shape: Shape) -> "Condition":
        return replace(self, name=f"sets_{shape_name(shape)}_{self.name}", role=Role.SETS, shape=shape)

    @property
    def image(self) -> str | None:
        return self.format.image if self.format else None

    @property
    def text(self) -> str | None:
        return self.format.text if self.format else None

    @property
    def is_made_from_table(self) -> bool:
        """Whether its evidence can be made for any table, as the diagnosis's drawn sets need."""
        return self.format is not None and self.format.is_made_from_table

    @property
    def generates(self) -> bool:
        return self.role is not Role.MISMATCHED

    @property
    def has_unpaired_claims(self) -> bool:
        return self.role is Role.FORMAT and self.name == TABLE


CLAIM_ONLY = Condition("claim_only", "Claim only", Role.CLAIM_ONLY)
BASIC_CHART = Condition.of(BUILT_IN_FORMATS["basic_chart"])
CHAIN_OF_THOUGHT = Condition("basic_chart_cot", "Basic chart, CoT", Role.CHAIN_OF_THOUGHT, BASIC_CHART.format)


def shape_name(shape: Shape) -> str:
    return f"{shape[0]}x{shape[1]}"


def is_reserved(name: str) -> bool:
    """Whether a format of this name would share a file or a label with something of our own."""
    taken = (*BUILT_IN_FORMATS, CLAIM_ONLY.name, CHAIN_OF_THOUGHT.name, *(pooling.name for pooling in POOLINGS))
    return name.lower() in (*taken, "mismatched", "twin") or name.endswith("_mismatched") or name.startswith("sets_")
