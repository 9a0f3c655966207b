"""Which of the stages with fixed file names must run again.

Snakemake misses edits to imported code, and forgets parameters with `.snakemake/`. So each such stage leaves a
receipt: a hash of its code, settings and inputs. A stage is stale when its receipt is not the one wanted.
"""

import json
from pathlib import Path

from routeprobe.data.records import Dataset
from routeprobe.files import SHIPPED, code_digest, digest
from routeprobe.plan.outputs import sections
from routeprobe.plan.study import Study


def stage_keys(study: Study, dataset: Dataset | None) -> dict[str, str]:
    settings = study.settings
    # A download is unknown to the first plan, and never changes after it.
    content = None if study.download or dataset is None else [claim.model_dump() for claim in dataset.claims]
    keys = {"prepare": digest([code_digest("data"), settings.dataset.model_dump(), settings.formats, content])}
    shared = [
        code_digest("stats", "probe", "activations.py", "spreadsheet.py", "config/conditions.py"),
        settings.controls.model_dump(include={"enabled", "bootstrap", "seed"}),
    ]
    extracted = [(run.model, run.condition, run.ticket) for run in study.runs if run.kind == "extract"]
    inputs = {
        "paper": [extracted, study.probe_key],
        "control": [extracted, study.probe_key, settings.controls.model_dump()],
        "causal": [(run.kind, run.model, run.condition, run.ticket) for run in study.runs],
    }
    report_code = code_digest("report")
    for name in sections(study):
        keys[f"{name}_tables"] = digest([shared, inputs[name]])
        keys[f"{name}_figures"] = digest([report_code, keys[f"{name}_tables"]])
    published = digest((SHIPPED / "resources/published.csv").read_bytes())
    drawn = [key for stage, key in keys.items() if stage.endswith("_figures")]
    return keys | {"page": digest([drawn, published, settings.model_dump()])}


def is_stage_stale(study: Study, stage: str, dataset: Dataset | None) -> bool:
    receipt = study.receipt(stage)
    if not receipt.exists() or receipt.read_text() != study.stage_keys[stage]:
        return True
    images = {name for claim in dataset.claims for name in claim.images.values()} if dataset else set()
    return stage == "prepare" and not all((study.images / name).exists() for name in images)


def is_fetch_stale(study: Study, model: str) -> bool:
    """True once the weights have left the place that was noted, as when the hub's cache is cleared."""
    note = study.fetched(model)
    return note.exists() and not Path(json.loads(note.read_text())["folder"], "config.json").exists()
