"""Make one section's tables and figures, as one archive in the store."""

import json
from collections.abc import Callable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from routeprobe.analyses import outputs_of
from routeprobe.core.archives import write_members
from routeprobe.core.files import SHIPPED
from routeprobe.core.task import Task
from routeprobe.outputs.kinds import Made, Output, Records
from routeprobe.outputs.sections import SECTIONS, Section
from routeprobe.report.publish import PRIVATE
from routeprobe.results.base import BaseResults, Row
from routeprobe.results.questions import QuestionResults
from routeprobe.results.results import Results
from routeprobe.store.study import Study

PAGE_PART = PRIVATE + "page.json"
# These reach an analysis only through the model runs' files, whose keys it has.
_ONLY_THROUGH_FILES = {
    "output": True,
    "extraction": True,
    "variants": True,
    "prompts": True,
    "generation": True,
    "errors": True,
    "remedies": True,
    "tuning": {"parts", "steps", "batch", "rank", "rate", "sets"},
    "dataset": {"path", "url"},
    "model_registry": {"__all__": {"gpus", "api_key_variable", "concurrency", "timeout"}},
}


class Analyse(Task):
    """The job that makes one section's files and its part of the page."""

    section_name: str
    study: Study

    @property
    def section(self) -> Section:
        """The section that has the task's `section_name`."""
        return next(section for section in SECTIONS if section.name == self.section_name)

    def identity(self) -> object:
        ignored: dict[str, Any] = {"settings": _ONLY_THROUGH_FILES | self.section.ignores}
        study = self.study.model_dump(mode="json", exclude=ignored | {"variants": {"__all__": ignored}})
        return [self.section_name, study, (SHIPPED / "resources/published.csv").read_text()]

    def run(self, target: Path) -> None:
        opened, served = cache(self._results), self.study.settings.served_models

        def results(output: Output[Any]) -> BaseResults:
            return opened(bool(served) and output.needs_states)

        made = [(output, output.make(results(output))) for output in outputs_of(self.section, self.study.settings)]
        part = _page_part(self.section, made, results)
        if served and self.section.needs_states:
            part["notices"].append(f"Left out where states are needed, as a server gives none: {', '.join(served)}.")
        print(*(f"routeprobe: {notice}\n" for notice in part["result_notices"] + part["notices"]), sep="", end="")
        files = {path: content for _, one in made for path, content in one.files.items()}
        files[PAGE_PART] = json.dumps(part).encode()
        write_members(target, chain(files.items(), *(one.folder for _, one in made)))

    def _results(self, without_served: bool) -> BaseResults:
        study = self.study.without_served() if without_served else self.study
        return (QuestionResults if self.section.is_on_questions else Results)(self.output, study)


def _page_part(
    section: Section, made: list[tuple[Output[Any], Made]], results: Callable[[Output[Any]], BaseResults]
) -> Row:
    """Return what the page shows of a section, as values that JSON can hold."""
    outputs = [output for output, _ in made]
    blocks, unshown = [], []
    for output, one in made:
        about = {name: getattr(output, name) for name in ("name", "title", "caption", "in_paper")}
        about |= {"paths": output.paths(results(output).settings), "why_empty": one.why_empty}
        if one.block:
            blocks.append(about | one.block)
        if not one.block or isinstance(output, Records):
            unshown.append(about)
    notices = [(output, notice) for output in outputs for notice in output.notices(results(output))]
    return {
        "name": section.name,
        "short_heading": section.heading,
        "heading": next((output.heading(results(output)) for output in outputs if output.heading), section.heading),
        "introduction": section.introduction,
        "findings": [finding._asdict() for output in outputs for finding in output.findings(results(output))],
        "notices": [notice for output, notice in notices if not output.bears_on_result],
        "result_notices": [notice for output, notice in notices if output.bears_on_result],
        "blocks": blocks,
        "unshown": unshown,
    }
