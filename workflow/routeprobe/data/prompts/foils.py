"""The wrong answer that a question's stated answer is set against."""

from functools import lru_cache

from routeprobe.config.settings import MAX_CLAIMS
from routeprobe.data.records import Table
from routeprobe.questions.stated import Stated
from routeprobe.questions.types import foil


@lru_cache(maxsize=2 * MAX_CLAIMS)  # Each condition's fingerprint asks again.
def foil_in(table: Table, stated: Stated) -> str:
    """The foil, from the column or the headings that hold the stated answer if there are such, or else any other."""
    labels, *values = list(zip(*table.rows, strict=False)) or [()]
    lines = [[" ".join(text.split()) for text in line] for line in (*values, labels, table.columns[1:])]
    lines.sort(key=lambda line: stated.answer.casefold() not in map(str.casefold, line))
    return foil(stated, [text for line in lines for text in line])
