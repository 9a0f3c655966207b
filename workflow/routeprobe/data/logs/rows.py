"""A log's rows, from lmms-eval's samples, VLMEvalKit's workbook, or a plain file of questions and predictions."""

import re
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from string import ascii_uppercase as LETTERS
from typing import NamedTuple

from routeprobe.core.errors import InputError
from routeprobe.data.cells import NOT_TEXT
from routeprobe.data.images import IMAGE_SUFFIXES
from routeprobe.data.sources.claims_file.records import Required, read_records, require_few_claims
from routeprobe.data.sources.claims_file.values import Record, as_text, field_name
from routeprobe.data.tables.findings import Findings
from routeprobe.questions.numbers import as_number

# The names that each field has in the logs, the preferred one first.
_QUESTION = ("question", "query", "input", "prompt")
_RESPONSE = ("prediction", "filtered_resps", "resps", "response", "pred", "model_answer", "model_output", "output")
_ANSWER = ("target", "answer", "answers", "label", "ground_truth", "gt_answer", "gt")
_IMAGE = ("imgname", "image", "image_path", "image_name", "image_id", "img", "basic_chart")
_ID = ("id", "question_id", "questionid", "qid")
_NUMBER = ("index", "doc_id")
_SCORE = ("relaxed_overall", "exact_match", "anls", "hit")
_KNOWN = {*_QUESTION, *_RESPONSE, *_ANSWER, *_IMAGE, *_ID, *_NUMBER, *_SCORE, *LETTERS.lower(), "doc", "options"}
_OPTION = re.compile(r"\(?([A-Z])[.)] (.*)")
_INSTRUCTION = re.compile(r"\n(?:Answer (?:the question|with)|Please (?:answer|select|try))[^\n]*\s*\Z")
_LONGEST_COLUMN = 200


class LogRow(NamedTuple):
    """One answer in a log. What the log does not give is empty."""

    place: str
    """Such as `row 12`."""
    question: str
    response: str
    answers: tuple[str, ...]
    """The stated answer, then any others that are accepted."""
    options: tuple[str, ...]
    image: str
    """The chart's file name without its suffix."""
    id: str
    """An id that the dataset may know."""
    number: str
    """The evaluator's own count. It tells a log's repeats, but need not number the dataset's questions."""
    was_accepted: bool | None
    """Whether the evaluator gave it a score above zero, if the log says."""
    columns: dict[str, str]


def read_log(path: Path) -> list[LogRow]:
    """The log's rows. Every problem in it is raised at once, with its row."""
    findings = Findings()
    records = list(read_records(path, None, findings, Required((_RESPONSE, (*_QUESTION, *_ID)))))
    require_few_claims(path, len(records))
    rows = [row for where, record in records if (row := _row(where, record, findings))]
    findings.raise_if_any(f"the log {path} can't be read")
    if not rows:
        raise InputError(f"the log {path} holds no answers")
    return rows


def image_stem(name: str) -> str:
    """What two files agree on when they name one chart: its file's name, without folder and suffix."""
    file = PureWindowsPath(name)  # It takes either kind of slash.
    return file.stem if file.suffix.lower() in IMAGE_SUFFIXES else file.name


def _row(where: str, record: Record, findings: Findings) -> LogRow | None:
    fields = {field_name(header): value for header, value in record}
    if len(fields) < len(record):
        findings.problem(where, "a column stands twice")
    if isinstance(document := fields.get("doc"), Record):  # lmms-eval may keep the dataset's own record there.
        fields = {field_name(header): value for header, value in document} | fields

    def first(names: tuple[str, ...]) -> object:
        return next((fields[name] for name in names if name in fields), None)

    if fields.keys().isdisjoint(_RESPONSE):
        findings.problem(where, f"has no 'prediction'. Its fields are {', '.join(list(fields)[:20])}.")
        return None
    question, options = _question_and_options(_text(first(_QUESTION)), fields)
    if not question and not _text(first(_ID)):
        findings.problem(where, "has neither a 'question' nor an 'id'")
        return None
    stated = first(_ANSWER)
    answers = tuple(filter(None, map(_text, stated if type(stated) is list else [stated])))
    others = {name: _text(value) for name, value in fields.items() if name not in _KNOWN and isinstance(value, str)}
    return LogRow(
        place=where.rpartition(", ")[2],
        question=question,
        response=_text(_innermost(first(_RESPONSE))),
        answers=answers,
        options=options,
        image=image_stem(image) if isinstance(image := first(_IMAGE), str) else "",
        id=_text(first(_ID)),
        number=_text(first(_NUMBER)),
        was_accepted=_is_above_zero(_text(first(_SCORE))),
        columns={name: text for name, text in others.items() if len(text) <= _LONGEST_COLUMN and "hash" not in name},
    )


def _question_and_options(text: str, fields: dict[str, object]) -> tuple[str, tuple[str, ...]]:
    """The question without the evaluator's instruction, and its options from their columns or from its last lines."""
    text = _INSTRUCTION.sub("", text.replace("\u00a0", " "))
    listed = fields.get("options", fields.get("choices"))
    lettered = takewhile(bool, (_text(fields.get(letter)) for letter in LETTERS.lower()))
    if len(options := tuple(map(_text, listed)) if type(listed) is list else tuple(lettered)) > 1:
        return text, options
    lines = text.split("\n")
    last = list(takewhile(bool, map(_OPTION.fullmatch, reversed(lines[1:]))))[::-1]
    if len(last) > 1 and LETTERS.startswith("".join(found[1] for found in last if found)):
        return "\n".join(lines[: -len(last)]), tuple(found[2] for found in last if found)
    return text, ()


def _is_above_zero(score: str) -> bool | None:
    number = as_number(score)
    return number.value > 0 if number else {"true": True, "false": False}.get(score.lower())


def _innermost(value: object) -> object:
    """lmms-eval wraps a response in one list or two."""
    while type(value) is list and len(value) == 1:
        value = value[0]
    return value


def _text(value: object) -> str:
    return NOT_TEXT.sub("\ufffd", str(as_text(value)))
