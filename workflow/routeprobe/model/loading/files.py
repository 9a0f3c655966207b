"""Find a checkpoint's files, on the hub or in a folder. It needs neither torch nor Transformers."""

import json
from pathlib import Path

from routeprobe.config.models import ModelSettings
from routeprobe.core.errors import InputError
from routeprobe.core.files import read_text

_SMALL_FILES = ["*.json", "*.jinja", "*.txt", "*.model"]
_FIRST_FILES = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
]


def locate(name: str, model: ModelSettings) -> Path:
    """The folder with the model's configuration and processor."""
    return Path(model.checkpoint) if Path(model.checkpoint).is_dir() else download(name, model, model.revision, [])


def download(name: str, model: ModelSettings, revision: str | None, weights: list[str]) -> Path:
    """The folder in the hub's cache with the model's small files, and the weights that have these patterns."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError

    try:
        folder = snapshot_download(
            model.checkpoint, revision=revision, allow_patterns=_SMALL_FILES + weights, ignore_patterns=["*/*"]
        )
    except Exception as error:  # The hub client's errors share no base class.
        if any(isinstance(cause, GatedRepoError) for cause in (error, error.__cause__)):
            raise InputError(
                f"{name}: {model.checkpoint} is gated. Accept its licence on its page at huggingface.co, "
                "then log in on this machine with `hf auth login`."
            ) from None
        raise InputError(
            f"{name}: {model.checkpoint} is not a folder, and could not be downloaded: {str(error).splitlines()[0]}\n"
            f"  Fetch it by hand (hf download {model.checkpoint} --local-dir FOLDER), "
            f"and set model_registry.{name}.checkpoint to the folder."
        ) from None
    return Path(folder)


def require_whole_files(name: str, folder: Path) -> None:
    """Refuse a folder whose weights are missing or cut short."""
    from safetensors import SafetensorError, safe_open

    if not (shards := weight_files(name, folder)):
        raise InputError(f"{name}: {folder} holds no weights: it has no {_FIRST_FILES[0]}, and no index of shards")
    for shard in shards:
        if not shard.exists():
            raise InputError(f"{name}: the shard {shard} is missing. Copy or download the checkpoint again.")
        if shard.suffix == ".safetensors":
            try:
                safe_open(shard, "numpy")
            except SafetensorError:
                raise InputError(f"{name}: {shard} is truncated or damaged. Copy or download it again.") from None


def weight_files(name: str, folder: Path) -> list[Path]:
    """The files that hold a checkpoint's weights. Those that its index names may be absent."""
    first = next((folder / file for file in _FIRST_FILES if (folder / file).exists()), None)
    if first is None:
        return []
    if first.suffix != ".json":
        return [first]
    text = read_text(first)
    try:
        return [first.parent / file for file in sorted(set(json.loads(text)["weight_map"].values()))]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{name}: the index {first} is damaged. Copy or download it again.") from None
