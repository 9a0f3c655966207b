"""The part of `routeprobe check` that runs an untested model, to compare each fast path with a plain forward pass."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from accelerate.utils import get_max_memory
from PIL import Image

from routeprobe.commands.glance import tested_note
from routeprobe.config.models import ModelSettings
from routeprobe.config.settings import ExtractionSettings
from routeprobe.core.errors import InputError
from routeprobe.data.prompts.building import Prompt
from routeprobe.extract.self_check import require_faithful
from routeprobe.model.families import is_tested
from routeprobe.model.loading.checkpoints import Checkpoint, open_checkpoint, outline
from routeprobe.model.loading.files import locate, weight_files
from routeprobe.model.loading.load import Placement, choose_placement, load_model
from routeprobe.model.loading.weights import quantisation
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import PromptEncoder

_MOST_BYTES_ON_CPU = 16 * 10**9
"""A login node may have room for more, but is shared and would take minutes."""
_SAMPLES = {"The second bar is far above the first in every year of the study.": (320, 200), "A wins.": (200, 260)}


def fast_path_notes(name: str, entry: ModelSettings, extraction: ExtractionSettings) -> list[str]:
    """Return what the user should know of the model's fast paths. A model that is wrong without them is refused."""
    checkpoint = open_checkpoint(name, entry, locate(name, entry))
    kind = checkpoint.config.model_type
    if is_tested(checkpoint.config):
        return [tested_note(name, kind)]
    untested = f"{name}: {kind} with a {checkpoint.config.get_text_config().model_type} decoder is not a tested family"
    later = "Each job will compare its fast paths with a plain forward pass, and turn off any that disagrees."
    files = weight_files(name, checkpoint.folder)
    if not files or not all(map(Path.exists, files)):
        return [f"{untested}, and its weights are not here. {later} `check --pilot` fetches them and does so now."]
    if (placement := _placement_here(name, entry, checkpoint, extraction)) is None:
        return [f"{untested}, and can't be run on this machine. {later}"]
    with tempfile.TemporaryDirectory() as folder:
        encoder = PromptEncoder(checkpoint.processor, checkpoint.config.image_token_id, entry.image, Path(folder))
        batch = [encoder.encode(_sample(claim, size, Path(folder))) for claim, size in _SAMPLES.items()]
    notes = require_faithful(name, Reader(load_model(name, checkpoint, placement), encoder), batch)
    if not notes:
        return [f"{untested}. Each of its fast paths was compared with a plain forward pass, and agrees."]
    return [f"{untested}, so each of its fast paths was compared with a plain forward pass.", *notes]


def _placement_here(
    name: str, entry: ModelSettings, checkpoint: Checkpoint, extraction: ExtractionSettings
) -> Placement | None:
    """The job's own GPUs if it would run on this machine, or else the CPU if the model is small enough."""
    with suppress(InputError):
        if not shutil.which("sbatch") and (placement := choose_placement(name, entry, extraction)).gpus:
            return placement
    size = 4 * outline(checkpoint.config).num_parameters()
    if quantisation(checkpoint.config) or size > min(_MOST_BYTES_ON_CPU, get_max_memory()["cpu"] / 2):
        return None
    return choose_placement(name, entry, extraction.model_copy(update={"device": "cpu"}))


def _sample(claim: str, size: tuple[int, int], folder: Path) -> Prompt:
    """The study's own data may not be here yet."""
    image = f"{size[0]}.png"
    across, around = Image.linear_gradient("L"), Image.radial_gradient("L")
    Image.merge("RGB", [across, around, across.rotate(90)]).resize(size).save(folder / image)
    parts = (("template", "Is this true of the chart? "), ("claim", claim), ("template", " Answer yes or no."))
    return Prompt(claim, 1, "", True, "", parts, image)
