"""A typeset table as booktabs LaTeX that fits the full width of a two-column paper at \\footnotesize.

Nothing is scaled. Headings and text are wrapped, then intervals go under their values, and at last the columns are
dealt over several parts. Lines are broken here, by the font's widths, so that booktabs is the only package needed.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import inf
from typing import NamedTuple

from routeprobe.core.latex import escape_latex
from routeprobe.outputs.typeset import Typeset

_LINE_POINTS = 455  # ACL's \textwidth.
_PADDING_POINTS = 3
_LINES_PER_FLOAT = 42
_FLOATS_IN_A_ROW = 16  # LaTeX stops with an error once 52 floats wait for a page, or 18 before its 2015 release.
_LAYOUTS = [(False, points) for points in (inf, 150, 110, 75)] + [(True, points) for points in (inf, 150, 110, 75, 50)]
"""In the order in which they are tried: whether intervals go under their values, and the width of a column of text."""
_LONGEST_WORD_POINTS = 90
# Upper bounds in ems for Computer Modern at 9 points, which is wider than Times. Any other character counts 1.06.
_EMS = {
    character: ems
    for characters, ems in {
        " ": 0.35,
        ".,:;'![]il": 0.29,
        "()-fjrstI": 0.41,
        "0123456789acegoz/*–†": 0.52,
        "bdhknpquvxyJS": 0.58,
        "ABCDEFGHKLNOPQRTUVXYZ+−<>=w_": 0.81,
        "m%&#": 0.86,
    }.items()
    for character in characters
}
Lines = list[str]


class _Column(NamedTuple):
    is_text: bool
    heading: Lines
    cells: list[Lines]

    @property
    def width(self) -> float:
        return 2 * _PADDING_POINTS + max(_width(line) for lines in (self.heading, *self.cells) for line in lines)


def as_latex(name: str, table: Typeset) -> str:
    """Return one `table*` float, or several where the table is too long for a page."""
    models = [model for model, rows in table.blocks for _ in rows]
    floats: list[list[str]] = [[]]
    room = _LINES_PER_FLOAT
    for columns in _parts(table, range(len(table.headings))):
        for tabular, height in _tabulars(columns, models):
            if floats[-1] and height > room:
                floats.append([])
                room = _LINES_PER_FLOAT
            floats[-1].append(tabular)
            room -= height

    lines = []
    for number, tabulars in enumerate(floats):
        if number and number % _FLOATS_IN_A_ROW == 0:
            lines.append(r"\clearpage")
        caption = f"{table.title}, continued." if number else " ".join([f"{table.title}.", table.caption, *table.notes])
        lines += [r"\begin{table*}[tp]", rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{_PADDING_POINTS}pt}}"]
        lines += ["\n\\par\\medskip\n".join(tabulars), rf"\caption{{{escape_latex(caption)}}}"]
        if number == 0:
            lines.append(rf"\label{{tab:{name.replace('_', '-')}}}")
        lines += [r"\end{table*}", ""]
    return "\n".join(lines)


def _parts(table: Typeset, places: Sequence[int]) -> list[list[_Column]]:
    """Lay out these columns in as few parts as fit the line. Each part repeats the leading columns of text."""
    for stacks_intervals, text_points in _LAYOUTS:
        columns = [_column(table, place, stacks_intervals, text_points) for place in places]
        if sum(column.width for column in columns) <= _LINE_POINTS:
            return [columns]
    leading = next((count for count, place in enumerate(places) if not table.is_text[place]), 1)
    names, values = places[:leading], places[leading:]
    if len(values) < 2:
        return [columns]
    middle = (len(values) + 1) // 2
    return _parts(table, [*names, *values[:middle]]) + _parts(table, [*names, *values[middle:]])


def _column(table: Typeset, place: int, stacks_intervals: bool, text_points: float) -> _Column:
    texts = [row[place] for _, rows in table.blocks for row in rows]
    if table.is_text[place]:
        cells = [_wrapped(text, text_points) for text in texts]
    else:
        cells = [re.split(r" (?=\[)", text) if stacks_intervals else [text] for text in texts]
    widest = max((_width(line) for lines in cells for line in lines), default=0)
    # A heading may always take the room of a short phrase, so that "Holm p" stays on one line.
    return _Column(table.is_text[place], _wrapped(table.headings[place], max(widest, 36)), cells)


def _tabulars(columns: list[_Column], models: list[str]) -> Iterator[tuple[str, int]]:
    """Yield the rows as `tabular`s that each fit a page, with their heights in lines."""
    alignment = "".join("l" if column.is_text else "r" for column in columns)
    head = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", _row(columns, [c.heading for c in columns], "b")]
    head_height = 2 + max(len(column.heading) for column in columns)  # The rules take about two lines.

    def closed(body: list[str]) -> str:
        return "\n".join([*head, *body, r"\bottomrule", r"\end{tabular}"])

    body: list[str] = []
    height = head_height
    for number, model in enumerate(models):
        cells = [column.cells[number] for column in columns]
        if body and height + max(map(len, cells)) > _LINES_PER_FLOAT:
            yield closed(body), height
            body, height = [], head_height
        if not body or model != models[number - 1]:
            # Italic letters are wider than those that are counted.
            name = _wrapped(model, 0.85 * _LINE_POINTS) if model else []
            body.append(r"\midrule")
            body += [rf"\multicolumn{{{len(cells)}}}{{l}}{{\textit{{{escape_latex(line)}}}}} \\" for line in name]
            height += len(name)
        body.append(_row(columns, cells, "t"))
        height += max(map(len, cells))
    yield closed(body), height


def _row(columns: list[_Column], cells: list[Lines], position: str) -> str:
    def cell(column: _Column, lines: Lines) -> str:
        # After a line break, LaTeX would read a leading bracket or star as an option.
        escaped = [f"{{{escape_latex(line)}}}" if line.startswith(("[", "*")) else escape_latex(line) for line in lines]
        if len(escaped) == 1:
            return escaped[0]
        stacked, side = r" \\ ".join(escaped), "l" if column.is_text else "r"
        return rf"\begin{{tabular}}[{position}]{{@{{}}{side}@{{}}}}{stacked}\end{{tabular}}"

    return " & ".join(map(cell, columns, cells)) + r" \\"


def _wrapped(text: str, points: float) -> Lines:
    """Break after spaces, hyphens, underscores and slashes, and within a word only where it is very long."""
    lines = [""]
    for word in re.split(r"(?<=[ _/-])", text):
        for piece in word if _width(word) > max(points, _LONGEST_WORD_POINTS) else [word]:
            if lines[-1] and _width((lines[-1] + piece).rstrip()) > points:
                lines.append("")
            lines[-1] += piece
    return [line.strip() for line in lines]


@lru_cache(maxsize=4096)  # Every layout that is tried measures the same words.
def _width(text: str) -> float:
    """Return an upper bound in points."""
    return 9 * sum(_EMS.get(character, 1.06) for character in text)
