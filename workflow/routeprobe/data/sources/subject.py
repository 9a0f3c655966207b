"""Whether a dataset holds claims or questions, which decides the study that is made of it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from routeprobe.config.parse import as_questions
from routeprobe.config.settings import Settings
from routeprobe.core.errors import InputError
from routeprobe.core.files import read_text
from routeprobe.data.prepare import prepared_dataset
from routeprobe.data.sources.claims_file.records import JSON_SUFFIXES, LIMITS
from routeprobe.data.sources.claims_file.renaming import CLAIMS, QUESTIONS
from routeprobe.data.sources.claims_file.values import field_name
from routeprobe.data.tables import typed_files
from routeprobe.data.tables.delimited import SEPARATORS, require_few_values

_ROWS = 100  # Titles may stand above the header.
_OBJECTS = 5  # The first line may be the faulty one.
_LONGEST_HEADER = 100_000


def with_subject(settings: Settings) -> Settings:
    """The settings, as those of a study of questions where the user's own file holds questions."""
    is_open = settings.dataset.source == "custom" and not settings.asks_questions
    return as_questions(settings) if is_open and _holds_questions(settings) else settings


def _holds_questions(settings: Settings) -> bool:
    dataset = settings.dataset
    named = set(map(field_name, dataset.columns))
    if CLAIMS.wording in named or QUESTIONS.wording in named:
        return CLAIMS.wording not in named
    if not (path := Path(str(dataset.path))).exists():
        prepared = prepared_dataset(Path(settings.output))
        return prepared is not None and prepared.has_questions
    seen: set[str] = set()
    with suppress(InputError, MemoryError):  # Reading the file will say what is wrong with it.
        for row in _first_rows(path, dataset.separator):
            for subject in (CLAIMS, QUESTIONS):
                if subject.required(dataset.columns).is_in(row):
                    return subject is QUESTIONS
            seen.update(map(field_name, row))
    # A column is missing, and the message should name the right one.
    return CLAIMS.wording not in seen and not seen.isdisjoint((QUESTIONS.wording, QUESTIONS.label))


def _first_rows(path: Path, separator: str | None) -> Iterator[list[str]]:
    """The rows that may be the header. The rest of the file is not parsed."""
    if path.suffix.lower() in typed_files.SUFFIXES:
        yield from typed_files.first_rows(path, LIMITS, _ROWS)
        return
    text = read_text(path)
    if path.suffix.lower() in JSON_SUFFIXES:
        require_few_values(path, sum(map(text.count, ",[{")))
        for opening in islice(re.finditer(r"\{", text), _OBJECTS):
            with suppress(ValueError, RecursionError):
                yield list(json.JSONDecoder().raw_decode(text, opening.start())[0])
        return
    for line in islice(re.finditer(r"\S[^\n]*", text), _ROWS):
        header = line[0][:_LONGEST_HEADER]
        yield from ([cell.strip(' "') for cell in header.split(mark)] for mark in SEPARATORS + (separator or ""))
