"""The program behind a claim or a question, which says what skill it takes and which cells it needs."""

from functools import lru_cache

from routeprobe.answers.kind import AnswerKind, AnswerSettings
from routeprobe.config.settings import MAX_CLAIMS
from routeprobe.data.cells import strip_markup
from routeprobe.data.records import Claim, Table
from routeprobe.questions.programs import Program, find_program, program_on
from routeprobe.questions.programs.clues import Clues
from routeprobe.questions.programs.grid import Grid
from routeprobe.questions.programs.steps import AXES, COLUMN, ROW, Block, Step, places_in
from routeprobe.questions.stated import Stated

NOT_FOUND = "not found"
"""Stands for the skill of a claim or a question that has no program."""
_LONGEST_PLAIN_CLAIM = 120  # Characters. A longer claim says more than that one value is the highest.


def program_of(claim: Claim, kind: AnswerSettings) -> Program | None:
    """The program that gives a question's stated answer, or a claim's label as Yes or No. None if none is found."""
    if isinstance(kind, AnswerKind):
        return _for_claim(claim.claim, "Yes" if kind.code(claim.label) else "No", claim.table)
    return program_for(claim.stated, claim.table)


@lru_cache(maxsize=2 * MAX_CLAIMS)  # Every model, format and section asks again.
def program_for(stated: Stated, table: Table) -> Program | None:
    """The program over the table that gives this answer to the question."""
    return find_program(stated, table.columns, table.rows)


@lru_cache(maxsize=2 * MAX_CLAIMS)
def _for_claim(words: str, verdict: str, table: Table) -> Program | None:
    if not table.rows:
        return None
    columns, *rows = ([strip_markup(cell) for cell in cells] for cells in (table.columns, *table.rows))
    extreme = _extreme(words, Grid(columns, rows))
    if extreme and extreme.answer_from([cell.value for cell in extreme.cells]) == verdict:
        return extreme
    return find_program(Stated(words, verdict), columns, rows)


def _extreme(words: str, grid: Grid) -> Program | None:
    """The program of a claim such as `Oak has the highest yield`, which no question's wording matches."""
    if len(words) > _LONGEST_PLAIN_CLAIM or not all(grid.lines):
        return None
    clues = Clues(words, grid)
    ranks = {(rank.is_high, rank.place, rank.size) for rank in clues.ranks if not rank.is_comparative}
    named = [{line for one in clues.mentions[axis] for line in one.lines} or set(grid.lines[axis]) for axis in AXES]
    says_more = clues.bounds or any(clues.cues[name] for name in ("sum", "difference", "average", "others", "not"))
    if ranks not in ({(True, 1, 1)}, {(False, 1, 1)}) or says_more or any(len(lines) != 1 for lines in named):
        return None
    cell = Block((named[ROW].pop(),), (named[COLUMN].pop(),))
    among = cell._replace(rows=grid.lines[ROW]) if len(grid.lines[ROW]) > 1 else Block(*grid.lines)
    relation, fold = ("is at least", "maximum") if ranks.pop()[0] else ("is at most", "minimum")
    places = sorted(place for place in places_in(among) if grid.value(place) is not None)
    return program_on(grid, Step(relation, (cell, Step(fold, (among,)))), places)._replace(skill="extreme")
