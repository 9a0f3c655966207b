"""The tables and images that a claims file names or holds."""

from pathlib import Path

from routeprobe.core.errors import InputError, quoted
from routeprobe.core.files import digest
from routeprobe.data.cells import StoredImage
from routeprobe.data.images import open_header, require_small
from routeprobe.data.records import NO_TABLE, Table
from routeprobe.data.sources.claims_file.columns import INLINE_TABLE
from routeprobe.data.sources.claims_file.options import ReadOptions
from routeprobe.data.sources.claims_file.printed_lists import parse_list
from routeprobe.data.sources.claims_file.values import as_text
from routeprobe.data.tables.findings import Findings, without_particulars
from routeprobe.data.tables.reading import MAX_TABLE_CELLS, checked_table, table_file_layout
from routeprobe.data.tables.rows import Row
from routeprobe.data.tables.table_layout import Layout


class Evidence:
    """A reader of the claims' tables and images, which reads each one once and adds its problems to the findings."""

    def __init__(self, folder: Path, options: ReadOptions, findings: Findings) -> None:
        self.image_digests: dict[str, str] = {}
        """By the reference that `image` returned."""
        self.stored_images: dict[str, bytes] = {}
        """Those that lie inside the claims file, by the place of their first use."""
        self._first_use: dict[str, str] = {}
        self._folder, self._options, self._findings = folder, options, findings
        self._table_files: dict[Path, Table | InputError | None] = {}
        self._inline_tables: dict[str, Table | None] = {}

    def image(self, where: str, cell: str) -> str:
        """A reference to the image that a cell names or holds: its path, or its first place in the claims file."""
        if isinstance(cell, StoredImage):
            return self._stored_image(where, cell)
        path = self._beside(where, cell)
        if path and str(path) not in self.image_digests:
            try:
                require_small(path.stat().st_size, str(path))
                open_header(content := path.read_bytes(), str(path))
                self.image_digests[str(path)] = digest(content)
            except OSError as error:
                self._file_problem(where, path, f"the image {path} can't be read: {error.strerror}")
            except InputError as error:
                self._file_problem(where, path, str(error))
        return str(path)

    def table(self, where: str, fields: dict[str, object], file: str) -> Table | None:
        """The table in the file, or else in the claim's own fields. None where it has a problem."""
        if file:
            return self._table_file(f"{where}, column table", file)
        given = [name for name in INLINE_TABLE if fields.get(name) not in (None, "", [], "[]")]
        if len(given) == len(INLINE_TABLE):
            return self._inline_table(where, fields)
        both = " and ".join(INLINE_TABLE)
        if given:
            self._findings.problem(f"{where}, column {given[0]}", f"a table needs both {both}")
        elif not self._options.needs_table:
            return NO_TABLE
        elif not as_text(fields.get("table")):  # Otherwise it has been refused as no text.
            self._findings.problem(f"{where}, column table", f"is empty; give a file, or {both}")
        return None

    def _stored_image(self, where: str, cell: StoredImage) -> str:
        if cell not in self._first_use:
            reference = self._first_use[cell] = f"{where} {cell}"
            self.stored_images[reference], self.image_digests[reference] = cell.content, digest(cell.content)
            try:
                require_small(len(cell.content), "it")
                open_header(cell.content, "it")
            except InputError as error:
                self._findings.problem(where, str(error))
        return self._first_use[cell]

    def _beside(self, where: str, reference: str) -> Path | None:
        name = reference.replace("\\", "/")
        if name.startswith("{'bytes'"):
            self._findings.problem(where, "holds an image that was printed as text; save the claims as Parquet")
        elif "\n" in name or name.startswith(("{", "[[", "<")) or max(len(p.encode()) for p in name.split("/")) > 255:
            self._findings.problem(where, f"should name a file, and holds {quoted(reference)}")
        elif "://" in name:
            self._findings.problem(where, f"{quoted(reference)} is an address; download the file and give its path")
        else:
            return self._folder / name
        return None

    def _file_problem(self, where: str, path: Path, message: str) -> None:
        self._findings.problem(where, message, kind=without_particulars(message.replace(str(path), "")))

    def _table_file(self, where: str, reference: str) -> Table | None:
        if (path := self._beside(where, reference)) is None:
            return None
        if path not in self._table_files:
            try:
                layout = table_file_layout(path, self._options.separator, self._findings)
                self._table_files[path] = checked_table(str(path), layout, self._options.decimal, self._findings)
            except InputError as error:
                self._table_files[path] = InputError(str(error))  # Its traceback would keep the file's text alive.
        if isinstance(table := self._table_files[path], InputError):
            self._file_problem(where, path, str(table))
            return None
        return table

    def _inline_table(self, where: str, fields: dict[str, object]) -> Table | None:
        columns, body = (self._listed(f"{where}, column {name}", fields[name]) for name in INLINE_TABLE)
        if columns is ... or body is ...:
            return None
        if type(columns) is not list or type(body) is not list or any(type(cells) is not list for cells in body):
            self._findings.problem(where, "{} should be a list, and {} a list of lists".format(*INLINE_TABLE))
            return None
        name = f"{where}, inline table"
        if max(len(body), sum(map(len, body))) > MAX_TABLE_CELLS:  # Before any cell is looked at.
            self._findings.problem(name, f"more than the limit of {MAX_TABLE_CELLS:,} cells")
            return None
        rows = [Row(number, list(map(as_text, cells))) for number, cells in enumerate([columns, *body])]
        # The claims on one table each repeat it, and its findings should count once.
        if (key := digest(rows)) not in self._inline_tables:
            self._inline_tables[key] = checked_table(name, Layout([], rows), self._options.decimal, self._findings)
        return self._inline_tables[key]

    def _listed(self, where: str, value: object) -> object:
        """A field's list, which a CSV file holds as text. An ellipsis where that text can't be read."""
        if not isinstance(value, str):
            return value
        try:
            return parse_list(value, MAX_TABLE_CELLS)
        except ValueError as error:
            self._findings.problem(where, str(error))
            return ...
