"""What reading a file of claims and a file of questions have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, NamedTuple

from routeprobe.core.errors import InputError, counted, quoted
from routeprobe.data.cells import NOT_TEXT, StoredImage
from routeprobe.data.records import NO_TABLE, Claim
from routeprobe.data.sources.claims_file.columns import check_columns, headers_of, known_fields
from routeprobe.data.sources.claims_file.evidence import Evidence
from routeprobe.data.sources.claims_file.groups import with_default_groups
from routeprobe.data.sources.claims_file.options import ReadOptions
from routeprobe.data.sources.claims_file.records import read_records, require_few_claims
from routeprobe.data.sources.claims_file.renaming import Subject, file_columns, renamed
from routeprobe.data.sources.claims_file.values import Record, as_text, checked_text, field_name
from routeprobe.data.tables.findings import Findings

Fields = dict[str, object]
"""A row's values by field name."""


class ClaimsFile(NamedTuple):
    """What a file of claims or questions holds."""

    claims: list[Claim]
    notes: list[str]
    """Sentences for the user about what was left out or filled in."""
    stored_images: dict[str, bytes]
    """The images that lie inside the file, by the reference that their claims give."""

    def read_image(self, reference: str) -> bytes:
        """The bytes of an image that a claim names."""
        return self.stored_images.get(reference) or Path(reference).read_bytes()


class FileReader(ABC):
    """One reading of a user's file. Every problem in it, and in the files that it names, is raised at once."""

    subject: ClassVar[Subject]

    def __init__(self, path: Path, options: ReadOptions) -> None:
        if options.decimal not in (None, ".", ","):
            raise InputError(f"dataset.decimal should be '.' or ',', not {options.decimal!r}")
        separator = "\t" if options.separator == r"\t" else options.separator  # YAML's single quotes leave it so.
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise InputError(f"dataset.separator should be one character, and no quote or line break: {separator!r}")
        self._path, self._options = path, options._replace(separator=separator)
        self._findings = Findings()
        self._evidence = Evidence(path.parent, self._options, self._findings)
        self._columns: dict[str, str] = {}
        """By field name, the file's column where it is called otherwise."""
        self._known: set[str] = set()
        self._first_use: dict[str, str] = {}

    def read(self) -> ClaimsFile:
        """The file's rows, with notes for the user."""
        with suppress(MemoryError):
            return self._read()
        raise InputError(f"{self._path} is too large to read in the memory that this process may use")

    @abstractmethod
    def _particulars(self, where: str, fields: Fields) -> Fields:
        """The fields of the row's `Claim` that claims and questions read differently, such as its label and images."""

    @abstractmethod
    def _settled(self, claims: list[Claim], records: list[Record]) -> list[Claim]:
        """The rows, with what only the whole file can tell."""

    def _read(self) -> ClaimsFile:
        noun, records = self.subject.wording, self._records()
        to_skip = {field_name(str(label)): str(label) for label in self._options.skip_labels}
        skipped: Counter[str] = Counter()
        claims = []
        for count, (where, record) in enumerate(records, start=1):
            fields = self._fields(record)
            if to_skip and (label := field_name(self._label_text(fields))) in to_skip:
                skipped[label] += 1
            else:
                claims.append(self._claim(where, record, fields, count))
        claims = self._settled(claims, [record for _, record in records])
        self._findings.raise_if_any(f"the {noun}s can't be read")
        if not claims:
            raise InputError(f"{self._path} holds no {noun}s{' but those of dataset.skip_labels' if skipped else ''}")
        notes = [
            f"dataset.skip_labels left out {counted(skipped[name], noun)} labelled {quoted(label)}."
            for name, label in to_skip.items()
        ]
        grouped = with_default_groups(claims, [self._shown_beside_table(claim) for claim in claims])
        return ClaimsFile(grouped, notes + self._findings.notes(), self._evidence.stored_images)

    def _records(self) -> list[tuple[str, Record]]:
        """Each row with its place, under routeprobe's names for its columns."""
        path, options = self._path, self._options
        found = list(read_records(path, options.separator, self._findings, self.subject.required(options.columns)))
        require_few_claims(path, len(found))
        if not found:
            return []
        self._columns = file_columns(path, headers_of([record for _, record in found]), self.subject, options.columns)
        records = renamed([record for _, record in found], self._columns, options.named_columns)
        self._known = known_fields(headers_of(records), self.subject, options)
        check_columns(path, records, self.subject, options, self._findings)
        return [(where, record) for (where, _), record in zip(found, records, strict=True)]

    def _fields(self, record: Record) -> Fields:
        fields: Fields = {}
        for header, value in record:
            if (name := field_name(header)) in self._known:
                if name in fields:
                    self._findings.problem(self._cell(str(self._path), name), "stands twice")
                fields[name] = value
        return fields

    def _label_text(self, fields: Fields) -> str:
        return as_text(fields.get(self.subject.label))

    def _claim(self, where: str, record: Record, fields: Fields, count: int) -> Claim:
        """The row as a record, which is sound only if the findings stay empty."""

        def text(name: str, is_needed: bool = False) -> str:
            return self._text(where, fields, name, is_needed)

        wording = text(self.subject.wording, is_needed=True)
        identifier = text("id", is_needed=True) if "id" in fields else str(count)
        row = where.rpartition(", ")[2]
        if identifier and self._first_use.setdefault(identifier, row) != row:
            what = f"{quoted(identifier)} repeats {self._first_use[identifier]}"
            self._findings.problem(self._cell(where, "id"), what)
        particulars = self._particulars(where, fields)
        # A column called `table` may hold the user's pictures of tables.
        is_picture = "table" in map(field_name, self._options.image_columns) and not self._options.needs_table
        table = self._evidence.table(where, fields, "" if is_picture else text("table"))
        # What the model never sees needs no checks: it only has to be fit to write out.
        kept = [(header.strip(), value) for header, value in record if field_name(header) not in self._known]
        kept += [(name, fields.get(field_name(name))) for name in self._options.other_columns]
        columns = {NOT_TEXT.sub("\ufffd", name): NOT_TEXT.sub("\ufffd", as_text(value)) for name, value in kept}
        columns |= {name: text(name) for name in self._options.text_columns}
        group, caption = text("group"), text("caption") or text("table_caption")
        shared = {"id": identifier, "claim": wording, "group": group, "caption": caption, "columns": columns}
        return Claim.model_validate(shared | {"table": table or NO_TABLE} | particulars)

    def _cell(self, where: str, name: str) -> str:
        """A cell's place, with the file's own name for its column."""
        return f"{where}, column {self._columns.get(field_name(name), name)}"

    def _text(self, where: str, fields: Fields, name: str, is_needed: bool = False) -> str:
        return checked_text(self._cell(where, name), fields.get(field_name(name)), self._findings, is_needed)

    def _image(self, where: str, value: object) -> str:
        """A reference to the image that a cell names or holds, or nothing."""
        if isinstance(value, Record):  # In JSON, `datasets` saves an image file as {"bytes": null, "path": ...}.
            value = dict(value).get("path") or value
        cell = value if isinstance(value, StoredImage) else checked_text(where, value, self._findings)
        return cell and self._evidence.image(where, cell)

    def _shown_beside_table(self, claim: Claim) -> list[Hashable]:
        # An image that was not opened is known by its name.
        images = [("image", self._evidence.image_digests.get(name, name)) for name in claim.all_images]
        return [*images, *(("text", text) for name in self._options.text_columns if (text := claim.columns[name]))]
