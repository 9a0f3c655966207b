"""A user's own claims file. Every problem in it, and in the tables and images that it names, is reported at once."""

import os
from collections.abc import Sequence
from pathlib import Path

from routeprobe.config.conditions import CHART_FORMATS
from routeprobe.core.errors import quoted
from routeprobe.data.records import Claim
from routeprobe.data.sources.claims_file.options import ReadOptions
from routeprobe.data.sources.claims_file.reader import ClaimsFile, Fields, FileReader
from routeprobe.data.sources.claims_file.renaming import CLAIMS
from routeprobe.data.sources.claims_file.values import Record, field_name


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
    return _ClaimsReader(Path(path), options).read()


class _ClaimsReader(FileReader):
    subject = CLAIMS

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        self._unknown_labels: dict[str, None] = {}

    def _particulars(self, where: str, fields: Fields) -> Fields:
        label = self._label(self._cell(where, "label"), self._text(where, fields, "label", is_needed=True))
        images = {
            name: reference
            for name in (*CHART_FORMATS, *self._options.image_columns)
            if (reference := self._image(self._cell(where, name), fields.get(field_name(name))))
        }
        return {"label": label, "images": images}

    def _label(self, where: str, text: str) -> str:
        if not text:
            return ""
        if (label := self._options.kind.label_spelled(text)) is None:
            # A third label gets a line of its own. A column of something else would give hundreds.
            if len(self._unknown_labels) < 5:
                self._unknown_labels[text] = None
            labels = " or ".join(reversed(self._options.kind.labels))
            what = f"{quoted(text)} is not {labels}; rename it, or leave such claims out with dataset.skip_labels"
            self._findings.problem(where, what, kind=what if text in self._unknown_labels else None)
        return label or ""

    def _settled(self, claims: list[Claim], records: list[Record]) -> list[Claim]:
        if all(self._label_text(self._fields(record))[:1].isdigit() for record in records[:100]):
            one, zero = (self._options.kind.label_spelled(number) for number in "10")
            self._findings.note(
                "numbered labels",
                f"The labels of {self._path} are numbers, and were read as 1 for {one} and 0 for {zero}. If they "
                "number the classes of a ClassLabel, save the dataset as Parquet, which keeps the classes' names.",
            )
        return claims
