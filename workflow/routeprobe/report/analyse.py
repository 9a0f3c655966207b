"""Make one section's tables and figures, as one archive in the store."""

import json
from pathlib import Path
from typing import Any

from routeprobe.analyses import outputs_of
from routeprobe.core.archives import write_files
from routeprobe.core.files import SHIPPED
from routeprobe.core.task import Task
from routeprobe.outputs.sections import SECTIONS, Section
from routeprobe.report.publish import PRIVATE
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
    "dataset": {"path", "url"},
    "model_registry": {"__all__": {"gpus"}},
}


class Analyse(Task):
    section_name: str
    study: Study

    @property
    def section(self) -> Section:
        return next(section for section in SECTIONS if section.name == self.section_name)

    def identity(self) -> Any:
        ignored: dict[str, Any] = {"settings": _ONLY_THROUGH_FILES | self.section.ignores}
        study = self.study.model_dump(mode="json", exclude=ignored | {"variants": {"__all__": ignored}})
        return [self.section_name, study, (SHIPPED / "resources/published.csv").read_text()]

    def run(self, target: Path) -> None:
        results = Results(self.output, self.study)
        outputs = outputs_of(self.section, self.study.settings)
        made = [output.make(results) for output in outputs]
        findings = [finding for output in outputs for finding in output.findings(results)]
        notices = [notice for output in outputs for notice in output.notices(results)]
        print(*(f"routeprobe: {notice}\n" for notice in notices), sep="", end="")
        part = {
            "blocks": [one.block for one in made if one.block],
            "findings": [finding._asdict() for finding in findings],
            "notices": notices,
        }
        files = {path: content for one in made for path, content in one.files.items()}
        write_files(target, files | {PAGE_PART: json.dumps(part).encode()})
