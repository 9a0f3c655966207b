"""The program behind a claim or a question, which says what skill it takes and which cells it needs."""

from functools import lru_cache

from routeprobe.answers.kind import AnswerKind, AnswerSettings
from routeprobe.config.settings import MAX_CLAIMS
from routeprobe.data.cells import strip_markup
from routeprobe.data.records import Claim, Table
from routeprobe.questions.programs import Program, find_program
from routeprobe.questions.stated import Stated
from routeprobe.trials.claim_programs import claim_program

NOT_FOUND = "not found"
"""Stands for the skill of a claim or a question that has no program."""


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
    return claim_program(words, verdict, columns, rows)
