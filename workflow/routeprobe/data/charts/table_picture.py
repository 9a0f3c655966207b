"""A table drawn as a picture: a grid, with the header in grey."""

import io
import textwrap
from itertools import accumulate

from routeprobe.data.charts.spec import Undrawable, font_path, require_settable
from routeprobe.data.records import Table

MAX_ROWS, MAX_COLUMNS, MAX_CELL_LENGTH = 60, 20, 200
_FONT_SIZE, _LINE_HEIGHT, _PADDING, _WRAP = 16, 20, 8, 36


def require_picture(table: Table) -> None:
    """Refuse a table whose picture could not be read."""
    cells = [" ".join(cell.split()) for row in (table.columns, *table.rows) for cell in row]
    if len(table.rows) > MAX_ROWS or len(table.columns) > MAX_COLUMNS:
        raise Undrawable(f"a picture of a table holds at most {MAX_ROWS} rows and {MAX_COLUMNS} columns")
    if max(map(len, cells)) > MAX_CELL_LENGTH:
        raise Undrawable(f"a cell is longer than {MAX_CELL_LENGTH} characters")
    require_settable("".join(cells))


def table_png(table: Table) -> bytes:
    """The table's picture, as a PNG file."""
    from PIL import Image, ImageDraw, ImageFont

    font = ImageFont.truetype(font_path(), _FONT_SIZE, layout_engine=ImageFont.Layout.BASIC)
    rows = [[textwrap.wrap(cell, _WRAP) or [""] for cell in row] for row in (table.columns, *table.rows)]
    widths = [max(font.getlength(line) for cell in column for line in cell) for column in zip(*rows, strict=True)]
    lefts = list(accumulate((round(width) + 2 * _PADDING for width in widths), initial=_PADDING))
    tops = list(accumulate((_LINE_HEIGHT * max(map(len, row)) + _PADDING for row in rows), initial=_PADDING))
    image = Image.new("RGB", (lefts[-1] + _PADDING, tops[-1] + _PADDING), "white")
    pen = ImageDraw.Draw(image)
    for row, cells in enumerate(rows):
        for column, lines in enumerate(cells):
            box = (lefts[column], tops[row], lefts[column + 1], tops[row + 1])
            pen.rectangle(box, "white" if row else "#E4E4E4", "#777777")
            for number, line in enumerate(lines):
                pen.text((box[0] + _PADDING, box[1] + _PADDING // 2 + number * _LINE_HEIGHT), line, "black", font)
    content = io.BytesIO()
    image.save(content, "PNG")
    return content.getvalue()
