"""Tell the columns that label a table's rows from those that hold its values."""

import re
from typing import NamedTuple

from routeprobe.core.errors import quoted
from routeprobe.data.cells import Undrawable, is_missing, is_year, read_number
from routeprobe.data.charts.values import COUNTS

_NAMES_A_YEAR = re.compile(
    r"(?<![a-z])(?<!per )(?:years?|yr|fy|season|date|period|edition|cohort|vintage|census|since|from|until"
    r"|founded|established|built|opened|closed|launched|released?|published|born|died|jahr|année|año|anno|ano|jaar)"
    r"(?![a-z])",
    re.IGNORECASE,
)
_LATEST_YEAR, _WIDEST_SPAN = 2040, 30


class Places(NamedTuple):
    """The places of a table's columns of labels, and of its columns of values."""

    labels: list[int]
    values: list[int]


def count_leading_labels(rows: list[list[str]], width: int) -> int:
    """How many columns at the left are labels: the first, and those that follow it with no numbers but years."""
    numeric = [place for place in range(1, width) if _has_numbers(rows, place)]
    measured = [place for place in numeric if _has_numbers([row for row in rows if not is_year(row[place])], place)]
    return min(measured or numeric, default=width)


def column_places(names: list[str], rows: list[list[str]]) -> Places:
    """The table's columns by kind. Years label the rows wherever they stand, unless nothing else can be drawn."""
    numeric = [place for place in range(1, len(names)) if _has_numbers(rows, place)]
    others = [place for place in numeric if not _holds_years(names[place], place, rows)]
    if not others and rows and all(read_number(row[0]) is not None and not is_year(row[0]) for row in rows):
        others = [0] if numeric and names[0] else []  # The values come first, and their years after them.
    drawn = others or numeric
    values = [
        place for place in range(min(drawn, default=len(names)), len(names)) if place in drawn or place not in numeric
    ]
    return Places([place for place in range(len(names)) if place not in values], values)


def _has_numbers(rows: list[list[str]], place: int) -> bool:
    return any(read_number(row[place]) is not None for row in rows)


def _holds_years(name: str, place: int, rows: list[list[str]]) -> bool:
    """Whether a column's cells are years, by its name or because they lie close together and far from other values."""
    # pandas writes 2020.0 where one year is missing.
    texts = [row[place].removesuffix(".0") for row in rows if not is_missing(row[place])]
    if not all(map(is_year, texts)):
        return False
    if _NAMES_A_YEAR.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)):
        return True
    years = set(map(int, texts))
    are_close = len(years) > 1 and max(years) <= min(min(years) + _WIDEST_SPAN, _LATEST_YEAR)
    beside = [read_number(text) or 0 for row in rows for text in (*row[1:place], *row[place + 1 :])]
    if not are_close or is_year(name) or COUNTS.search(name) or any(1000 <= value < 4000 for value in beside):
        return False
    # Years are needed to tell rows of one name apart. Beside distinct names they may as well be heights or ratings.
    if len({row[0] for row in rows}) == len(rows) and any(beside):
        raise Undrawable(f"the column {quoted(name)} could hold years or values; put 'year' or 'count' in its name")
    return True
