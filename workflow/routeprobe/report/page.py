"""One self-contained page with every table and figure."""

import json
from pathlib import Path
from typing import Any

import routeprobe
from routeprobe.config.settings import MAIN, Settings
from routeprobe.core.archives import read_files, write_files
from routeprobe.core.task import Task
from routeprobe.data.prepare import prepared_dataset
from routeprobe.outputs.sections import DIAGNOSIS, SECTIONS
from routeprobe.outputs.templates import render
from routeprobe.report.analyse import PAGE_PART
from routeprobe.report.publish import SUMMARY

REPORT = "report.html"


class Page(Task):
    settings: Settings
    variant: str
    sections: dict[str, str]
    """By name, each one's archive."""
    notes: list[str] | None
    """About the dataset. None takes those of the prepared one."""

    def identity(self) -> Any:
        return [super().identity(), routeprobe.__version__]

    def run(self, target: Path) -> None:
        import yaml

        parts = {name: json.loads(read_files(self.output / path)[PAGE_PART]) for name, path in self.sections.items()}
        blocks = [block for part in parts.values() for block in part["blocks"]]
        provenance = next(block["records"] for block in blocks if block["macro"] == "provenance")
        notes = self.notes
        if notes is None:
            notes = prepared.notes if (prepared := prepared_dataset(self.output)) else []
        shown = self.settings.model_dump(mode="json")
        shown["model_registry"] = {name: shown["model_registry"][name] for name in self.settings.models}
        page = render(
            Path(__file__).with_name("page.html"),
            sections=[
                (section, parts[section.name]) for section in SECTIONS if section.heading and section.name in parts
            ],
            notices=[*notes, *(notice for part in parts.values() for notice in part["notices"])],
            provenance=provenance,
            settings=self.settings,
            settings_text=yaml.safe_dump(shown, sort_keys=False, allow_unicode=True),
            variant=None if self.variant == MAIN else self.variant,
            version=routeprobe.__version__,
        )
        findings = parts[DIAGNOSIS.name]["findings"] if DIAGNOSIS.name in parts and self.variant == MAIN else []
        lines = [
            f"\n{one['subject']}: {one['statement']}\n" + "".join(f"  {d}\n" for d in one["details"])
            for one in findings
        ]
        write_files(target, {REPORT: page.encode(), SUMMARY: "".join(lines).encode()})
