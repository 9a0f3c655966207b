"""A study's images by name, and how to get each one's bytes. A name is a hash of the bytes, or of what is drawn."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from routeprobe.config.conditions import TABLE
from routeprobe.core.digests import file_digest
from routeprobe.core.files import digest
from routeprobe.data.charts.spec import ChartSpec, Undrawable, chart_spec
from routeprobe.data.charts.table_picture import require_picture, table_png
from routeprobe.data.images import decode_image, open_header
from routeprobe.data.records import NO_TABLE, Table

DRAWN_PREFIX = "drawn-"
_SUFFIXES: dict[str | None, str] = {"PNG": "png", "WEBP": "webp"}
_PNG_END = b"IEND\xaeB`\x82"


class ImageFiles:
    """The images that a study has named so far. `makers` gives each one's bytes, so naming draws nothing."""

    def __init__(self, read: Callable[[str], bytes]) -> None:
        self.makers: dict[str, Callable[[], bytes]] = {}
        self.cell_counts: dict[str, int] = {}
        """For the drawn ones."""
        self.sizes: dict[str, tuple[int, int]] = {}
        """For the source's own, by their headers."""
        self._read = read
        self._copied: dict[str, str] = {}
        self._charts: dict[Table, ChartSpec | str] = {}

    def copied(self, reference: str) -> str:
        """The name of one of the source's own images."""
        if reference not in self._copied:
            content = self._read(reference)
            header = open_header(content, reference)
            name = f"{digest(content)}.{_SUFFIXES.get(header.format, 'jpg')}"
            self.sizes[name] = header.size
            self._copied[reference], self.makers[name] = name, partial(self._checked, reference)
        return self._copied[reference]

    def drawn(self, table: Table, style: str) -> str:
        """The name of the table's chart in this format, or of its picture."""
        chart = None if style == TABLE else self._chart(table)
        name = f"{DRAWN_PREFIX}{style}-{digest(chart or table.model_dump())}.png"
        self.makers[name] = partial(_chart_png, chart, style) if chart else partial(table_png, table)
        self.cell_counts[name] = len(table.rows) * len(table.columns)
        return name

    def why_undrawable(self, table: Table, style: str) -> str | None:
        """Why the table can't be drawn in this style, or None if it can."""
        if table == NO_TABLE:
            return "it has no table"
        if any(len(row) != len(table.columns) for row in table.rows):
            return "its rows differ in length"
        try:
            require_picture(table) if style == TABLE else self._chart(table)
        except Undrawable as reason:
            return str(reason)
        return None

    def _chart(self, table: Table) -> ChartSpec:
        if table not in self._charts:
            try:
                self._charts[table] = chart_spec(table)
            except Undrawable as reason:
                self._charts[table] = str(reason)
        if isinstance(found := self._charts[table], str):
            raise Undrawable(found)
        return found

    def _checked(self, reference: str) -> bytes:
        decode_image(content := self._read(reference), reference)
        return content


def is_whole(path: Path) -> bool:
    """Whether a file in the image folder was written to its end."""
    if not path.exists():
        return False
    return (
        path.read_bytes().endswith(_PNG_END) if path.name.startswith(DRAWN_PREFIX) else file_digest(path) == path.stem
    )


def _chart_png(chart: ChartSpec, style: str) -> bytes:
    from routeprobe.data.charts.draw import chart_png  # Matplotlib would slow every plan.

    return chart_png(chart, style)
