"""The results' public names, which follow from the settings alone."""

from pathlib import PurePath
from typing import NamedTuple

from routeprobe.analyses import outputs_of
from routeprobe.config.settings import MAIN, Settings
from routeprobe.core import layout
from routeprobe.outputs.sections import CAUSAL, CONTROLS, PAPER, PREDICTIONS, SECTIONS, Section
from routeprobe.report.page import REPORT

SECTION_TARGETS = {
    **dict.fromkeys(("paper", "paper_tables", "paper_figures"), (PAPER, PREDICTIONS)),
    **dict.fromkeys(("control_tables", "control_figures"), (CONTROLS,)),
    **dict.fromkeys(("causal_tables", "causal_figures"), (CAUSAL,)),
    "page": (*SECTIONS, None),
}
"""All but `paper` are names of the first release's rules, which scripts may ask for."""
TARGETS = ("downloads", "activations", *SECTION_TARGETS)


class Part(NamedTuple):
    """Files that are published together: a section's, or the page."""

    variant: str
    section: Section | None
    captions: dict[str, str]
    """By path under `output`."""

    @property
    def name(self) -> str:
        return (self.section.name if self.section else "page") + f"_{self.variant}" * (self.variant != MAIN)

    @property
    def paths(self) -> list[str]:
        return list(self.captions)

    @property
    def heading(self) -> str:
        return (self.section.heading if self.section else "") or "Pages and claims"

    @property
    def folder(self) -> str:
        return _folder(self.variant)


def public_parts(variants: dict[str, Settings]) -> list[Part]:
    parts = []
    for variant, settings in variants.items():
        for section in SECTIONS:
            captions = {
                str(PurePath(_folder(variant), path)): f"{output.title or output.name}. {output.caption}".replace(
                    "?.", "?"
                )
                for output in outputs_of(section, settings)
                for path in output.paths(settings)
            }
            parts += [Part(variant, section, captions)] * bool(captions) * (variant == MAIN or section.is_in_variants)
        page = {str(PurePath(_folder(variant), REPORT)): "One page with every table and figure."}
        parts.append(Part(variant, None, page))
    return parts


def _folder(variant: str) -> str:
    return "" if variant == MAIN else layout.VARIANT.format(variant=variant)
