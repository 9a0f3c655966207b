"""What a model's file says besides its measurements: the claims that were shown, and how it was made."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import routeprobe
from routeprobe.config.conditions import Role
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.records import Dataset
from routeprobe.data.sets.cutting import table_values
from routeprobe.store.activations import MeasuredRows, in_batches
from routeprobe.store.merged_adapters import UNMERGED
from routeprobe.store.responses import NOT_GENERATED
from routeprobe.store.runs import METHOD_VERSION, Run

if TYPE_CHECKING:
    from routeprobe.model.loading.load import Placement


def described(run: Run, dataset: Dataset, prompts: Sequence[Prompt], texts: Sequence[str]) -> MeasuredRows:
    """The rows' values that are known without the model. Measured and reused values are written over the last few."""
    return in_batches(descriptions(run, dataset, prompts, texts))


def descriptions(
    run: Run, dataset: Dataset, prompts: Sequence[Prompt], texts: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """Yield those values for each row in turn."""
    has_sets = run.condition.shape or dataset.has_own_sets
    for claim, prompt, text in zip(run.claims(dataset), prompts, texts, strict=True):
        values: dict[str, Any] = {name: getattr(prompt, name) for name in ("claim_id", "label", "group", "paired")}
        values |= {"claim": prompt.text_of("claim"), "table": prompt.text_of("table"), "image": prompt.image or ""}
        values |= {"prompt": text, "batch_size": 1}
        if prompt.answer:
            values |= {"answer": prompt.answer, "foil": prompt.foil}
            values["further_images"] = json.dumps(prompt.further_images)
        if has_sets and run.condition.generates:
            values["table_values"] = json.dumps(table_values(claim.table) if claim.table.rows else None)
        if not run.intervention:
            values |= {"response": "", "stop_reason": NOT_GENERATED, "tokens/generated": 0}
        yield values


def machine_setup(run: Run, revision: str, placement: "Placement") -> dict[str, Any]:
    """The attributes that the machine adds to the settings: the revision, precision, device and library versions."""
    versions = {name: version(name) for name in ("torch", "transformers", "accelerate", "tokenizers", "pillow")}
    device = "cuda" if placement.gpus else "cpu"
    setup = {"revision": revision, "dtype": placement.dtype, "device": device, "versions": versions}
    return setup | {UNMERGED: True} if run.entry.adapter else setup


def provenance(run: Run, hardware: str, answer_prefix: str) -> dict[str, Any]:
    """The attributes that say which model and settings made a file, and when."""
    return {
        "model": run.model,
        "checkpoint": run.entry.checkpoint,
        "adapter": run.entry.adapter or "",
        "condition": run.condition.name,
        "dataset": run.settings.dataset.model_dump(),
        "prompt_template": run.shown[0][1]._asdict(),
        "answer_prefix": answer_prefix,
        "answers": run.settings.answers.recorded,
        "decoding": {"strategy": "greedy", **run.generation.recorded} if run.generation else {},
        "image_options": run.entry.image,
        "method": METHOD_VERSION,
        "hardware": hardware,
        "routeprobe_version": routeprobe.__version__,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    } | ({"deal": json.dumps(run.deal)} if run.condition.role is Role.MISMATCHED else {})
