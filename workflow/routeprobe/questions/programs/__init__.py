"""Short programs over a table, which say what skill a question takes and which cells it needs."""

from collections.abc import Sequence
from typing import NamedTuple

from routeprobe.questions.stated import Stated


class NeededCell(NamedTuple):
    """A value that an answer is worked out from, with the labels and the text that the table gives it."""

    row: str
    column: str
    value: str


class Program(NamedTuple):
    """How a question's answer follows from its table."""

    skill: str
    cells: tuple[NeededCell, ...]


def find_program(stated: Stated, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> Program | None:
    """The shortest program that gives the stated answer and agrees with the question's words, or None."""
    return None
