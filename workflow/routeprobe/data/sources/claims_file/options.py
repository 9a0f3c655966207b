"""What a study asks of a claims file."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from routeprobe.answers.binary import BINARY
from routeprobe.answers.kind import AnswerKind


class ReadOptions(NamedTuple):
    """The settings under `dataset`, the columns that formats and slices name, and the kind that spells the labels."""

    decimal: str | None = None
    separator: str | None = None
    skip_labels: Sequence[str] = ()
    image_columns: Sequence[str] = ()
    text_columns: Sequence[str] = ()
    other_columns: Sequence[str] = ()
    needs_table: bool = False
    charts: Sequence[str] = ()
    """The chart formats, each of which needs its own column or a table to draw."""
    kind: AnswerKind = BINARY
    columns: Mapping[str, str] = {}
    rule: str = ""
    """For questions, the benchmark's rule."""

    @property
    def named_columns(self) -> list[str]:
        """Every column that a setting names."""
        return [*self.image_columns, *self.text_columns, *self.other_columns]
