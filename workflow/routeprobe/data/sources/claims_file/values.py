"""The values in a claims file: text, lists and records."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache

from routeprobe.data.cells import NOT_TEXT, StoredNumber
from routeprobe.data.tables.findings import Findings

MAX_TEXT_LENGTH = 20_000


class Record(list[tuple[str, object]]):
    """Pairs of header and value. A dict would hide a header that stands twice."""


@lru_cache(maxsize=4096)
def field_name(header: str) -> str:
    """The header in lower case and with underscores, so that `Basic Chart` names `basic_chart`."""
    return re.sub(r"[\s_-]+", "_", header.strip().lower())


def some_of(headers: Sequence[str]) -> str:
    """The first headers, for a message."""
    return ", ".join(headers[:30]) + (f" and {len(headers) - 30:,} more" if len(headers) > 30 else "")


def as_text(value: object) -> str:
    """A value as the text of a cell, with lists and records as JSON."""
    if isinstance(value, StoredNumber):
        return value
    if isinstance(value, list):
        return json.dumps(_plain(value), ensure_ascii=False)
    return "" if value is None else str(value).strip()


def checked_text(where: str, value: object, findings: Findings, is_needed: bool = False) -> str:
    """A value as text that a model can be shown. Where it is none, the findings say why and the text is empty."""
    if isinstance(value, list):
        findings.problem(where, "should be text, not a list or an object")
    elif len(text := str(as_text(value))) > MAX_TEXT_LENGTH:
        findings.problem(where, f"longer than the limit of {MAX_TEXT_LENGTH:,} characters")
    elif NOT_TEXT.search(text):
        findings.problem(where, "holds a NUL or half a character")
    elif is_needed and not text:
        findings.problem(where, "is empty")
    else:
        return text
    return ""


def parse_json(text: str) -> object:
    """The value, with objects as `Record`s and with numbers as typed: 1.10 is not 1.1."""
    try:
        return json.loads(text, parse_float=StoredNumber, parse_int=str, parse_constant=str, object_pairs_hook=Record)
    except RecursionError:
        raise ValueError("its lists are nested too deeply") from None


def _plain(value: object) -> object:
    if isinstance(value, Record):
        return {name: _plain(item) for name, item in value}
    return [_plain(item) for item in value] if isinstance(value, list) else value
