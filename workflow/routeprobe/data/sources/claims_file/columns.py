"""The columns that a file of claims or questions may have, and what to say of those that are missing or unused."""

import difflib
import json
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from string import ascii_lowercase

from routeprobe.config.conditions import CHART_FORMATS
from routeprobe.core.errors import InputError, quoted
from routeprobe.data.images import IMAGE_SUFFIXES
from routeprobe.data.sources.claims_file.options import ReadOptions
from routeprobe.data.sources.claims_file.renaming import CLAIMS, QUESTIONS, Subject
from routeprobe.data.sources.claims_file.values import Record, as_text, field_name, some_of
from routeprobe.data.tables.findings import Findings

INLINE_TABLE = ("table_column_names", "table_content_values")
NUMBERED_IMAGES = tuple(f"image_{number}" for number in range(100))
_SHARED_FIELDS = ("group", "caption", *CHART_FORMATS, "table", "id", "table_caption", *INLINE_TABLE)


def headers_of(records: Sequence[Record]) -> list[str]:
    """Every header that some record has."""
    return list(dict.fromkeys(header.strip() for record in records for header, _ in record))


def known_fields(headers: Sequence[str], subject: Subject, options: ReadOptions) -> set[str]:
    """The field names that have a use in this study."""
    known = {*_fields(subject), *map(field_name, options.named_columns)}
    if subject is QUESTIONS:
        lettered = set(ascii_lowercase).intersection(map(field_name, headers))
        known.update(NUMBERED_IMAGES, takewhile(lettered.__contains__, ascii_lowercase) if "b" in lettered else ())
    return known


def check_columns(
    path: Path, records: Sequence[Record], subject: Subject, options: ReadOptions, findings: Findings
) -> None:
    """Refuse a file that lacks a column, and note those that nothing uses."""
    headers = headers_of(records)
    present, known = set(map(field_name, headers)), known_fields(headers, subject, options)
    if not present.isdisjoint(INLINE_TABLE):
        present.add("table")
    unknown = [header for header in headers if field_name(header) not in known]
    wanted = [subject.wording, subject.label, *options.named_columns]
    if options.needs_table or (subject is CLAIMS and not present.issuperset(options.charts)):
        wanted.append("table")
    hint = _image_hint(records, unknown, subject)
    if lacking := [repr(name) for name in dict.fromkeys(wanted) if field_name(name) not in present]:
        advice = "" if present.issuperset(wanted[:2]) else " If it is called otherwise, set dataset.columns."
        raise InputError(
            f"{path} has no column {' or '.join(lacking)}. Its columns are: {some_of(headers)}.{advice}{hint}"
        )
    if unknown:
        unused = [name for name in _fields(subject) if name not in present]
        named = some_of([_with_nearest(header, unused) for header in unknown])
        findings.note("columns", f"These columns of {path} are kept as text, and no setting uses them: {named}.{hint}")


def _fields(subject: Subject) -> list[str]:
    return list(dict.fromkeys([subject.wording, subject.label, *subject.names, *_SHARED_FIELDS]))


def _image_hint(records: Sequence[Record], unknown: Sequence[str], subject: Subject) -> str:
    """What to set for the first of these columns that holds images, or nothing."""
    cells = ((header.strip(), as_text(value)) for record in records[:100] for header, value in record)
    column = next((header for header, text in cells if header in unknown and _is_image(header, text)), None)
    if column is None:
        return ""
    entry = f"{{image: {json.dumps(column, ensure_ascii=False)}}}"
    for_claims = f"`formats: [chart]` and `format_registry: {{chart: {entry}}}`"
    setting = for_claims if subject is CLAIMS else f"`columns: {entry}` under `dataset`"
    return f" To show the images in {quoted(column)}, set {setting}."


def _is_image(header: str, text: str) -> bool:
    return field_name(header) == "image" or text.startswith("<image ") or text.lower().endswith(IMAGE_SUFFIXES)


def _with_nearest(header: str, unused: Sequence[str]) -> str:
    name = field_name(header)
    words = set(name.split("_"))
    sharing = [known for known in unused if known in words - {"id"} or name in known.split("_")]
    nearest = sharing or difflib.get_close_matches(name, unused, n=1, cutoff=0.7)
    return quoted(header) + (f" (did you mean {nearest[0]!r}?)" if nearest else "")
