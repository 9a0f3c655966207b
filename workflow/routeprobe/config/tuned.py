"""The note that lies in an adapter which routeprobe tuned, and the settings that compare it with its base."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from routeprobe.config.checkpoint import is_hub_name, weights_fingerprint
from routeprobe.config.settings import Settings
from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.core.files import read_text

NOTE = "tuning.json"
COMPARE = "tuning: {compare: true}"
"""The line of settings that gives a second diagnosis and error budget."""


class Check(NamedTuple):
    """A LoRA's scores on the validation rows, after some steps of training."""

    part: str
    drawn: int
    """How many rows of drawn sets it was trained on, besides the study's own."""
    step: int
    right: int
    loss: float
    training_loss: float
    """The mean since the check before."""

    @property
    def merit(self) -> tuple[int, float]:
        """Of two checks, the one with the higher is better."""
        return self.right, -self.loss


class TuningNote(BaseModel):
    """How an adapter was trained and chosen."""

    key: str
    model: str
    revision: str = ""
    """The hub commit that was tuned, or a hash of the checkpoint's folder."""
    format: str
    rate: float
    training: int
    validation: int
    right_untuned: int
    checks: list[Check]
    chosen: Check | None
    """None where no check had more answers right than the untuned model. The adapter then changes nothing."""
    skills: list[str]
    """Those of the drawn sets."""
    remarks: list[str]
    """Sentences on what was left out, and why."""
    weights: str
    """A hash of the adapter's weights."""
    seen: list[str]
    """Hashes of the evidence on which it was trained or chosen."""


def note_in(folder: Path | str | None) -> TuningNote | None:
    """Return the note in an adapter's folder, or None if it has none of ours."""
    if folder is None or not Path(folder, NOTE).is_file():
        return None
    try:
        return TuningNote.model_validate_json(read_text(Path(folder, NOTE)))
    except (ValueError, InputError):
        return None


def adapter_folder(settings: Settings, model: str, format: str) -> Path:
    """Return the public folder of a model's adapter for one format."""
    return Path(settings.output, layout.ADAPTER.format(model=model, format=format))


def compared_with_tuned(settings: Settings) -> dict[str, Any]:
    """Return the unchecked settings of a second study: each tuned model after its base, on charts that neither saw."""
    config, models, folders = settings.model_dump(), [], []
    for model in settings.local_models:
        own = {one.name: adapter_folder(settings, model, one.name) for one in settings.tuned_conditions}
        helped = {format: note for format, folder in own.items() if (note := note_in(folder)) and note.chosen}
        if not helped:
            continue
        models.append(model)
        config["model_registry"][model]["revision"] = _tuned_revision(settings, model, helped.values())
        for format in helped:
            models.append(f"{model}-tuned" + (f"-{format}" if len(helped) > 1 else ""))
            config["model_registry"][models[-1]] = config["model_registry"][model] | {"adapter": str(own[format])}
            folders.append(str(own[format]))
    if not models:
        raise InputError(
            f"tuning.compare: {settings.output} holds no adapter that helped. Run the target `tuning` first, without "
            "this setting; tables/tuning says how it went."
        )
    return config | {
        "output": str(Path(settings.output, layout.TUNED_STUDY)),
        "dataset": config["dataset"] | {"unseen_by": [*settings.dataset.unseen_by, *folders]},
        "models": models,
        "responses": {},
        "errors": config["errors"] | {"enabled": settings.errors.enabled is not False, "stand_ins": {}},
        "remedies": {"enabled": False},
        "tuning": {"enabled": False},
        "interventions": {},
        "variants": {},
    }


def _tuned_revision(settings: Settings, model: str, notes: Iterable[TuningNote]) -> str | None:
    """The entry's `revision` for the weights that were tuned, as the hub may have moved on. Others are refused."""
    entry, revisions = settings.model_registry[model], {note.revision for note in notes} - {""}
    hashes = weights_fingerprint(entry, Path(settings.output))
    here = hashes.get("whole") or hashes.get("weights")
    if len(revisions | ({here} if here else set())) > 1:
        raise InputError(
            f"tuning.compare: the weights of {model} have changed since it was tuned. Run the target `tuning` again, "
            "without this setting."
        )
    return revisions.pop() if revisions and is_hub_name(entry.checkpoint) else entry.revision
