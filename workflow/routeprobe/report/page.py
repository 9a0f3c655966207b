"""One self-contained page with every table and figure."""

import base64
import json
from pathlib import Path

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

import routeprobe
from routeprobe.files import read_text, write_text
from routeprobe.plan.outputs import sections
from routeprobe.plan.study import Study
from routeprobe.report.captions import FIGURES
from routeprobe.report.examples_figure import examples_heading
from routeprobe.report.names import NAMES
from routeprobe.report.notices import notices
from routeprobe.report.published import with_published
from routeprobe.report.typeset import typeset
from routeprobe.spreadsheet import read_csv
from routeprobe.stats import verdicts

_PLAIN_VERDICTS = {
    verdicts.NO_SIGNAL: "Probes do not clearly do better with the right evidence than with another table's.",
    verdicts.ROUTED: "What the evidence says about the claim reaches the position that answers.",
    verdicts.NOT_ROUTED: "The states hold what the evidence says, but less of it reaches the position that answers.",
    verdicts.INCONCLUSIVE: "These data can't settle it.",
}


def write_page(study: Study) -> None:
    parts, settings = sections(study).values(), study.settings
    names = [name for section in parts for name in section.tables]
    tables = {name: read_csv(study.table(name)) for name in [*names, "probe_layers"]}
    provenance, examples = (json.loads(read_text(study.figure_data(f"{n}.json"))) for n in ("provenance", "examples"))
    figures = {
        name: (*FIGURES[name], base64.b64encode(study.figure(name, "png").read_bytes()).decode())
        for section in parts
        for name in section.figures
        if name in FIGURES
    }
    shown = settings.model_dump() | {
        "model_registry": {name: study.model(name).model_dump() for name in settings.models}
    }
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("page.html").render(
        tables={name: typeset(name, with_published(name, tables[name], settings)) for name in names},
        figures=figures,
        verdicts=tables["verdicts"].to_dict("records") if "verdicts" in tables else [],
        plain_verdicts=_PLAIN_VERDICTS,
        notices=list(notices(tables, provenance)),
        examples=[(examples_heading(sample), sample["examples"]) for sample in examples],
        provenance=provenance,
        settings=settings,
        settings_text=yaml.safe_dump(shown, sort_keys=False, allow_unicode=True),
        names=NAMES,
        version=routeprobe.__version__,
    )
    write_text(study.page, page)
