"""A format is a way of showing evidence. A condition is one thing that a model is run on."""

from dataclasses import dataclass, replace
from enum import StrEnum

from routeprobe.config.poolings import PROBED_POOLINGS

TABLE = "table"
CHART_FORMATS = ("basic_chart", "chart_symbol", "line_chart", "swapped_chart")
TABLE_IMAGES = (*CHART_FORMATS, TABLE)
TABLE_TEXTS = (TABLE, "markdown", "csv", "latex")
Shape = tuple[int, int]
DEFAULT_SKILL = "compare"
SET_SKILLS = (DEFAULT_SKILL, "read", "extreme", "count", "difference", "trend")
"""The kinds of counterbalanced set that come with routeprobe."""


@dataclass(frozen=True)
class Format:
    """A way of showing evidence: as an image, as text, or as both."""

    name: str
    label: str
    image: str | None = None
    """One of TABLE_IMAGES, or a column of the claims file."""
    text: str | None = None
    """One of TABLE_TEXTS, or a column of the claims file."""
    prompt: str | None = None

    @property
    def image_column(self) -> str | None:
        """The column of the claims file that holds its images, if they are not made from the table."""
        return None if self.image in TABLE_IMAGES else self.image

    @property
    def text_column(self) -> str | None:
        """The column of the claims file that holds its text, if that is not made from the table."""
        return None if self.text in TABLE_TEXTS else self.text

    @property
    def is_made_from_table(self) -> bool:
        """Whether all of its evidence can be made from a table."""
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

QUESTION_FORMATS = BUILT_IN_FORMATS | {"basic_chart": replace(BUILT_IN_FORMATS["basic_chart"], label="Chart")}
"""For questions, `basic_chart` is mostly the benchmark's own image, which need not show bars."""


class Role(StrEnum):
    """What a condition is run for."""

    FORMAT = "format"
    CLAIM_ONLY = "claim_only"
    CHAIN_OF_THOUGHT = "chain_of_thought"
    MISMATCHED = "mismatched"
    SETS = "sets"
    TURNED = "turned"


@dataclass(frozen=True)
class Condition:
    """One thing that a model is run on, which gives one activation file."""

    name: str
    label: str
    role: Role
    format: Format | None = None
    shape: Shape | None = None
    """Of the diagnosis's sets, where those stand in for the study's claims."""
    skill: str = ""
    """The kind of those sets."""

    @classmethod
    def of(cls, format: Format) -> "Condition":
        """Return the condition that shows each claim its own evidence in this format."""
        return cls(format.name, format.label, Role.FORMAT, format)

    def mismatched(self) -> "Condition":
        """Return the condition that shows each claim another group's evidence."""
        return replace(self, name=f"{self.name}_mismatched", label=f"{self.label}, mismatched", role=Role.MISMATCHED)

    def turned(self) -> "Condition":
        """Return the condition that shows each choice with its options turned round."""
        return replace(self, name=f"{self.name}_turned", label=f"{self.label}, options turned", role=Role.TURNED)

    def on_sets(self, shape: Shape, skill: str = DEFAULT_SKILL) -> "Condition":
        """Return the condition that shows the diagnosis's drawn sets of this shape and kind."""
        drawn = replace(self, role=Role.SETS, shape=shape, skill=skill)
        return replace(drawn, name=f"sets_{drawn.sets_name}_{self.name}")

    @property
    def sets_name(self) -> str:
        """What its drawn sets are called in every format, such as `4x1` for comparisons and `read_4x1`."""
        assert self.shape
        return shape_name(self.shape) if self.skill == DEFAULT_SKILL else f"{self.skill}_{shape_name(self.shape)}"

    @property
    def image(self) -> str | None:
        """The format's image, if it has one."""
        return self.format.image if self.format else None

    @property
    def text(self) -> str | None:
        """The format's text, if it has one."""
        return self.format.text if self.format else None

    @property
    def is_made_from_table(self) -> bool:
        """Whether its evidence can be made for any table, as the diagnosis's drawn sets need."""
        return self.format is not None and self.format.is_made_from_table

    @property
    def generates(self) -> bool:
        """Whether the model writes a response."""
        return self.role is not Role.MISMATCHED

    @property
    def has_unpaired_claims(self) -> bool:
        """Whether it also shows the claims that lack another format."""
        return self.role is Role.FORMAT and self.name == TABLE


CLAIM_ONLY = Condition("claim_only", "Claim only", Role.CLAIM_ONLY)
QUESTION_ONLY = replace(CLAIM_ONLY, label="No evidence")
BASIC_CHART = Condition.of(BUILT_IN_FORMATS["basic_chart"])
CHAIN_OF_THOUGHT = Condition("basic_chart_cot", "Basic chart, CoT", Role.CHAIN_OF_THOUGHT, BASIC_CHART.format)


def shape_name(shape: Shape) -> str:
    """Return rows and columns as files and tables name them, such as `4x1`."""
    return f"{shape[0]}x{shape[1]}"


def is_reserved(name: str) -> bool:
    """Return whether a format of this name would share a file or a label with something of our own."""
    taken = (*BUILT_IN_FORMATS, CLAIM_ONLY.name, CHAIN_OF_THOUGHT.name, *(pooling.name for pooling in PROBED_POOLINGS))
    return name.lower() in (*taken, "mismatched", "twin") or name.endswith("_mismatched") or name.startswith("sets_")
