"""What a file may call its columns: the names that benchmarks use, and those that `dataset.columns` gives."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from routeprobe.config.conditions import BASIC_CHART
from routeprobe.core.errors import InputError
from routeprobe.data.sources.claims_file.records import Required
from routeprobe.data.sources.claims_file.values import Record, field_name, some_of


class Subject(NamedTuple):
    """The fields by which a file of claims differs from one of questions."""

    wording: str
    label: str
    names: Mapping[str, Sequence[str]] = {}
    """For its further fields, and those with several names, what each may be called. The preferred name is first."""

    def given(self, columns: Mapping[str, str]) -> dict[str, str]:
        """The setting `dataset.columns` by field name, whichever of a field's names it uses."""
        fields = {name: field for field, names in self.names.items() for name in names}
        return {fields.get(field_name(ours), field_name(ours)): theirs for ours, theirs in columns.items()}

    def required(self, columns: Mapping[str, str]) -> Required:
        """The columns by which the header row is known, under this `dataset.columns`."""
        given = self.given(columns)
        return Required(
            [
                [field_name(given[field])] if field in given else self.names.get(field, [field])
                for field in (self.wording, self.label)
            ],
            " If they are called otherwise, set dataset.columns.",
        )


CLAIMS = Subject("claim", "label")
QUESTIONS = Subject(
    "question",
    "answer",
    {
        "question": ("question", "query"),
        "answer": ("answer", "answers", "label"),
        "options": ("options", "choices"),
        "hint": ("hint",),
        BASIC_CHART.name: (BASIC_CHART.name, "image", "images", "image_path", "imgname"),
    },
)


def file_columns(path: Path, headers: Sequence[str], subject: Subject, columns: Mapping[str, str]) -> dict[str, str]:
    """By field name, the header of each column that the file calls otherwise."""
    present, given = {field_name(header): header for header in headers}, subject.given(columns)
    for ours, theirs in columns.items():
        if field_name(theirs) not in present:
            advice = f" Did you mean `{theirs}: {ours}`?" if field_name(ours) in present else ""
            raise InputError(
                f"dataset.columns.{ours}: {path} has no column {theirs!r}. Its columns are: {some_of(headers)}.{advice}"
            )
    found = {field: present[field_name(theirs)] for field, theirs in given.items()}
    free = present.keys() - set(map(field_name, found.values()))
    for field, names in subject.names.items():
        if name := next(filter(free.__contains__, names), None):
            found.setdefault(field, present[name])
    return {field: header for field, header in found.items() if field != field_name(header)}


def renamed(records: list[Record], columns: Mapping[str, str], kept: Sequence[str]) -> list[Record]:
    """The records under the names of the fields. A column that a setting names (`kept`) also stays under its own."""
    if not columns:
        return records
    # A column that has a field's name and was passed over for another must not be taken for it.
    names = {field: [f"unused {field}"] for field in columns}
    names.update((field_name(header), []) for header in columns.values())
    for field, header in columns.items():
        names[field_name(header)].append(field)
    for name in set(map(field_name, kept)).intersection(names).difference(columns):
        names[name].append(name)
    return [
        Record((name, value) for header, value in record for name in names.get(field_name(header), [header]))
        for record in records
    ]
