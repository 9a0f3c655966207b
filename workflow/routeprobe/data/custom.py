"""A user's own claims file. Every problem in it, and in the tables and images that it names, is reported at once."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from routeprobe.config.conditions import CHART_FORMATS
from routeprobe.config.settings import MAX_CLAIMS
from routeprobe.data.decimal_marks import with_decimal_points
from routeprobe.data.delimited import Row, read_rows
from routeprobe.data.images import MAX_IMAGE_BYTES, open_header
from routeprobe.data.records import Claim, Label, Table
from routeprobe.errors import InputError, raise_if_any
from routeprobe.files import read_text

MAX_TABLE_CELLS = 10_000
MAX_TEXT_LENGTH = 20_000
_SPELLINGS: dict[Label, str] = {
    "Supported": "supported supports support true yes 1 1.0",
    "Refuted": "refuted refutes refute false no 0 0.0",
}
_LABELS = {spelling: label for label, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_NOT_TEXT = re.compile("[\x00\ud800-\udfff]")
_INLINE = ("table_column_names", "table_content_values")
_FIELDS = {"id", "claim", "label", "group", "caption", "table_caption", "table", *_INLINE, *CHART_FORMATS}

Record = dict[str, Any]


def read_claims(path: str | os.PathLike[str], *, decimal: str | None = None) -> list[Claim]:
    """Read a CSV, TSV, JSON or JSON Lines claims file as records with `id`, `claim`, `label` and `group`.

    `decimal` ('.' or ',') settles table cells such as 1,234. A `ValueError` lists every problem found.
    """
    return _Reader(Path(path), decimal).claims()


def _field_name(header: str) -> str:
    return re.sub(r"[\s_-]+", "_", header.strip().lower())


def _as_text(value: object) -> str:
    return "" if value is None else str(value).strip()


class _Reader:
    def __init__(self, path: Path, decimal: str | None) -> None:
        self._path, self._decimal = path, decimal
        self._problems: list[str] = []
        self._table_files: dict[Path, Table | None] = {}
        self._checked_images: set[Path] = set()
        self._first_use: dict[str, str] = {}

    def claims(self) -> list[Claim]:
        records = list(self._records())
        if len(records) > MAX_CLAIMS:
            raise InputError(f"{self._path} has more than the limit of {MAX_CLAIMS:,} claims")
        claims = [self._claim(where, record, count) for count, (where, record) in enumerate(records, start=1)]
        raise_if_any("the claims can't be read", self._problems)
        if not claims:
            raise InputError(f"{self._path} holds no claims")
        return _with_default_groups([claim for claim in claims if claim])

    def _records(self) -> Iterator[tuple[str, Record]]:
        suffix = self._path.suffix.lower()
        if suffix in (".csv", ".tsv", ".txt"):
            return self._delimited_records()
        if suffix in (".json", ".jsonl", ".ndjson"):
            return self._json_records(is_lines=suffix != ".json")
        raise InputError(f"{self._path} should be a .csv, .tsv, .json or .jsonl file")

    def _delimited_records(self) -> Iterator[tuple[str, Record]]:
        rows = read_rows(self._path, lambda cells: {"claim", "label"} <= set(map(_field_name, cells)), MAX_CLAIMS)
        if not rows:
            raise InputError(f"{self._path} has no header row with the columns 'claim' and 'label'")
        header = rows[0].cells
        last_named = max(place for place, name in enumerate(header) if name)
        for number, cells in rows[1:]:
            where = f"{self._path}, row {number}"
            # Only past the last header is a cell a fault: unnamed columns before it hold row numbers or notes.
            if any(cells[last_named + 1 :]):
                self._problems.append(
                    f"{where}, column {last_named + 2}: a cell has no header. Does a text with a comma lack its quotes?"
                )
            else:
                yield where, self._named(list(zip(header, cells, strict=False)))

    def _json_records(self, is_lines: bool) -> Iterator[tuple[str, Record]]:
        text = read_text(self._path)
        if is_lines:
            lines = ((f"{self._path}, row {number}", line) for number, line in enumerate(text.split("\n"), start=1))
            values = [(where, self._parse_json(line, where)) for where, line in lines if line.strip()]
        elif isinstance(whole := self._parse_json(text, str(self._path)), list):
            values = [(f"{self._path}, row {number}", value) for number, value in enumerate(whole, start=1)]
        else:
            values = []
            if whole is not ...:
                self._problems.append(f"{self._path}: should be a JSON list of claims")
        for where, value in values:
            if isinstance(value, dict):
                yield where, value
            elif value is not ...:
                self._problems.append(f"{where}: should be an object with 'claim' and 'label'")

    def _parse_json(self, text: str, where: str) -> Any:
        try:
            # Numbers stay as typed: 1.10 is not 1.1.
            return json.loads(text, parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=self._named)
        except (ValueError, RecursionError) as error:
            self._problems.append(f"{where}: not valid JSON: {error}")
            return ...

    def _named(self, pairs: list[tuple[str, Any]]) -> Record:
        record: Record = {}
        for header, value in pairs:
            if (name := _field_name(header)) in record and name in _FIELDS:
                self._problems.append(f"{self._path}, column {name}: stands twice")
            record[name] = value
        return record

    def _claim(self, where: str, record: Record, count: int) -> Claim | None:
        text = {name: self._text(where, record, name) for name in _FIELDS.difference(_INLINE) if name in record}
        identifier = text.get("id", str(count))
        label = _LABELS.get(text.get("label", "").lower())
        for name, value in (("claim", text.get("claim")), ("id", identifier)):
            if not value:
                self._problems.append(f"{where}, column {name}: is empty")
        if label is None:
            self._problems.append(f"{where}, column label: {text.get('label', '')!r} is not Supported or Refuted")
        row = where.rpartition(", ")[2]
        if identifier and self._first_use.setdefault(identifier, row) != row:
            self._problems.append(f"{where}, column id: {identifier!r} repeats {self._first_use[identifier]}")
        table = self._table(where, record, text.get("table", ""))
        images = {name: self._image(f"{where}, column {name}", text[name]) for name in CHART_FORMATS if text.get(name)}
        if label is None or table is None:
            return None
        return Claim(
            id=identifier,
            claim=text.get("claim", ""),
            label=label,
            group=text.get("group", ""),
            table=table,
            caption=text.get("caption") or text.get("table_caption", ""),
            images=images,
        )

    def _text(self, where: str, record: Record, name: str) -> str:
        text = _as_text(record[name])
        if isinstance(record[name], list | dict):
            self._problems.append(f"{where}, column {name}: should be text")
        elif len(text) > MAX_TEXT_LENGTH:
            self._problems.append(f"{where}, column {name}: longer than the limit of {MAX_TEXT_LENGTH:,} characters")
        elif _NOT_TEXT.search(text):
            self._problems.append(f"{where}, column {name}: holds a NUL or half a character")
            return "?"
        return text

    def _beside(self, reference: str) -> Path:
        return self._path.parent / reference.replace("\\", "/")

    def _image(self, where: str, reference: str) -> str:
        path = self._beside(reference)
        if path not in self._checked_images:
            try:
                if path.stat().st_size > MAX_IMAGE_BYTES:
                    raise InputError(f"{path} is larger than the limit of {MAX_IMAGE_BYTES // 10**6} MB")
                open_header(path.read_bytes(), str(path))
                self._checked_images.add(path)
            except OSError as error:
                self._problems.append(f"{where}: the image {path} can't be read: {error.strerror}")
            except InputError as error:
                self._problems.append(f"{where}: {error}")
        return str(path)

    def _table(self, where: str, record: Record, reference: str) -> Table | None:
        if reference:
            path = self._beside(reference)
            try:
                if path not in self._table_files:
                    rows = read_rows(path, _is_table_header, MAX_TABLE_CELLS)
                    self._table_files[path] = self._checked_table(str(path), rows)
                return self._table_files[path]
            except InputError as error:
                self._problems.append(f"{where}, column table: {error}")
        elif all(record.get(name) for name in _INLINE):
            # In a CSV file, each inline field is a cell that holds JSON.
            columns, body = (
                self._parse_json(value, f"{where}, column {name}") if isinstance(value := record[name], str) else value
                for name in _INLINE
            )
            if isinstance(body, list) and all(isinstance(cells, list) for cells in [columns, *body]):
                rows = [Row(number, list(map(_as_text, cells))) for number, cells in enumerate([columns, *body])]
                return self._checked_table(f"{where}, column {_INLINE[1]}", rows)
            self._problems.append(f"{where}: {_INLINE[0]} should be a list, and {_INLINE[1]} a list of lists")
        else:
            self._problems.append(f"{where}, column table: is empty; give a file, or {' and '.join(_INLINE)}")
        return None

    def _checked_table(self, name: str, rows: Sequence[Row]) -> Table | None:
        if len(rows) < 2:
            self._problems.append(f"{name}: a table needs a header and a row, in two or more columns")
            return None
        if sum(len(row.cells) for row in rows) > MAX_TABLE_CELLS:
            self._problems.append(f"{name}: more than the limit of {MAX_TABLE_CELLS:,} cells")
            return None
        if any(_NOT_TEXT.search(cell) for row in rows for cell in row.cells):
            self._problems.append(f"{name}: a cell holds a NUL or half a character")
            return None
        header, body = rows[0].cells, rows[1:]
        ragged = [row for row in body if len(row.cells) != len(header)]
        for number, cells in ragged:
            column = min(len(cells), len(header)) + 1
            self._problems.append(
                f"{name}, row {number}, column {column}: {len(cells)} cells under {len(header)} headers"
            )
        converted, unclear = with_decimal_points([row.cells for row in body], self._decimal)
        for (row, column), problem in unclear.items():
            self._problems.append(f"{name}, row {body[row].number}, column {column + 1}: {problem}")
        return None if ragged else Table(columns=tuple(header), rows=tuple(map(tuple, converted)))


def _is_table_header(cells: list[str]) -> bool:
    # A title fills the first cell alone, while a header may leave only that one empty.
    return any(cells[1:])


def _with_default_groups(claims: list[Claim]) -> list[Claim]:
    """A claim with no group joins the other claims on its table."""
    taken = {claim.group for claim in claims}
    groups = {claim.table: claim.group for claim in reversed(claims) if claim.group}
    for claim in claims:
        if claim.table not in groups:
            name = f"table {len(groups) + 1}"
            while name in taken:
                name += "'"
            groups[claim.table] = name
    return [claim.model_copy(update={"group": claim.group or groups[claim.table]}) for claim in claims]
