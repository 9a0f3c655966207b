"""Turn a source of questions, and the logs of answers to them, into one `Dataset`."""

from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath

from routeprobe.config.conditions import CHART_FORMATS, Format
from routeprobe.config.parse import with_variants
from routeprobe.config.settings import Settings
from routeprobe.core.errors import InputError, counted, quoted, raise_if_any
from routeprobe.data.image_files import DRAWN_PREFIX, ImageFiles
from routeprobe.data.logs.joining import join_logs
from routeprobe.data.records import Claim, Dataset, Log
from routeprobe.data.selection import require_few_slices, whole_groups
from routeprobe.data.sources.claims_file.values import field_name
from routeprobe.data.sources.named import read_questions


def load_questions(settings: Settings) -> tuple[Dataset, ImageFiles]:
    """Return the questions with their logs, and the means to make their images. Without a model there are none."""
    has_models = any(variant.models for variant in with_variants(settings).values())
    formats = [condition.format for condition in settings.format_conditions if condition.format and has_models]
    questions, read_image, notes = read_questions(settings, formats)
    # Logs know a chart by the source's own name for it, and may hold the questions that a limit leaves out.
    questions, logs, log_notes = join_logs(settings, questions)
    notes += log_notes
    if (limit := settings.dataset.limit) is not None and limit < (count := len(questions)):
        questions = whole_groups(questions, limit, settings.dataset.seed)
        logs = {name: _only_of(questions, name, log) for name, log in logs.items()}
        notes.append(f"dataset.limit keeps {len(questions):,} of the {count:,} questions, and all scores are of those.")
    questions = _with_slices(questions, settings.slices)

    images = ImageFiles(read_image)
    lacking = {one.id: reasons for one in questions if (reasons := dict(_lacks(one, formats, images)))}
    table_only = {
        id: "; ".join(f"{name}, as {why}" for name, why in reasons.items()) for id, reasons in lacking.items()
    }
    if formats and all(len(lacking.get(one.id, ())) == len(formats) for one in questions):
        raise InputError(
            "no question has the evidence for any of `formats`, so a model has nothing to read. Question "
            f"{questions[0].id} lacks {table_only[questions[0].id]}. {' '.join(notes)}".rstrip()
        )
    problems: list[str] = []
    named = [
        _with_image_names(one, [f for f in formats if f.name not in lacking.get(one.id, ())], images, problems)
        for one in questions
    ]
    raise_if_any("some images can't be used", problems)
    notes += _split_group_notes(questions)
    notes += _evidence_notes(named, formats, lacking)
    ids = {one.id for one in named}
    return Dataset(claims=named, paired=ids, table_only=table_only, has_questions=True, logs=logs, notes=notes), images


def _only_of(questions: Sequence[Claim], name: str, log: Log) -> Log:
    responses = {one.id: log.responses[one.id] for one in questions if one.id in log.responses}
    if not responses:
        raise InputError(f"the log {name} answers none of the questions that dataset.limit keeps. Raise the limit.")
    return log.model_copy(update={"responses": responses})


def _with_slices(questions: list[Claim], slices: Sequence[str]) -> list[Claim]:
    """The questions, with each column that is sliced by under the name that the settings give it."""
    present = {field_name(name): name for one in questions for name in one.columns}
    for name in slices:
        if (own := present.get(field_name(name))) is None:
            others = f"They have: {', '.join(present.values())}." if present else "They have none to slice by."
            raise InputError(f"slices: the questions have no column {name!r}. {others}")
        questions = [
            one.model_copy(update={"columns": one.columns | {name: one.columns.get(own, "")}}) for one in questions
        ]
    require_few_slices(questions, slices)
    return questions


def _lacks(question: Claim, formats: Sequence[Format], images: ImageFiles) -> Iterator[tuple[str, str]]:
    """The name of each format that the question can't be shown in, with the reason."""
    for format in formats:
        if format.text_column and not question.columns.get(format.text_column):
            yield format.name, f"its {format.text_column} is empty"
        elif format.text and not format.text_column and not question.table.rows:
            yield format.name, "it has no table"
        elif format.image is None or format.image in question.images:
            continue
        elif format.image_column:
            yield format.name, f"its {format.image_column} is empty"
        elif not question.table.rows:
            yield format.name, "it has no such image, and no table to draw one from"
        elif reason := images.why_undrawable(question.table, format.image):
            yield format.name, reason


def _with_image_names(question: Claim, formats: Sequence[Format], images: ImageFiles, problems: list[str]) -> Claim:
    first, further = {}, {}
    for image in filter(None, (format.image for format in formats)):
        try:
            own = question.images.get(image)
            first[image] = images.copied(own) if own else images.drawn(question.table, image)
            if others := question.further_images.get(image):
                further[image] = tuple(map(images.copied, others))
        except InputError as error:
            problems.append(str(error))
    # An image inside the dataset's own file has no name, and its reference ends with its digest in angle brackets.
    sources = tuple(dict.fromkeys(PureWindowsPath(one).name for one in question.all_images if not one.endswith(">")))
    return question.model_copy(update={"images": first, "further_images": further, "image_sources": sources})


def _split_group_notes(questions: Sequence[Claim]) -> Iterator[str]:
    first: dict[str, str] = {}
    for question in questions:
        for image in question.all_images:
            if first.setdefault(image, question.group) != question.group:
                yield (
                    f"Warning: one image stands in the groups {quoted(first[image])} and {quoted(question.group)}. "
                    "Intervals take groups to be independent, so give its questions one group, or leave out the column."
                )
                return


def _evidence_notes(
    questions: Sequence[Claim], formats: Sequence[Format], lacking: dict[str, dict[str, str]]
) -> Iterator[str]:
    for format in formats:
        reasons = [(id, found[format.name]) for id, found in lacking.items() if format.name in found]
        if len(reasons) == len(questions):
            yield "No question has the format {}, so it is not run. For question {}, {}.".format(
                format.name, *reasons[0]
            )
        elif reasons:
            kept = len(questions) - len(reasons)
            yield f"The format {format.name} is run on the {kept:,} of {len(questions):,} questions that have it."
        names = [one.images.get(str(format.image), "") for one in questions]
        if format.image in CHART_FORMATS and (drawn := sum(name.startswith(DRAWN_PREFIX) for name in names)):
            yield (
                f"For {counted(drawn, 'question')}, the format {format.name} shows a chart that routeprobe drew from "
                "the table, as the dataset has no such image."
            )
