"""The columns that a claims file may have, and what to say of those that are missing or unused."""

import difflib
import json
from collections.abc import Sequence
from pathlib import Path

from routeprobe.config.conditions import CHART_FORMATS
from routeprobe.core.errors import InputError, quoted
from routeprobe.data.images import IMAGE_SUFFIXES
from routeprobe.data.sources.claims_file.options import ReadOptions
from routeprobe.data.sources.claims_file.values import Record, as_text, field_name
from routeprobe.data.tables.findings import Findings

INLINE_TABLE = ("table_column_names", "table_content_values")
_FIELDS = ("claim", "label", "group", "caption", *CHART_FORMATS, "table", "id", "table_caption", *INLINE_TABLE)


def known_fields(options: ReadOptions) -> set[str]:
    """The field names that have a use in this study."""
    return {*_FIELDS, *map(field_name, options.named_columns)}


def check_columns(path: Path, records: Sequence[Record], options: ReadOptions, findings: Findings) -> None:
    """Refuse a file that lacks a column, and note those that nothing uses."""
    headers = list(dict.fromkeys(header.strip() for record in records for header, _ in record))
    present, known = set(map(field_name, headers)), known_fields(options)
    if not present.isdisjoint(INLINE_TABLE):
        present.add("table")
    unknown = [header for header in headers if field_name(header) not in known]
    wanted = ["claim", "label", *options.named_columns]
    if options.needs_table or not present.issuperset(options.charts):
        wanted.append("table")
    hint = _image_hint(records, unknown)
    if lacking := [repr(name) for name in dict.fromkeys(wanted) if field_name(name) not in present]:
        raise InputError(f"{path} has no column {' or '.join(lacking)}. Its columns are: {_listed(headers)}.{hint}")
    if unknown:
        unused = [name for name in _FIELDS if name not in present]
        named = _listed([_with_nearest(header, unused) for header in unknown])
        findings.note("columns", f"These columns of {path} are kept as text, and no setting uses them: {named}.{hint}")


def _image_hint(records: Sequence[Record], unknown: Sequence[str]) -> str:
    """What to set for the first of these columns that holds images, or nothing."""
    cells = ((header.strip(), as_text(value)) for record in records[:100] for header, value in record)
    column = next((header for header, text in cells if header in unknown and _is_image(header, text)), None)
    if column is None:
        return ""
    return (
        f" To show the images in {quoted(column)}, set `formats: [chart]` and "
        f"`format_registry: {{chart: {{image: {json.dumps(column, ensure_ascii=False)}}}}}`."
    )


def _is_image(header: str, text: str) -> bool:
    return field_name(header) == "image" or text.startswith("<image ") or text.lower().endswith(IMAGE_SUFFIXES)


def _listed(headers: Sequence[str]) -> str:
    return ", ".join(headers[:30]) + (f" and {len(headers) - 30:,} more" if len(headers) > 30 else "")


def _with_nearest(header: str, unused: Sequence[str]) -> str:
    name = field_name(header)
    words = set(name.split("_"))
    sharing = [known for known in unused if known in words - {"id"} or name in known.split("_")]
    nearest = sharing or difflib.get_close_matches(name, unused, n=1, cutoff=0.7)
    return quoted(header) + (f" (did you mean {nearest[0]!r}?)" if nearest else "")
