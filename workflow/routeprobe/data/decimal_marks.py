"""Give a user's table decimal points, so that `0,5` and `0.5` make the same prompt and the same chart."""

import re
from collections.abc import Sequence

from routeprobe.data.cells import read_number

_FIGURE = re.compile(r"\d[\d.,]*\d")
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")
_EXCHANGE_MARKS = str.maketrans(".,", ",.")

Place = tuple[int, int]


def with_decimal_points(
    rows: Sequence[Sequence[str]], declared: str | None
) -> tuple[list[list[str]], dict[Place, str]]:
    """The rows with decimal points, and by (row, column) the cells that could be read two ways."""
    cells = {
        (row, column): _SPACED_THOUSANDS.sub("", text)
        for row, texts in enumerate(rows)
        for column, text in enumerate(texts)
    }
    votes = {place: mark for place, text in cells.items() if (mark := _mark_shown_by(text))}
    # Row labels such as the version `2.5` or the set `1,2` need not be numbers.
    shown = {mark for (_, column), mark in votes.items() if column > 0}
    mark = declared or (next(iter(shown)) if len(shown) == 1 else None)
    converted, problems = [list(texts) for texts in rows], {}
    for (row, column), text in cells.items():
        vote = votes.get((row, column))
        if column > 0 and vote == "," and mark != ",":
            problems[row, column] = f"{text!r} has a decimal comma, while the table has decimal points"
        elif column > 0 and vote == "." and declared == ",":
            problems[row, column] = f"{text!r} has a decimal point, while dataset.decimal is ','"
        elif column > 0 and mark is None and "," in text and read_number(text) is not None and vote is None:
            problems[row, column] = f"{text!r} could be read two ways; set dataset.decimal to '.' or ','"
        elif (column > 0 or vote == ",") and mark == "," and read_number(text.translate(_EXCHANGE_MARKS)) is not None:
            converted[row][column] = text.translate(_EXCHANGE_MARKS)
        elif column > 0 and read_number(text) is not None:
            converted[row][column] = text
    return converted, problems


def _mark_shown_by(text: str) -> str | None:
    """The decimal mark that a cell can only have."""
    figures = _FIGURE.findall(text)
    if all(figure.isdigit() or _EITHER_WAY.fullmatch(figure) for figure in figures):
        return None
    if read_number(text) is not None:
        return "."
    return "," if read_number(text.translate(_EXCHANGE_MARKS)) is not None else None
