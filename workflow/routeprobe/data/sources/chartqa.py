"""A split of ChartQA in its own layout: `*_human.json`, `*_augmented.json`, `png/` and `tables/`."""

from pathlib import Path, PureWindowsPath

from routeprobe.config.conditions import BASIC_CHART
from routeprobe.core.errors import InputError, counted
from routeprobe.core.files import read_text
from routeprobe.data.cells import NOT_TEXT
from routeprobe.data.records import NO_TABLE, Claim, Table
from routeprobe.data.sources.claims_file.records import Required, read_records, require_few_claims
from routeprobe.data.sources.claims_file.values import checked_text, field_name
from routeprobe.data.tables.delimited import split_rows
from routeprobe.data.tables.findings import Findings
from routeprobe.data.tables.reading import LIMITS
from routeprobe.data.tables.table_layout import require_true_header, text_layout

_PARTS = ("human", "augmented")
_FIELDS = ("query", "label", "imgname")


def read_chartqa(folder: Path, needs_images: bool) -> tuple[list[Claim], list[str]]:
    """The split's questions, those that people wrote first, and notes for the user. Ids count within each file."""
    findings, questions, files = Findings(), [], _question_files(folder)
    tables: dict[str, Table] = {}
    faults = []
    for part, path in files.items():
        records = read_records(path, None, findings, Required([(name,) for name in _FIELDS]))
        for number, (where, record) in enumerate(records, start=1):
            fields = {field_name(header): value for header, value in record}
            texts = [checked_text(f"{where}, column {n}", fields.get(n), findings, is_needed=True) for n in _FIELDS]
            if not all(texts):
                continue
            question, answer, image = texts[0], texts[1], folder / "png" / PureWindowsPath(texts[2]).name
            if image.stem not in tables:
                if needs_images and not image.is_file():
                    findings.problem(f"{where}, column imgname", f"the image {image} does not exist", kind="no image")
                try:
                    tables[image.stem] = _table(folder / "tables" / f"{image.stem}.csv")
                except InputError as error:
                    tables[image.stem] = NO_TABLE
                    faults.append(str(error).rstrip("."))
            questions.append(
                Claim(
                    id=f"{part}-{number}",
                    claim=question,
                    label=answer,
                    group=image.stem,
                    table=tables[image.stem],
                    columns={"split": part},
                    images={BASIC_CHART.name: str(image)},
                )
            )
    findings.raise_if_any("the questions can't be read")
    require_few_claims(folder, len(questions))
    if not questions:
        raise InputError(f"{folder} holds no questions")
    notes = [f"{folder} has no *_{part}.json, so it is not the whole split." for part in _PARTS if part not in files]
    if faults:
        count = sum(not question.table.rows for question in questions)
        notes.append(
            f"The table is missing or can't be read for {counted(len(faults), 'chart')}, which leaves "
            f"{counted(count, 'question')} without one. The first: {faults[0]}."
        )
    return questions, notes


def _question_files(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise InputError(
            f"source 'chartqa' reads a split's folder, and {folder} is none. For a single file, use source 'custom'."
        )
    # macOS leaves a hidden twin of each file in an archive.
    found = {part: sorted(folder.glob(f"[!.]*_{part}.json")) for part in _PARTS}
    if several := next((paths for paths in found.values() if len(paths) > 1), None):
        raise InputError(f"{folder} should hold one split, and has {' and '.join(path.name for path in several)}")
    if any(found.values()):
        return {part: paths[0] for part, paths in found.items() if paths}
    patterns = [f"{below}/*_{part}.json" for below in ("*", "*/*") for part in _PARTS]
    splits = sorted({str(path.parent) for pattern in patterns for path in folder.glob(pattern)})
    advice = f" Name the folder of one split: {' or '.join(splits[:5])}" if splits else ""
    raise InputError(f"{folder} has neither *_human.json nor *_augmented.json, as a split of ChartQA has.{advice}")


def _table(path: Path) -> Table:
    """The cells as the file has them, faults included, since published results on the tables rest on those."""
    text = read_text(path)
    LIMITS.check(path, size=len(text))
    rows = [row.cells for row in split_rows(path, text, ",", LIMITS)]
    widths = set(map(len, rows))
    if len(widths) != 1 or (widths != {2} and not any(rows[0][1:])):
        # A spreadsheet may have saved it again, with another separator or a title.
        layout = text_layout(path, text, None, LIMITS)
        require_true_header(str(path), layout)
        rows = [row.cells for row in layout.rows]
    if len(rows) < 2 or NOT_TEXT.search(text):
        raise InputError(f"{path} is not a header with rows of text")
    width = max(map(len, rows))
    LIMITS.check(path, cells=width * len(rows))
    header, *body = (tuple(cells + [""] * (width - len(cells))) for cells in rows)
    return Table(columns=header, rows=tuple(body), has_one_header=True)
