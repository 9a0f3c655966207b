"""The results' public names, which follow from the settings alone."""

from pathlib import PurePath
from typing import NamedTuple

from routeprobe.analyses import outputs_of
from routeprobe.config.settings import MAIN, Settings
from routeprobe.core import layout
from routeprobe.outputs.sections import (
    CAUSAL,
    CONTROLS,
    ERRORS,
    PAPER,
    PREDICTIONS,
    QUESTION_ERRORS,
    QUESTION_REMEDIES,
    REMEDIES,
    SECTIONS,
    Section,
)
from routeprobe.report.page import REPORT

SECTION_TARGETS = {
    **dict.fromkeys(("paper", "paper_tables", "paper_figures"), (PAPER, PREDICTIONS)),
    **dict.fromkeys(("control_tables", "control_figures"), (CONTROLS,)),
    **dict.fromkeys(("causal_tables", "causal_figures"), (CAUSAL,)),
    "errors": (ERRORS, QUESTION_ERRORS),
    **dict.fromkeys(("remedies", "tuning"), (REMEDIES, QUESTION_REMEDIES)),
    "page": (*SECTIONS, None),
}
"""All but `paper`, `errors`, `remedies` and `tuning` are the first release's rules, which scripts may ask for."""
TARGETS = ("downloads", "activations", *SECTION_TARGETS)


class Part(NamedTuple):
    """Files that are published together: a section's, or the page."""

    variant: str
    section: Section | None
    captions: dict[str, str]
    """By path under `output`."""

    @property
    def name(self) -> str:
        """Its name in the rule `publish_<name>`, and that of its manifest."""
        name = self.section.name if self.section else "page"
        return name if self.variant == MAIN else f"{name}_{self.variant}"

    @property
    def description(self) -> str:
        """What it is, in words."""
        what = f"the files of the section '{self.section.name}'" if self.section else "the report"
        return what if self.variant == MAIN else f"{what}, for the variant {self.variant}"

    @property
    def paths(self) -> list[str]:
        """Its files, as paths under `output`."""
        return list(self.captions)

    @property
    def heading(self) -> str:
        """Its category in Snakemake's own report."""
        return (self.section.heading if self.section else "") or "Pages and claims"

    @property
    def folder(self) -> str:
        """The folder under `output` of its variant's results."""
        return _folder(self.variant)


def public_parts(variants: dict[str, Settings]) -> list[Part]:
    """All that these variants publish, each with its sections before its page."""
    parts = []
    for variant, settings in variants.items():
        for section in SECTIONS:
            captions = {
                str(PurePath(_folder(variant), path)): f"{one.title or one.name}. {one.caption}".replace("?.", "?")
                for one in outputs_of(section, settings)
                for path in one.paths(settings.without_served() if one.needs_states else settings)
            }
            if captions and (variant == MAIN or section.is_in_variants):
                parts.append(Part(variant, section, captions))
        page = {str(PurePath(_folder(variant), REPORT)): "One page with every table and figure."}
        parts.append(Part(variant, None, page))
    return parts


def _folder(variant: str) -> str:
    return "" if variant == MAIN else layout.VARIANT.format(variant=variant)
