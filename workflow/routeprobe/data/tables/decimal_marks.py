"""Give a user's table decimal points, so that `0,5` and `0.5` make the same prompt and the same chart.

This is the only change that is made to a cell's text.
"""

import re
from collections.abc import Sequence

from routeprobe.core.errors import quoted
from routeprobe.data.cells import StoredNumber, lists_sizes, read_number
from routeprobe.data.charts.values import ungrouped

_FIGURE = re.compile(r"\d[\d.,]*\d|[.,]\d+")
_EITHER_WAY = re.compile(r"(?!0[.,])0*\d{1,3}[.,]\d{3}")  # 07,915 is padded with zeros, while 0,915 is a fraction.
_PAIR = re.compile(r"(0|[1-9]\d*),([1-9]\d*)")
_EXCHANGE_MARKS = str.maketrans(".,", ",.")
_ADVICE = "set dataset.decimal to ',' for decimal commas, or to '.' to keep the cells as typed"

Place = tuple[int, int]


def with_decimal_points(
    rows: Sequence[Sequence[str]], declared: str | None, has_semicolons: bool = False
) -> tuple[list[list[str]], dict[Place, str]]:
    """The rows with decimal points, and by (row, column) the cells that could be read two ways."""
    cells = {(row, column): text for row, texts in enumerate(rows) for column, text in enumerate(texts)}
    votes = {place: mark for place, text in cells.items() if (mark := _mark_shown_by(text, has_semicolons))}
    # Row labels such as the version `2.5` or the set `1,2` need not be numbers.
    shown = {mark for (_, column), mark in votes.items() if column > 0}
    has_comma_labels = any(mark == "," for (_, column), mark in votes.items() if column == 0)
    has_commas = (declared or "".join(shown)) == ","
    converted, problems = [list(map(str, texts)) for texts in rows], {}
    for (row, column), text in cells.items():
        if (exchanged := _exchanged(text)) is None:
            continue
        if has_commas:
            if column > 0 or (has_comma_labels and read_number(text) is None):
                converted[row][column] = exchanged
        elif column > 0 and not declared:
            if votes.get((row, column)) == ",":
                problems[row, column] = f"{quoted(text)} has a decimal comma, while others have points; {_ADVICE}"
            elif not shown and "," in text and not lists_sizes(text):
                problems[row, column] = f"{quoted(text)} could be read two ways; {_ADVICE}"
    return converted, problems


def _exchanged(text: str) -> str | None:
    """The cell with points and commas exchanged, if it is then a number."""
    if isinstance(text, StoredNumber) or not re.search("[.,]", text):
        return None
    exchanged = ungrouped(text).translate(_EXCHANGE_MARKS)
    return None if read_number(exchanged) is None else exchanged


def _mark_shown_by(text: str, has_semicolons: bool) -> str | None:
    """The decimal mark that a cell can only have."""
    figures = _FIGURE.findall(ungrouped(text))
    if all(figure.isdigit() or _EITHER_WAY.fullmatch(figure) for figure in figures):
        return None
    if read_number(ungrouped(text)) is not None:
        return "."
    return "," if _exchanged(text) is not None and not _could_be_a_pair(text, has_semicolons) else None


def _could_be_a_pair(text: str, has_semicolons: bool) -> bool:
    """Layers `1,2` or pixels `1024,768`. Semicolons between cells are a sign of decimal commas, so less is doubted."""
    if not (match := _PAIR.fullmatch(text)):
        return False
    first, second = float(match[1]), float(match[2])
    if second == first + 1 or lists_sizes(text) or min(first, second) >= 100:
        return True
    return not has_semicolons and first > 0 and (first <= second or first < 10 or second % 10 == 0)
