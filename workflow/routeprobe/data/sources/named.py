"""The source that the settings name: where it lies, and its claims."""

from collections.abc import Callable, Sequence
from pathlib import Path

from routeprobe.answers.stated import StatedAnswer
from routeprobe.config.conditions import BASIC_CHART, CHART_FORMATS, TABLE, Format
from routeprobe.config.settings import DatasetSettings, Settings
from routeprobe.core import layout
from routeprobe.core.files import digest
from routeprobe.data.records import Claim
from routeprobe.data.sets.cutting import cut_sets
from routeprobe.data.sources import synthetic
from routeprobe.data.sources.chartqa import read_chartqa
from routeprobe.data.sources.claims_file.options import ReadOptions
from routeprobe.data.sources.custom import read_claims_file
from routeprobe.data.sources.questions_file import QuestionsReader
from routeprobe.data.sources.scitab import AlignArchive, read_scitab


def download_path(dataset: DatasetSettings) -> str | None:
    """The path under `output` that a public dataset is downloaded to, or None where none is."""
    suffix = {"scitab": "json", "scitabalign_plus": "zip"}.get(dataset.source)
    if suffix is None or dataset.path is not None:
        return None
    return layout.DOWNLOAD.format(file=f"{dataset.source}-{digest(dataset.url)[:8]}.{suffix}")


def source_path(settings: Settings) -> Path | None:
    """Where the source lies, or None for generated claims."""
    if download := download_path(settings.dataset):
        return Path(settings.output, download)
    return Path(settings.dataset.path) if settings.dataset.path else None


def read_source(settings: Settings, formats: Sequence[Format]) -> tuple[list[Claim], Callable[[str], bytes], list[str]]:
    """The source's claims, a function that reads the images which they name, and notes for the user."""
    dataset, path, kind = settings.dataset, source_path(settings), settings.answers.for_claims
    if path is None:
        size = max(dataset.limit or synthetic.DEFAULT_SIZE, 4)
        if dataset.source == "comparisons":
            shape, skill = settings.diagnosis.shape[0], settings.set_skills[0]
            return cut_sets([], size // 4, shape, dataset.seed, skill, kind.labels).claims, _read_file, []
        return synthetic.generate_claims(size, dataset.seed, kind), _read_file, []
    if dataset.is_benchmark:
        archive = AlignArchive(path)
        return archive.claims(kind), archive.read, []
    if dataset.source == "scitab":
        return read_scitab(path, kind), _read_file, []
    needs_table = any(format.image == TABLE or (format.text and not format.text_column) for format in formats)
    file = read_claims_file(path, _options(settings, formats)._replace(needs_table=needs_table, kind=kind))
    return file.claims, file.read_image, file.notes


def read_questions(
    settings: Settings, formats: Sequence[Format]
) -> tuple[list[Claim], Callable[[str], bytes], list[str]]:
    """The same for a source of questions. Only the images of these formats need exist."""
    if (path := source_path(settings)) is None:
        return [], _read_file, []  # The logs hold the questions.
    if settings.dataset.source == "chartqa":
        questions, notes = read_chartqa(path, any(format.image == BASIC_CHART.name for format in formats))
        return questions, _read_file, notes
    assert isinstance(settings.answers, StatedAnswer)
    file = QuestionsReader(path, _options(settings, formats)._replace(rule=settings.answers.rule)).read()
    return file.claims, file.read_image, file.notes


def _options(settings: Settings, formats: Sequence[Format]) -> ReadOptions:
    return ReadOptions(
        settings.dataset.decimal,
        settings.dataset.separator,
        settings.dataset.skip_labels,
        image_columns=[format.image_column for format in formats if format.image_column],
        text_columns=[format.text_column for format in formats if format.text_column],
        other_columns=settings.slices,
        charts=[format.image for format in formats if format.image in CHART_FORMATS],
        columns=settings.dataset.columns,
    )


def _read_file(name: str) -> bytes:
    return Path(name).read_bytes()
