"""SciTab (Lu et al., 2023) and SciTabAlign+ (Ho et al., 2026), which share their fields."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from routeprobe.answers.binary import BINARY
from routeprobe.answers.kind import AnswerKind
from routeprobe.config.conditions import CHART_FORMATS
from routeprobe.core.errors import InputError
from routeprobe.core.files import MAX_TEXT_BYTES, read_text
from routeprobe.data.cells import strip_markup
from routeprobe.data.records import Claim, Table

BENCHMARK_COUNTS = (372, 162)
"""SciTabAlign+'s claims, and how many of them have charts."""
CHART_CLAIM, CHART_CAPTION = "claim beside a chart", "caption beside a chart"
"""Columns for the text of data_img.json, which the benchmark shows with its charts."""
_THIRD_LABEL = "not enough info"


def read_scitab(path: Path, kind: AnswerKind = BINARY) -> list[Claim]:
    """SciTab's true and false claims, without markup, from its file or its folder."""
    file = path / "sci_tab.json" if path.is_dir() else path
    return _join_equal_tables(_parse(read_text(file), str(file), kind, _without_markup, as_number=str))


class AlignArchive:
    """SciTabAlign+ as a zip file or as its folder. Members are read in place, and never unpacked by name."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if path.is_dir():
            self._archive = None
            self._sizes = {f.relative_to(path).as_posix(): f.stat().st_size for f in path.rglob("*") if f.is_file()}
        else:
            try:
                self._archive = zipfile.ZipFile(path)
            except zipfile.BadZipFile:
                raise InputError(f"{path} is neither a whole zip archive nor a folder") from None
            self._sizes = {member.filename: member.file_size for member in self._archive.infolist()}
        indexes = [PurePosixPath(name) for name in self._sizes if PurePosixPath(name).name == "data_img.json"]
        indexes = [name for name in indexes if name.parent.name == "scitab_align_plus"] or indexes
        if len(indexes) != 1:
            raise InputError(f"{path} should hold one scitab_align_plus/data_img.json, and has {len(indexes)}")
        self._home = indexes[0].parent

    def claims(self, kind: AnswerKind = BINARY) -> list[Claim]:
        """The claims as the benchmark's runner reads them: with their markup, and the tables from data.json."""
        tables, charted = (
            _parse(self.read(name), f"{self._path}: {name}", kind, str) for name in ("data.json", "data_img.json")
        )
        by_id = {claim.id: claim for claim in tables}
        for claim in charted:
            if claim.id in by_id and by_id[claim.id].label != claim.label:
                raise InputError(f"{self._path}: data.json and data_img.json label claim {claim.id} differently")
            beside_chart = {CHART_CLAIM: claim.claim, CHART_CAPTION: claim.caption}
            by_id[claim.id] = by_id.get(claim.id, claim).model_copy(
                update={"images": claim.images, "columns": beside_chart}
            )
        return _join_equal_tables(list(by_id.values()))

    def read(self, reference: str) -> bytes:
        """The bytes of the file that a record names."""
        name = self._locate(PurePosixPath(reference))
        if self._sizes[name] > MAX_TEXT_BYTES:
            raise InputError(f"{self._path}: {name} is larger than the limit of {MAX_TEXT_BYTES // 10**6} MB")
        try:
            return self._archive.read(name) if self._archive else (self._path / name).read_bytes()
        except zipfile.BadZipFile as error:
            raise InputError(f"{self._path} is damaged: {error}") from None

    def _locate(self, reference: PurePosixPath) -> str:
        # Paths start above `data/`, while `dataset.path` may name that folder or one inside it.
        for dropped in range(len(reference.parts)):
            for start in (self._home, *self._home.parents):
                if (name := str(start.joinpath(*reference.parts[dropped:]))) in self._sizes:
                    return name
            if reference.parts[dropped] not in ("..", "data", "scitab_align_plus"):
                break
        raise InputError(f"{self._path} has no file {reference}")


def _without_markup(value: object) -> str:
    return strip_markup("" if value is None else str(value))


def _parse(
    content: str | bytes,
    name: str,
    kind: AnswerKind,
    as_text: Callable[[object], str],
    as_number: Callable[[str], object] | None = None,
) -> list[Claim]:
    try:
        records = json.loads(content, parse_float=as_number, parse_int=as_number, parse_constant=as_number)
        claims = [_claim(record, kind, as_text) for record in records if record["label"].lower() != _THIRD_LABEL]
    except KeyError as error:
        raise InputError(f"{name}: a record lacks the field, or has the unknown label, {error}") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{name} is not a JSON list of SciTab records: {error}") from None
    if len({claim.id for claim in claims}) < len(claims):
        raise InputError(f"{name} repeats a claim id")
    return claims


def _claim(record: dict[str, Any], kind: AnswerKind, as_text: Callable[[object], str]) -> Claim:
    def clean(cells: list[object]) -> tuple[str, ...]:
        return tuple(map(as_text, cells))

    if (label := BINARY.label_spelled(record["label"])) is None:
        raise KeyError(record["label"])
    return Claim(
        id=str(record["id"]),
        claim=as_text(record["claim"]),
        label=kind.labels[BINARY.code(label)],
        group=f"{record['paper_id']}/{record['table_id']}",
        table=Table(
            columns=clean(record["table_column_names"]),
            rows=tuple(map(clean, record["table_content_values"])),
            has_one_header=True,
        ),
        caption=as_text(record["table_caption"]),
        images={format: record[format] for format in CHART_FORMATS if record.get(format)},
    )


def _join_equal_tables(claims: list[Claim]) -> list[Claim]:
    """One table under two ids is one group, or it would stand on both sides of a fold."""
    first_group: dict[Table, str] = {}
    for claim in claims:
        first_group.setdefault(claim.table, claim.group)
    return [claim.model_copy(update={"group": first_group[claim.table]}) for claim in claims]
