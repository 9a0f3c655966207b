"""A claims file's rows as records by header, before any of them is checked."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from routeprobe.config.settings import MAX_CLAIMS
from routeprobe.core.errors import InputError, quoted
from routeprobe.core.files import MAX_TEXT_BYTES, read_text
from routeprobe.data.sources.claims_file.values import Record, field_name, parse_json
from routeprobe.data.tables import typed_files
from routeprobe.data.tables.delimited import MAX_VALUES, SEPARATORS, OpenQuote, require_few_values, split_rows
from routeprobe.data.tables.findings import Findings
from routeprobe.data.tables.rows import Limits, Row, without_empty_columns

LIMITS = Limits(rows=MAX_CLAIMS, cells=MAX_VALUES // 3, size=MAX_TEXT_BYTES)
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_LIST_OF_OBJECTS = re.compile(r"\s*\[\s*\{")
_LIST_OF_OTHERS = re.compile(r"\s*\[\s*[^\s{\]]")
_OBJECTS_BY_LINE = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")  # `datasets` saves JSON Lines under the name .json.


class Required(NamedTuple):
    """The columns by which a file's header row is known."""

    columns: Sequence[Sequence[str]] = (("claim",), ("label",))
    """For each, the field names that it may have. Messages give the first."""
    advice: str = ""
    """What to do about a header that has other names."""

    def is_in(self, headers: Iterable[str]) -> bool:
        """Whether these headers name every column."""
        present = set(map(field_name, headers))
        return all(present.intersection(names) for names in self.columns)

    def __str__(self) -> str:
        return " and ".join(repr(names[0]) for names in self.columns)


CLAIM_COLUMNS = Required()


def read_records(
    path: Path, separator: str | None, findings: Findings, required: Required = CLAIM_COLUMNS
) -> Iterator[tuple[str, Record]]:
    """Each record, with the words that say where it stands."""
    suffix = path.suffix.lower()
    if suffix in JSON_SUFFIXES:
        return _json_records(path, findings, required)
    if suffix in (".csv", ".tsv", ".txt"):
        return _row_records(path, _delimited_rows(path, separator, required), findings, required)
    if suffix in typed_files.SUFFIXES:
        rows, notes = typed_files.read_typed(path, LIMITS, has_row_labels=False)
        for note in notes:
            findings.note("the claims' sheets", note)
        return _row_records(path, rows, findings, required)
    raise InputError(f"{path} should be a .csv, .tsv, .json, .jsonl, .xlsx or .parquet file")


def require_few_claims(path: Path, count: int) -> None:
    """Refuse a file with more claims than a study can take."""
    if count > MAX_CLAIMS:
        raise InputError(f"{path} has more than the limit of {MAX_CLAIMS:,} claims, counting each of its rows as one")


def _header_place(rows: list[Row], required: Required) -> int | None:
    return next((p for p, row in enumerate(rows) if required.is_in(row.cells)), None)


def _delimited_rows(path: Path, declared: str | None, required: Required) -> list[Row]:
    text = read_text(path)
    separators = "".join(dict.fromkeys(SEPARATORS + (declared or "")))
    require_few_values(path, max(map(text.count, separators)))
    widest: list[Row] = []
    fault = None
    for separator in filter(text.__contains__, separators):
        try:
            rows = split_rows(path, text, separator, LIMITS)
        except OpenQuote as error:
            fault = error
            continue
        if _header_place(rows, required) is not None:
            return rows
        widest = max(widest, rows[:1], key=lambda first: sum(len(row.cells) for row in first))
    if fault and not (widest and len(widest[0].cells) > 1):
        raise fault
    return widest


def _row_records(path: Path, rows: list[Row], findings: Findings, required: Required) -> Iterator[tuple[str, Record]]:
    if (start := _header_place(rows, required)) is None:
        first = rows[0].cells if rows else []
        found = f" Its first row is {quoted(', '.join(first), 120)}." if first else ""
        advice = required.advice if len(first) > 1 else ""
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            advice += " Only a workbook's first sheet is read."
        elif len(first) == 1 and path.suffix.lower() != ".parquet":
            advice = " If another character separates its cells, set dataset.separator."
        raise InputError(f"{path} has no header row with the columns {required}.{found}{advice}")
    (_, header), *body = without_empty_columns(rows[start:])
    last_named = max(place for place, name in enumerate(header) if name)
    for number, cells in body:
        where = f"{path}, row {number}"
        # Only past the last header is a cell a fault: unnamed columns before it hold row numbers or notes.
        if any(cells[last_named + 1 :]):
            what = "a cell has no header. Does a text with a comma lack its quotes?"
            findings.problem(f"{where}, column {last_named + 2}", what)
        else:
            padded = cells + [""] * (len(header) - len(cells))
            yield where, Record((name, cell) for name, cell in zip(header, padded, strict=False) if name)


def _json_records(path: Path, findings: Findings, required: Required) -> Iterator[tuple[str, Record]]:
    text = read_text(path)
    is_lines = _OBJECTS_BY_LINE.match(text) if path.suffix.lower() == ".json" else not _LIST_OF_OBJECTS.match(text)
    lines = _lines(path, text) if is_lines else []
    require_few_values(path, sum(map(text.count, ",[{")))
    if is_lines:
        values = [(where, _parsed(line, where, findings)) for where, line in lines]
    else:
        # A list of anything but objects is not worth parsing, and may be long.
        items = _items(path, None if _LIST_OF_OTHERS.match(text) else _parsed(text, str(path), findings), required)
        require_few_claims(path, len(items))
        values = [(f"{path}, row {number}", item) for number, item in enumerate(items, start=1)]
    for where, value in values:
        if isinstance(value, Record):
            yield where, value
        elif value is not ...:
            findings.problem(where, f"should be an object with {required}")


def _lines(path: Path, text: str) -> list[tuple[str, str]]:
    """The lines that hold something, with their places. The text is not split, as it may have millions."""
    lines, number, start = [], 1, 0
    for line in re.finditer(r"\S[^\n]*", text):
        number, start = number + text.count("\n", start, line.start()), line.start()
        lines.append((f"{path}, row {number}", line[0]))
        require_few_claims(path, len(lines))
    return lines


def _parsed(text: str, where: str, findings: Findings) -> object:
    """The value, or an ellipsis where the text is no JSON."""
    try:
        return parse_json(text)
    except ValueError as error:
        findings.problem(where, f"not valid JSON: {error}")
        return ...


def _items(path: Path, whole: object, required: Required) -> list[object]:
    """The claims of a JSON file: a list, one claim, or each column by row, as pandas saves by default."""
    if whole is ...:
        return []
    if type(whole) is list:
        return whole
    if isinstance(whole, Record) and type(logs := dict(whole).get("logs")) is list:
        return logs  # As lmms-eval wrote its samples before it took to JSON Lines.
    if isinstance(whole, Record) and any(field_name(name) in required.columns[0] for name, _ in whole):
        columns = [(name, column) for name, column in whole if isinstance(column, Record)]
        if len(columns) < len(whole):
            return [whole]
        require_few_claims(path, len(columns[0][1]))
        rows: dict[str, Record] = {}
        for name, column in columns:
            for row, value in column:
                rows.setdefault(row, Record()).append((name, value))
        return list(rows.values())
    raise InputError(f"{path} should be a JSON list of objects, or JSON Lines. In pandas, use orient='records'.")
