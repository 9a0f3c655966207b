"""`routeprobe check --preview`: one page with each table as it was read, beside its chart and its prompts."""

import base64
from collections.abc import Hashable
from pathlib import Path

from tqdm import tqdm

from routeprobe.config.conditions import CHART_FORMATS, Condition
from routeprobe.config.settings import Settings
from routeprobe.core.errors import InputError
from routeprobe.core.files import write_text
from routeprobe.data.dataset import load_source
from routeprobe.data.images import media_type
from routeprobe.data.prompts.building import build_prompts
from routeprobe.data.prompts.templates import load_template
from routeprobe.data.records import Claim, Dataset
from routeprobe.data.sources.named import source_path
from routeprobe.outputs.templates import render


def write_preview(settings: Settings) -> None:
    """Write `preview.html` to the output folder, with the images inside it."""
    if (source := source_path(settings)) and not source.exists():
        raise InputError(
            f"--preview needs the dataset, and {source} is not here. `routeprobe run downloads` fetches one."
        )
    dataset, images = load_source(settings)
    by_evidence: dict[Hashable, list[Claim]] = {}
    for claim in dataset.claims:
        key = (claim.table, claim.caption, dataset.has_questions and claim.group, *claim.all_images)
        by_evidence.setdefault(key, []).append(claim)
    conditions = settings.format_conditions if settings.models else []
    templates = {condition: load_template(settings, condition) for condition in conditions}
    having = {condition: _ids_under(dataset, condition) for condition in conditions}
    # The four charts show the same reading of a table, so one of them is enough.
    skipped = [c for c in conditions if c.image in CHART_FORMATS and not c.text][1:]
    entries = []
    for claims in tqdm(by_evidence.values(), desc="preview", mininterval=2):
        views, first = [], claims[0]
        for condition, template in templates.items():
            is_repeat = condition in skipped and first.images.get(str(condition.image)) in images.cell_counts
            if first.id in having[condition] and not is_repeat:
                prompt = build_prompts(dataset, [first], condition, template, settings.dataset, settings.answers)[0]
                shown = [(media_type(name), base64.b64encode(images.makers[name]()).decode()) for name in prompt.images]
                text = "".join(text for _, text in prompt.parts)
                views.append({"label": condition.label, "images": shown, "system": prompt.system, "text": text})
        entries.append({"claims": claims, "views": views, "reason": dataset.table_only.get(first.id)})
    path = Path(settings.output, "preview.html")
    write_text(path, render(Path(__file__).with_name("preview.html"), entries=entries, dataset=dataset))
    print(f"Wrote {path}")


def _ids_under(dataset: Dataset, condition: Condition) -> set[str]:
    if dataset.has_questions:
        return {question.id for question in dataset.questions_under(condition)}
    return {claim.id for claim in dataset.claims} if condition.has_unpaired_claims else dataset.paired
