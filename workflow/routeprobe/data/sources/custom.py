"""A user's own claims file. Every problem in it, and in the tables and images that it names, is reported at once."""

import os
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from routeprobe.config.conditions import CHART_FORMATS
from routeprobe.core.errors import InputError, counted, quoted
from routeprobe.data.cells import NOT_TEXT, StoredImage
from routeprobe.data.records import Claim
from routeprobe.data.sources.claims_file.columns import check_columns, known_fields
from routeprobe.data.sources.claims_file.evidence import Evidence
from routeprobe.data.sources.claims_file.groups import with_default_groups
from routeprobe.data.sources.claims_file.options import ReadOptions
from routeprobe.data.sources.claims_file.records import read_records, require_few_claims
from routeprobe.data.sources.claims_file.values import Record, as_text, checked_text, field_name
from routeprobe.data.tables.findings import Findings


class ClaimsFile(NamedTuple):
    """What a claims file holds."""

    claims: list[Claim]
    notes: list[str]
    """Sentences for the user about what was left out or filled in."""
    stored_images: dict[str, bytes]
    """The images that lie inside the file, by the reference that their claims give."""

    def read_image(self, reference: str) -> bytes:
        """The bytes of an image that a claim names."""
        return self.stored_images.get(reference) or Path(reference).read_bytes()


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
    """The file's claims as a study needs them, with notes for the user."""
    if options.decimal not in (None, ".", ","):
        raise InputError(f"dataset.decimal should be '.' or ',', not {options.decimal!r}")
    separator = "\t" if options.separator == r"\t" else options.separator  # YAML's single quotes leave it so.
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"dataset.separator should be one character, and no quote or line break: {separator!r}")
    with suppress(MemoryError):
        return _Reader(Path(path), options._replace(separator=separator)).read()
    raise InputError(f"{path} is too large to read in the memory that this process may use")


class _Reader:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._options, self._known = path, options, known_fields(options)
        self._findings = Findings()
        self._evidence = Evidence(path.parent, options, self._findings)
        self._first_use: dict[str, str] = {}
        self._unknown_labels: dict[str, None] = {}

    def read(self) -> ClaimsFile:
        records = list(read_records(self._path, self._options.separator, self._findings))
        require_few_claims(self._path, len(records))
        if records:
            check_columns(self._path, [record for _, record in records], self._options, self._findings)
        to_skip = {field_name(str(label)): str(label) for label in self._options.skip_labels}
        skipped: Counter[str] = Counter()
        claims = []
        for count, (where, record) in enumerate(records, start=1):
            fields = self._fields(record)
            if (label := field_name(as_text(fields.get("label")))) in to_skip:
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
        if all(as_text(self._fields(record).get("label"))[:1].isdigit() for _, record in records[:100]):
            notes.append(self._numbered_labels_note())
        grouped = with_default_groups(claims, [self._shown_beside_table(claim) for claim in claims])
        return ClaimsFile(grouped, notes + self._findings.notes(), self._evidence.stored_images)

    def _fields(self, record: Record) -> dict[str, object]:
        fields: dict[str, object] = {}
        for header, value in record:
            if (name := field_name(header)) in self._known:
                if name in fields:
                    self._findings.problem(f"{self._path}, column {name}", "stands twice")
                fields[name] = value
        return fields

    def _claim(self, where: str, record: Record, fields: dict[str, object], count: int) -> Claim | None:
        def text(name: str) -> str:
            return self._text(f"{where}, column {name}", fields.get(field_name(name)))

        identifier = text("id") if "id" in fields else str(count)
        for name, value in (("claim", fields.get("claim")), ("id", fields.get("id", count))):
            if not as_text(value):
                self._findings.problem(f"{where}, column {name}", "is empty")
        row = where.rpartition(", ")[2]
        if identifier and self._first_use.setdefault(identifier, row) != row:
            self._findings.problem(f"{where}, column id", f"{quoted(identifier)} repeats {self._first_use[identifier]}")
        label = self._label(f"{where}, column label", text("label"))
        # A column called `table` may hold the user's pictures of tables.
        is_picture = "table" in map(field_name, self._options.image_columns) and not self._options.needs_table
        table = self._evidence.table(where, fields, "" if is_picture else text("table"))
        images = {
            name: self._evidence.image(f"{where}, column {name}", cell)
            for name in (*CHART_FORMATS, *self._options.image_columns)
            if (cell := self._image_cell(f"{where}, column {name}", fields.get(field_name(name))))
        }
        # What the model never sees needs no checks: it only has to be fit to write out.
        kept = [(header.strip(), value) for header, value in record if field_name(header) not in self._known]
        kept += [(name, fields.get(field_name(name))) for name in self._options.other_columns]
        columns = {NOT_TEXT.sub("\ufffd", name): NOT_TEXT.sub("\ufffd", as_text(value)) for name, value in kept}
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

    def _image_cell(self, where: str, value: object) -> str:
        if isinstance(value, Record):  # In JSON, `datasets` saves an image file as {"bytes": null, "path": ...}.
            value = dict(value).get("path") or value
        return value if isinstance(value, StoredImage) else self._text(where, value)

    def _text(self, where: str, value: object) -> str:
        return checked_text(where, value, self._findings)

    def _label(self, where: str, text: str) -> str | None:
        if not text:
            self._findings.problem(where, "is empty")
            return None
        if (label := self._options.kind.label_spelled(text)) is None:
            # A third label gets a line of its own. A column of something else would give hundreds.
            if len(self._unknown_labels) < 5:
                self._unknown_labels[text] = None
            labels = " or ".join(reversed(self._options.kind.labels))
            what = f"{quoted(text)} is not {labels}; to leave such claims out, list it in dataset.skip_labels"
            self._findings.problem(where, what, kind=what if text in self._unknown_labels else None)
        return label

    def _numbered_labels_note(self) -> str:
        one, zero = (self._options.kind.label_spelled(number) for number in "10")
        return (
            f"The labels of {self._path} are numbers, and were read as 1 for {one} and 0 for {zero}. If they number "
            "the classes of a ClassLabel, save the dataset as Parquet, which keeps the classes' names."
        )

    def _shown_beside_table(self, claim: Claim) -> list[Hashable]:
        images = [("image", self._evidence.image_digests[reference]) for reference in claim.images.values()]
        return [*images, *(("text", text) for name in self._options.text_columns if (text := claim.columns[name]))]
