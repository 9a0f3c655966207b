"""One self-contained page with every table and figure, and the summary that ends a run."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path, PurePath

import routeprobe
from routeprobe.config.settings import MAIN, Settings
from routeprobe.core import layout
from routeprobe.core.archives import read_files, write_files
from routeprobe.core.task import Task
from routeprobe.data.prepare import prepared_dataset
from routeprobe.outputs.sections import (
    DIAGNOSIS,
    ERRORS,
    QUESTION_COMPARISON,
    QUESTION_DIAGNOSIS,
    QUESTION_ERRORS,
    QUESTION_REMEDIES,
    QUESTION_RESULT,
    REMEDIES,
    RESULT,
    SECTIONS,
)
from routeprobe.outputs.templates import render
from routeprobe.report.analyse import PAGE_PART
from routeprobe.report.publish import SUMMARY
from routeprobe.report.repeat import claims_file_digest, log_digests, own_templates, pinned_settings
from routeprobe.report.terms import QUESTION_TERMS, TERMS, Glossary
from routeprobe.results.results import Row

REPORT = "report.html"
# The page shows its links into the folder only where it can load this style sheet, so sent alone it has no dead link.
_FOLDER_STYLE = "claims/report.css"
_FOLDER_RULES = b".beside { display: inline !important; } .alone { display: none !important; }\n"
_EMBEDDED_TYPES = {".csv": "text/csv", ".md": "text/markdown", ".tex": "text/x-tex", ".pdf": "application/pdf"}
_MAX_EMBEDDED_BYTES = 1_000_000
_SUMMED_UP = [
    section.name
    for section in (ERRORS, REMEDIES, DIAGNOSIS, QUESTION_REMEDIES, QUESTION_DIAGNOSIS, QUESTION_COMPARISON)
]
_SOURCES = {
    "scitabalign_plus": "SciTabAlign+",
    "scitab": "SciTab",
    "synthetic": "generated claims on generated tables (synthetic)",
    "comparisons": "generated comparisons on generated tables",
}


class Page(Task):
    """The job that joins a study's sections into its report."""

    settings: Settings
    variant: str
    sections: dict[str, str]
    """By name, each one's archive."""
    notes: list[str] | None
    """About the dataset. None takes those of the prepared one."""

    def identity(self) -> object:
        shown = [own_templates(self.settings), claims_file_digest(self.settings), routeprobe.__version__]
        return [super().identity(), *shown, log_digests(self.settings)]

    def run(self, target: Path) -> None:
        parts, files = self._read_sections()
        records = {block["macro"]: block.get("records") for part in parts.values() for block in part["blocks"]}
        provenance = records.get("provenance") or []
        revisions = [(MAIN, run["model"], run["revision"]) for run in provenance]
        revisions += [(one["variant"], one["model"], one["revision"]) for one in records.get("revisions", [])]
        notices = [notice for part in parts.values() for notice in part["result_notices"]] + self._dataset_notes()
        asks_questions = self.settings.asks_questions
        result = parts.pop((QUESTION_RESULT if asks_questions else RESULT).name)
        if budget := parts.pop(QUESTION_ERRORS.name, None):
            result |= {name: budget[name] + result[name] for name in ("findings", "blocks", "unshown")}
            notices = budget["notices"] + notices
        title, data = result["heading"] if asks_questions else self._title(provenance), self._data_name()
        page = render(
            Path(__file__).with_name("page.html"),
            macros="blocks.html",
            style="page.css",
            folder_style=_FOLDER_STYLE,
            title=title,
            data=data,
            noun="question" if asks_questions else "claim",
            result=result,
            notices=notices,
            sections=[part for part in parts.values() if part["heading"]],
            unshown=[output for part in (result, *parts.values()) for output in part["unshown"]],
            table_only=layout.TABLE_ONLY if self._lists_table_only() else "",
            downloads={path: _data_url(kind, files[path]) for path in files if (kind := _embedded_type(path, files))},
            picture=lambda path: _data_url("image/png", files[path]),
            pieces=_pieces,
            glossary=Glossary(QUESTION_TERMS if asks_questions else TERMS),
            provenance=provenance,
            settings=self.settings,
            settings_text=pinned_settings(self.settings, revisions),
            templates=own_templates(self.settings),
            claims_file_digest=claims_file_digest(self.settings),
            log_digests=log_digests(self.settings),
            variant=None if self.variant == MAIN else self.variant,
            version=routeprobe.__version__,
        )
        summary = "".join(f"{line}\n" for line in self._summary(f"{title}, from {data}", result, parts, notices))
        write_files(target, {REPORT: page.encode(), _FOLDER_STYLE: _FOLDER_RULES, SUMMARY: summary.encode()})

    def _read_sections(self) -> tuple[dict[str, Row], dict[str, bytes]]:
        """Return each section's part of the page, in the page's order, and the sections' tables and figures."""
        parts: dict[str, Row] = {}
        files: dict[str, bytes] = {}
        for name in (section.name for section in SECTIONS if section.name in self.sections):
            files |= read_files(self.output / self.sections[name], PAGE_PART, "tables/", "figures/")
            parts[name] = json.loads(files.pop(PAGE_PART))
        return parts, files

    def _lists_table_only(self) -> bool:
        return self.variant == MAIN and bool(self.settings.models) and (self.output / layout.TABLE_ONLY).exists()

    def _dataset_notes(self) -> list[str]:
        if self.notes is not None:
            return self.notes
        prepared = prepared_dataset(self.output)
        return prepared.notes if prepared else []

    def _title(self, provenance: list[Row]) -> str:
        run = max(provenance, key=lambda run: run["claims"])  # A server may have left some unanswered.
        groups = "1 group" if run["groups"] == 1 else f"{run['groups']} groups"
        return f"{', '.join(self.settings.models)} on {run['claims']} claims in {groups}"

    def _data_name(self) -> str:
        dataset = self.settings.dataset
        if dataset.source == "logs":
            return f"the questions in {', '.join(PurePath(path).name for path in self.settings.responses.values())}"
        if dataset.source == "chartqa":
            return f"ChartQA ({PurePath(dataset.path or '').name})"
        return _SOURCES.get(dataset.source) or PurePath(dataset.path or dataset.source).name

    def _summary(self, title: str, result: Row, parts: dict[str, Row], notices: list[str]) -> Iterator[str]:
        """Yield the lines of the page's first screen and, for the study itself, those of its main findings."""
        yield ""
        yield f"Result of {title}" if self.variant == MAIN else f"Result of the variant {self.variant}: {title}"
        yield from _as_lines(result["findings"], notices)
        for name, part in parts.items():
            if self.variant == MAIN and name in _SUMMED_UP:
                yield from ("", part["heading"], *_as_lines(part["findings"], part["notices"]))


def _pieces(finding: Row) -> Iterator[tuple[str, str | None]]:
    """Yield the parts of a finding's statement, each with the address that it leads to, if any."""
    rest = finding["statement"]
    for phrase, address in finding["links"]:
        before, found, rest = rest.partition(phrase)
        yield from ((before, None), (found, address))
    yield rest, None


def _as_lines(findings: list[Row], notices: list[str]) -> Iterator[str]:
    for finding in findings:
        yield f"  {finding['subject']}: {finding['statement']}".rstrip()
        yield from (f"    {detail}" for detail in finding["details"])
    yield from (f"  Note: {notice}" for notice in notices)


def _embedded_type(path: str, files: dict[str, bytes]) -> str | None:
    """Return the media type of a file that the page carries as a download, and None for any other."""
    return _EMBEDDED_TYPES.get(PurePath(path).suffix) if len(files[path]) <= _MAX_EMBEDDED_BYTES else None


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
