"""A user's own claims file. Every problem in it, and in the tables and images that it names, is reported at once."""

import difflib
import json
import os
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from routeprobe.answers.binary import Label
from routeprobe.config.conditions import CHART_FORMATS
from routeprobe.config.settings import MAX_CLAIMS
from routeprobe.core.errors import InputError, counted, quoted
from routeprobe.core.files import digest
from routeprobe.data.cells import NOT_TEXT, StoredNumber
from routeprobe.data.images import MAX_IMAGE_BYTES, open_header
from routeprobe.data.records import NO_TABLE, Claim, Table
from routeprobe.data.sources.claim_records import Record, field_name, parse_json, read_records
from routeprobe.data.sources.groups import with_default_groups
from routeprobe.data.tables.findings import Findings, without_particulars
from routeprobe.data.tables.reading import MAX_TABLE_CELLS, checked_table, table_file_layout
from routeprobe.data.tables.rows import Row
from routeprobe.data.tables.table_layout import Layout

MAX_TEXT_LENGTH = 20_000
_SPELLINGS: dict[Label, str] = {
    "Supported": "supported supports support true yes 1 1.0",
    "Refuted": "refuted refutes refute false no 0 0.0",
}
_LABELS = {spelling: label for label, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_INLINE = ("table_column_names", "table_content_values")
_FIELDS = ("claim", "label", "group", "caption", *CHART_FORMATS, "table", "id", "table_caption", *_INLINE)


class ReadOptions(NamedTuple):
    decimal: str | None = None
    separator: str | None = None
    skip_labels: Sequence[str] = ()
    image_columns: Sequence[str] = ()
    text_columns: Sequence[str] = ()
    other_columns: Sequence[str] = ()
    needs_table: bool = False


class ClaimsFile(NamedTuple):
    claims: list[Claim]
    notes: list[str]
    """Sentences for the user about what was left out or filled in."""


def read_claims(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    separator: str | None = None,
    skip_labels: Sequence[str] = (),
) -> list[Claim]:
    """Read a CSV, TSV, JSON, JSON Lines, Excel or Parquet file as records with `id`, `claim`, `label` and `group`.

    `decimal` ('.' or ',') settles table cells such as 1,234, and `separator` is the character between a table file's
    cells. Claims with one of the `skip_labels` are left out. A `ValueError` lists every problem found.
    """
    labels = [skip_labels] if isinstance(skip_labels, str) else skip_labels
    return read_claims_file(path, ReadOptions(decimal, separator, labels)).claims


def read_claims_file(path: str | os.PathLike[str], options: ReadOptions) -> ClaimsFile:
    if options.decimal not in (None, ".", ","):
        raise InputError(f"dataset.decimal should be '.' or ',', not {options.decimal!r}")
    separator = "\t" if options.separator == r"\t" else options.separator  # YAML's single quotes leave it so.
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"dataset.separator should be one character, and no quote or line break: {separator!r}")
    return _Reader(Path(path), options._replace(separator=separator)).read()


def _as_text(value: object) -> str:
    if isinstance(value, StoredNumber):
        return value
    if isinstance(value, list):
        return json.dumps(_plain(value), ensure_ascii=False)
    return "" if value is None else str(value).strip()


def _plain(value: object) -> object:
    if isinstance(value, Record):
        return {name: _plain(item) for name, item in value}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _listed(headers: Sequence[str]) -> str:
    return ", ".join(headers[:30]) + (f" and {len(headers) - 30:,} more" if len(headers) > 30 else "")


def _with_nearest(header: str, unused: Sequence[str]) -> str:
    name = field_name(header)
    words = set(name.split("_"))
    sharing = [known for known in unused if known in words - {"id"} or name in known.split("_")]
    nearest = sharing or difflib.get_close_matches(name, unused, n=1, cutoff=0.7)
    return quoted(header) + (f" (did you mean {nearest[0]!r}?)" if nearest else "")


class _Reader:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._options = path, options
        self._named = [*options.image_columns, *options.text_columns, *options.other_columns]
        self._known = {*_FIELDS, *map(field_name, self._named)}
        self._findings = Findings()
        self._table_files: dict[Path, Table | InputError | None] = {}
        self._inline_tables: dict[str, Table | None] = {}
        self._image_digests: dict[str, str] = {}
        self._first_use: dict[str, str] = {}
        self._unknown_labels: dict[str, None] = {}

    def read(self) -> ClaimsFile:
        records = list(read_records(self._path, self._options.separator, self._findings))
        if len(records) > MAX_CLAIMS:
            raise InputError(f"{self._path} has more than the limit of {MAX_CLAIMS:,} claims")
        headers = list(dict.fromkeys(header.strip() for _, record in records for header, _ in record))
        if records:
            self._check_columns(headers)
        to_skip = {field_name(str(label)): str(label) for label in self._options.skip_labels}
        skipped: Counter[str] = Counter()
        claims = []
        for count, (where, record) in enumerate(records, start=1):
            fields = self._fields(record)
            if (label := field_name(_as_text(fields.get("label")))) in to_skip:
                skipped[label] += 1
            elif claim := self._claim(where, record, fields, count):
                claims.append(claim)
        self._findings.raise_if_any("the claims can't be read")
        if not claims:
            raise InputError(f"{self._path} holds no claims{' but those of dataset.skip_labels' if skipped else ''}")
        notes = [
            f"dataset.skip_labels left out {counted(skipped[name], 'claim')} labelled {quoted(label)}."
            for name, label in to_skip.items()
        ]
        grouped = with_default_groups(claims, [self._evidence(claim) for claim in claims])
        return ClaimsFile(grouped, notes + self._findings.notes())

    def _check_columns(self, headers: list[str]) -> None:
        present = set(map(field_name, headers))
        wanted = ["claim", "label", *self._named]
        if self._options.needs_table and present.isdisjoint(_INLINE):
            wanted.append("table")
        if lacking := [repr(name) for name in dict.fromkeys(wanted) if field_name(name) not in present]:
            raise InputError(f"{self._path} has no column {' or '.join(lacking)}. Its columns are: {_listed(headers)}.")
        in_use = present if present.isdisjoint(_INLINE) else present | {"table"}
        unused = [name for name in _FIELDS if name not in in_use]
        if unknown := [_with_nearest(header, unused) for header in headers if field_name(header) not in self._known]:
            sentence = f"These columns of {self._path} are kept as text, and no setting uses them: {_listed(unknown)}."
            self._findings.note("columns", sentence)

    def _fields(self, record: Record) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for header, value in record:
            if (name := field_name(header)) in self._known:
                if name in fields:
                    self._findings.problem(f"{self._path}, column {name}", "stands twice")
                fields[name] = value
        return fields

    def _claim(self, where: str, record: Record, fields: dict[str, Any], count: int) -> Claim | None:
        def text(name: str) -> str:
            return self._text(f"{where}, column {name}", fields.get(field_name(name)))

        identifier = text("id") if "id" in fields else str(count)
        for name, value in (("claim", fields.get("claim")), ("id", fields.get("id", count))):
            if not _as_text(value):
                self._findings.problem(f"{where}, column {name}", "is empty")
        row = where.rpartition(", ")[2]
        if identifier and self._first_use.setdefault(identifier, row) != row:
            self._findings.problem(f"{where}, column id", f"{quoted(identifier)} repeats {self._first_use[identifier]}")
        label = self._label(f"{where}, column label", text("label"))
        # A column called `table` may hold the user's pictures of tables.
        is_picture = "table" in map(field_name, self._options.image_columns) and not self._options.needs_table
        table = self._table(where, fields, "" if is_picture else text("table"))
        images = {
            name: self._image(f"{where}, column {name}", reference)
            for name in (*CHART_FORMATS, *self._options.image_columns)
            if (reference := text(name))
        }
        # What the model never sees needs no checks: it only has to be fit to write out.
        kept = [(header.strip(), value) for header, value in record if field_name(header) not in self._known]
        kept += [(name, fields.get(field_name(name))) for name in self._options.other_columns]
        columns = {NOT_TEXT.sub("\ufffd", name): NOT_TEXT.sub("\ufffd", _as_text(value)) for name, value in kept}
        columns |= {name: text(name) for name in self._options.text_columns}
        claim, group, caption = text("claim"), text("group"), text("caption") or text("table_caption")
        if label is None or table is None:
            return None
        return Claim(
            id=identifier,
            claim=claim,
            label=label,
            group=group,
            table=table,
            caption=caption,
            columns=columns,
            images=images,
        )

    def _text(self, where: str, value: object) -> str:
        if isinstance(value, list):
            self._findings.problem(where, "should be text, not a list or an object")
        elif len(text := str(_as_text(value))) > MAX_TEXT_LENGTH:
            self._findings.problem(where, f"longer than the limit of {MAX_TEXT_LENGTH:,} characters")
        elif NOT_TEXT.search(text):
            self._findings.problem(where, "holds a NUL or half a character")
        else:
            return text
        return ""

    def _label(self, where: str, text: str) -> Label | None:
        if not text:
            self._findings.problem(where, "is empty")
            return None
        if (label := _LABELS.get(text.lower())) is None:
            # A third label gets a line of its own. A column of something else would give hundreds.
            if len(self._unknown_labels) < 5:
                self._unknown_labels[text] = None
            what = (
                f"{quoted(text)} is not Supported or Refuted; to leave such claims out, list it in dataset.skip_labels"
            )
            self._findings.problem(where, what, kind=what if text in self._unknown_labels else None)
        return label

    def _evidence(self, claim: Claim) -> list[Hashable]:
        images = [("image", self._image_digests[path]) for path in claim.images.values()]
        return [*images, *(("text", text) for name in self._options.text_columns if (text := claim.columns[name]))]

    def _beside(self, where: str, reference: str) -> Path | None:
        name = reference.replace("\\", "/")
        if "\n" in name or name.startswith(("{", "[[", "<")) or max(len(p.encode()) for p in name.split("/")) > 255:
            self._findings.problem(where, f"should name a file, and holds {quoted(reference)}")
        elif "://" in name:
            self._findings.problem(where, f"{quoted(reference)} is an address; download the file and give its path")
        else:
            return self._path.parent / name
        return None

    def _file_problem(self, where: str, path: Path, message: str) -> None:
        self._findings.problem(where, message, kind=without_particulars(message.replace(str(path), "")))

    def _image(self, where: str, reference: str) -> str:
        path = self._beside(where, reference)
        if path and str(path) not in self._image_digests:
            try:
                if path.stat().st_size > MAX_IMAGE_BYTES:
                    raise InputError(f"{path} is larger than the limit of {MAX_IMAGE_BYTES // 10**6} MB")
                open_header(content := path.read_bytes(), str(path))
                self._image_digests[str(path)] = digest(content)
            except OSError as error:
                self._file_problem(where, path, f"the image {path} can't be read: {error.strerror}")
            except InputError as error:
                self._file_problem(where, path, str(error))
        return str(path)

    def _table(self, where: str, fields: dict[str, Any], reference: str) -> Table | None:
        if reference:
            return self._table_file(f"{where}, column table", reference)
        given = [name for name in _INLINE if fields.get(name) not in (None, "", [], "[]")]
        if len(given) == len(_INLINE):
            return self._inline_table(where, fields)
        if given:
            self._findings.problem(f"{where}, column {given[0]}", f"a table needs both {' and '.join(_INLINE)}")
        elif not self._options.needs_table:
            return NO_TABLE
        elif not _as_text(fields.get("table")):  # Otherwise it has been refused as no text.
            self._findings.problem(f"{where}, column table", f"is empty; give a file, or {' and '.join(_INLINE)}")
        return None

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

    def _inline_table(self, where: str, fields: dict[str, Any]) -> Table | None:
        # In a CSV file, each inline field is a cell that holds JSON.
        columns, body = (
            parse_json(value, f"{where}, column {name}", self._findings) if isinstance(value, str) else value
            for name, value in ((name, fields[name]) for name in _INLINE)
        )
        if columns is ... or body is ...:
            return None
        if type(body) is not list or any(type(cells) is not list for cells in [columns, *body]):
            self._findings.problem(where, f"{_INLINE[0]} should be a list, and {_INLINE[1]} a list of lists")
            return None
        name = f"{where}, inline table"
        if sum(map(len, body)) > MAX_TABLE_CELLS:  # Before any cell is looked at, as there may be millions.
            self._findings.problem(name, f"more than the limit of {MAX_TABLE_CELLS:,} cells")
            return None
        rows = [Row(number, list(map(_as_text, cells))) for number, cells in enumerate([columns, *body])]
        # The claims on one table each repeat it, and its findings should count once.
        if (key := digest(rows)) not in self._inline_tables:
            self._inline_tables[key] = checked_table(name, Layout([], rows), self._options.decimal, self._findings)
        return self._inline_tables[key]
