"""Short programs over a table, which say what skill a question takes and which cells it needs."""

from collections.abc import Sequence
from typing import NamedTuple

from routeprobe.questions.programs.grid import Grid, number_in
from routeprobe.questions.programs.search import search
from routeprobe.questions.programs.steps import COLUMN, LABEL_OF, ROW, Node, Place, Step, describe, evaluate, skill_of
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
    places: tuple[Place, ...]
    """The row and column of each cell, since labels may repeat."""
    steps: Node
    formula: str
    """The steps for a reader, such as `difference(highest([Sales]), [2019, Sales])`."""

    def answer_from(self, readings: Sequence[str]) -> str | None:
        """The answer with these texts in place of the cells' values. None if one is no number, or no answer follows.

        Several labels or numbers, as after a tie, are written as `[a, b]`.
        """
        values = dict(zip(self.places, map(number_in, readings), strict=True))
        items = [] if None in values.values() else evaluate(self.steps, values.get)
        operation = self.steps.operation if isinstance(self.steps, Step) else ""
        if not items:
            return None
        if operation.startswith("is "):
            return "Yes" if items[0].value else "No"
        if operation == "trend":
            return "increasing" if items[0].value > 0 else "decreasing" if items[0].value < 0 else "unchanged"
        if operation in LABEL_OF:
            axis, picked = LABEL_OF.index(operation), {item[LABEL_OF.index(operation)] for item in items}
            texts = [cell[axis] for place, cell in zip(self.places, self.cells, strict=True) if place[axis] in picked]
        else:
            texts = [f"{item.value:.12g}" for item in items]
        distinct = list(dict.fromkeys(texts))
        return distinct[0] if len(distinct) == 1 else f"[{', '.join(distinct)}]"


def find_program(stated: Stated, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> Program | None:
    """The shortest program that gives the stated answer and agrees with the question's words, or None."""
    grid, options = Grid(columns, rows), dict(zip(stated.letters, stated.options, strict=False))
    for accepted in stated.accepted:
        if found := search(stated.question, options.get(accepted.answer, accepted.answer).strip(), grid):
            return program_on(grid, *found)
    return None


def program_on(grid: Grid, steps: Node, places: Sequence[Place]) -> Program:
    """The program with these steps, whose numbers lie at these places of the table."""
    cells = (NeededCell(grid.labels[ROW][at[ROW]], grid.labels[COLUMN][at[COLUMN]], grid.text(at)) for at in places)
    return Program(skill_of(steps), tuple(cells), tuple(places), steps, describe(steps, grid.name))
