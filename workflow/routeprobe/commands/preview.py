"""`routeprobe check --preview`: one page with each table as it was read, beside its chart and its prompts."""

import base64
from collections.abc import Hashable
from pathlib import Path

from tqdm import tqdm

from routeprobe.config.conditions import CHART_FORMATS
from routeprobe.config.settings import Settings
from routeprobe.core.errors import InputError
from routeprobe.core.files import write_text
from routeprobe.data.dataset import load_source
from routeprobe.data.images import media_type
from routeprobe.data.prompts.building import build_prompts
from routeprobe.data.prompts.templates import load_template
from routeprobe.data.records import Claim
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
        by_evidence.setdefault((claim.table, claim.caption, *claim.images.values()), []).append(claim)
    templates = {condition: load_template(settings, condition) for condition in settings.format_conditions}
    # The four charts show the same reading of a table, so one of them is enough.
    skipped = [c for c in templates if c.image in CHART_FORMATS and not c.text][1:]
    entries = []
    for claims in tqdm(by_evidence.values(), desc="preview", mininterval=2):
        views = []
        for condition, template in templates.items():
            is_shown = claims[0].id in dataset.paired or condition.has_unpaired_claims
            if is_shown and (
                condition not in skipped or claims[0].images[str(condition.image)] not in images.cell_counts
            ):
                prompt = build_prompts(dataset, claims[:1], condition, template, settings.dataset, settings.answers)[0]
                image = base64.b64encode(images.makers[prompt.image]()).decode() if prompt.image else None
                kind = media_type(prompt.image or "")
                text = "".join(text for _, text in prompt.parts)
                views.append(
                    {"label": condition.label, "image": image, "kind": kind, "system": prompt.system, "text": text}
                )
        entries.append({"claims": claims, "views": views, "reason": dataset.table_only.get(claims[0].id)})
    path = Path(settings.output, "preview.html")
    write_text(path, render(Path(__file__).with_name("preview.html"), entries=entries, notes=dataset.notes))
    print(f"Wrote {path}")
