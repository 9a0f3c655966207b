"""A study's logs, joined to its questions. Without a dataset, the logs' own rows are the questions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from routeprobe.answers.stated import StatedAnswer
from routeprobe.config.conditions import BASIC_CHART
from routeprobe.config.settings import Settings
from routeprobe.core.errors import InputError, counted, quoted
from routeprobe.data.logs.matching import CONFLICT, REPEAT, Matches, match
from routeprobe.data.logs.rows import LogRow, read_log
from routeprobe.data.records import Claim, Log
from routeprobe.questions.rules import is_right
from routeprobe.questions.stated import Stated


def join_logs(settings: Settings, questions: Sequence[Claim]) -> tuple[list[Claim], dict[str, Log], list[str]]:
    """The study's questions, its logs by name, and notes for the user. `questions` is empty for source `logs`."""
    read = {name: read_log(Path(path)) for name, path in settings.responses.items()}
    questions, matches = list(questions), {}
    # The fullest log gives the questions their order.
    for name, rows in sorted(read.items(), key=lambda item: -len(item[1])):
        if settings.dataset.source == "logs":
            matches[name] = _with_own_questions(Path(settings.responses[name]), rows, questions)
        else:
            matches[name] = match(rows, questions)
    logs = {name: _log(Path(path), matches[name]) for name, path in settings.responses.items()}
    assert isinstance(settings.answers, StatedAnswer)
    notes = [note for name in logs for note in _notes(name, matches[name], questions, settings.answers.rule)]
    if settings.dataset.source == "logs" and not all(question.images for question in questions):
        notes.append(
            "Where a log names no chart, each question is resampled by itself. Intervals are then too narrow if a "
            "chart's questions go wrong together. Name the dataset to resample whole charts."
        )
    return questions, logs, notes


def _with_own_questions(path: Path, rows: Sequence[LogRow], questions: list[Claim]) -> Matches:
    """The rows' matches, after adding to `questions` each row that matches none. So every log keeps its own score."""
    distinct, left_out = _without_repeats(rows)
    found = match(distinct, questions)
    for row, _ in found.left_out:
        question = _as_question(path, row, str(len(questions) + 1))
        questions.append(question)
        found.by_id[question.id] = row
    return Matches(found.by_id, left_out)


def _without_repeats(rows: Sequence[LogRow]) -> tuple[list[LogRow], list[tuple[LogRow, str]]]:
    """A benchmark may ask one question twice, so only a row with the id or number of another repeats it."""
    alike: dict[tuple[str, ...], list[LogRow]] = {}
    for row in rows:
        key = (row.id, row.number, row.image, row.question, *row.options) if row.id or row.number else (row.place,)
        alike.setdefault(key, []).append(row)
    kept, left_out = [], []
    for first, *others in alike.values():
        if all(row.response == first.response for row in others):
            kept.append(first)
            left_out += [(row, REPEAT) for row in others]
        else:
            left_out += [(row, CONFLICT) for row in (first, *others)]
    return kept, left_out


def _as_question(path: Path, row: LogRow, id: str) -> Claim:
    if not row.question or not row.answers:
        lacking = "answer" if row.question else "question"
        raise InputError(f"{path}, {row.place}: the log has no {lacking!r} here. Name the dataset, which has it.")
    answer, *also_right = row.answers
    letters = Stated(row.question, answer, row.options).letters
    letter = dict(zip(row.options, letters, strict=False)).get(answer) if answer not in list(letters) else answer
    return Claim(
        id=id,
        claim=row.question,
        label=letter or answer,
        group=row.image or f"question {id}",
        columns=row.columns,
        images={BASIC_CHART.name: row.image} if row.image else {},
        options=row.options if letter else (),
        also_right=tuple(also_right),
    )


def _log(path: Path, matches: Matches) -> Log:
    if not matches.by_id:
        row, reason = matches.left_out[0]
        raise InputError(f"no row of {path} matches a question. For {row.place}, {quoted(row.question, 60)}, {reason}.")
    return Log(
        file=path.name,
        responses={id: row.response for id, row in matches.by_id.items()},
        left_out=[(row.place, row.question or row.id, reason) for row, reason in matches.left_out],
    )


def _notes(name: str, matches: Matches, questions: Sequence[Claim], rule: str) -> Iterator[str]:
    if matches.left_out:
        reasons = Counter(reason for _, reason in matches.left_out).most_common()
        yield (
            f"Of the {counted(len(matches.by_id) + len(matches.left_out), 'row')} of the log {name}, "
            f"{len(matches.by_id):,} are scored, so its score is not that of the whole log. The others are left out: "
            f"{'; '.join(f'{count:,} as {reason}' for reason, count in reasons)}."
        )
    scored = [(one, row) for one in questions if (row := matches.by_id.get(one.id)) and row.was_accepted is not None]
    if other := sum(is_right(rule, row.response, one.stated) != row.was_accepted for one, row in scored):
        yield (
            f"The log {name} has its own score, which differs from the rule `{rule}` on {counted(other, 'row')}. "
            "If its benchmark has another rule, set answers.rule (--rule for `routeprobe explain`)."
        )
