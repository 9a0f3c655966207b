"""A model's readings of the cells that an answer needs, and whether the answer still follows from them."""

import math
import re
from collections.abc import Sequence

from routeprobe.data.cells import strip_markup
from routeprobe.data.records import Table
from routeprobe.questions.numbers import as_number
from routeprobe.questions.phrases import answering_part
from routeprobe.questions.programs import NeededCell, Program
from routeprobe.questions.programs.grid import number_in
from routeprobe.questions.programs.steps import LABEL_OF, Step, is_equal
from routeprobe.questions.rules import TOLERANCE
from routeprobe.questions.stated import Stated
from routeprobe.questions.types import given_number, listed
from routeprobe.trials.records import Reading

MOST_CELLS = 50
_LONGEST_READING = 40  # Characters of a response that holds no number.


def cell_name(cell: NeededCell, table: Table) -> str:
    """What the model is asked for: the row's label, and the column's too where the table has several."""
    labels = (cell.row, cell.column) if len(table.columns) > 2 or not cell.row.strip() else (cell.row,)
    return ", ".join(filter(None, map(strip_markup, labels)))


def why_unreadable(program: Program | None, table: Table) -> str:
    """Why the model can't be asked for the needed cells, or nothing if it can."""
    if not table.rows:
        return "there is no table"
    if program is None or not program.cells:
        return "the cells that it needs were not found"
    if len(program.cells) > MOST_CELLS:
        return f"it needs more than {MOST_CELLS} cells"
    rows, columns = [strip_markup(row[0]) for row in table.rows if row], list(map(strip_markup, table.columns[1:]))
    for cell in program.cells:
        if max(rows.count(strip_markup(cell.row)), columns.count(strip_markup(cell.column))) > 1:
            return "a cell that it needs shares its labels with another"
    return ""


def finished_part(said: str, value: str) -> str:
    """What can be trusted of a response that was cut short: the number that it opens with, or its whole sentences."""
    if as_number(said) and len(said.strip()) >= len(value.rstrip("%")):
        return said
    finished = re.match(r"\s*[-−]?\d[\d.,]*%?(?=\s)|.*(?:[.!](?=\s)|\n)", said, re.DOTALL)
    return finished[0] if finished else ""


def reading_in(said: str, cell: NeededCell, question: str) -> str:
    """The number that a response gives for the cell, in the table's own unit, or else the response's first words."""
    said, value = answering_part(said), number_in(cell.value)
    given = given_number(said, Stated(question, cell.value))
    if given is None or value is None or not math.isfinite(given.value):
        # No digit of it may be taken for the reading.
        return "no single number" if number_in(said) is not None else " ".join(said.split())[:_LONGEST_READING]
    # `47%`, `0.47` and `47` may all be one share, and `1.4 million` may stand in the table in full.
    forms = [given.value, *given.readings]
    if stated := as_number(cell.value):
        forms.append(given.value * given.scale / stated.scale)
    if 0 < abs(given.value) < 1 and not given.is_percent:
        forms.append(given.value * 100)
    if 0 < abs(value) < 1 and "%" not in cell.value:
        forms.append(given.value / 100)
    near = next((form for form in forms if _is_near(form, value)), given.value)
    return cell.value if is_equal(near, value) else f"{near:.12g}" + "%" * cell.value.endswith("%")


def gives_answer(program: Program, readings: Sequence[str]) -> bool:
    """Whether the program gives from these readings what it gives from the true values."""
    read, true = program.answer_from(readings), program.answer_from([cell.value for cell in program.cells])
    if read is None or true is None:
        return False
    # A model that gives one number whatever it is asked would pass each comparison whose answer is no.
    first, *others = map(number_in, readings)
    if set(others) == {first} and not any(_is_near(first, number_in(cell.value)) for cell in program.cells):
        return False
    if read == true or (isinstance(program.steps, Step) and program.steps.operation in LABEL_OF):
        return read == true
    ours, theirs = ([number_in(item) for item in listed(answer)] for answer in (read, true))
    return len(ours) == len(theirs) and all(map(_is_near, ours, theirs))


def judged(program: Program, readings: Sequence[str]) -> tuple[Reading, ...]:
    """Each cell with its reading. One is wrong if it is far from the value, or if it is to blame for another answer."""
    values = [cell.value for cell in program.cells]
    are_right = [_is_near(number_in(one), number_in(value)) for one, value in zip(readings, values, strict=True)]
    if not gives_answer(program, readings):
        for place, one in enumerate(readings):
            are_right[place] &= gives_answer(program, [*values[:place], one, *values[place + 1 :]])
        if all(are_right):  # Small slips that only add up.
            are_right = [one == value for one, value in zip(readings, values, strict=True)]
    rows = zip(program.cells, readings, are_right, strict=True)
    return tuple(Reading(*cell, reading, is_right) for cell, reading, is_right in rows)


def with_readings(table: Table, program: Program, readings: Sequence[str]) -> Table:
    """The table with the model's readings in place of the values that they differ from."""
    rows = [list(row) for row in table.rows]
    for (row, column), cell, reading in zip(program.places, program.cells, readings, strict=True):
        if reading != cell.value:
            rows[row][column] = reading
    return table.model_copy(update={"rows": tuple(map(tuple, rows))})


def _is_near(given: float | None, wanted: float | None) -> bool:
    if given is None or wanted is None:
        return False
    return is_equal(given, wanted) or abs(given - wanted) <= TOLERANCE * abs(wanted)
