"""What can be known of a checkpoint's folder without Transformers: its config.json, and hashes of its files."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from routeprobe.config.adapter import extra_weight_files
from routeprobe.config.models import ModelSettings
from routeprobe.core import layout
from routeprobe.core.digests import file_digest
from routeprobe.core.errors import InputError
from routeprobe.core.files import digest, read_text, write_text

_SUFFIXES = (".safetensors", ".bin", ".json", ".jinja", ".txt", ".model")
_SAMPLES, _SAMPLE_BYTES = 1024, 4096


def is_hub_name(checkpoint: str) -> bool:
    """Whether this names a model on the hub, and not a folder."""
    return not Path(checkpoint).exists() and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", checkpoint) is not None


def read_checkpoint_config(folder: Path) -> dict[str, Any]:
    """The content of the checkpoint's config.json."""
    if (folder / "adapter_config.json").exists():
        raise InputError(
            f"{folder} holds an adapter, which would lie unused. Keep the full weights and the adapter in folders of "
            "their own, and name them as the model's `checkpoint` and `adapter`."
        )
    text = read_text(folder / "config.json")
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / 'config.json'} is not a model's configuration: {error}") from None


def require_layer_count(name: str, model: ModelSettings, actual: int | None) -> None:
    """Refuse a registry entry whose `layers` differs from the checkpoint's own count."""
    if None not in (actual, model.layers) and actual != model.layers:
        raise InputError(
            f"model_registry.{name}.layers is {model.layers}, but the config.json of {model.checkpoint} "
            f"says {actual}. Set layers to {actual}."
        )


def declared_layer_count(folder: Path) -> int | None:
    """The decoder's number of layers, if config.json states it."""
    config = read_checkpoint_config(folder)
    count: int | None = (config.get("text_config") or config).get("num_hidden_layers")
    return count


def weights_fingerprint(model: ModelSettings, output: Path) -> dict[str, str]:
    """Hashes of the checkpoint and the adapter, for those that are folders on this machine."""
    parts = {}
    if Path(model.checkpoint).is_dir() and not model.is_served:
        sampled = _folder_digest(model.checkpoint, lambda path: file_digest(path, _sampled_digest))
        whole, note = _folder_digest(model.checkpoint, file_digest), output / layout.WEIGHTS / sampled
        # A sample stands for the first weights that were seen with it, and for no others.
        is_known_by_sample = whole != sampled and (not note.exists() or note.read_text() == whole)
        parts = {"weights": sampled, "whole": whole} if is_known_by_sample else {"weights": whole}
    if model.adapter and Path(model.adapter).is_dir():
        parts["adapter"] = _folder_digest(model.adapter, file_digest, extra_weight_files(Path(model.adapter)))
    return parts


def remember_weights(parts: dict[str, str], output: Path) -> None:
    """Note which whole weights a sample stands for, if it has not been seen before."""
    if "whole" in parts and not (note := output / layout.WEIGHTS / parts["weights"]).exists():
        write_text(note, parts["whole"])


def _folder_digest(folder: str, of_file: Callable[[Path], str], also: Iterable[Path] = ()) -> str:
    files = sorted({path for path in Path(folder).iterdir() if path.suffix in _SUFFIXES and path.is_file()}.union(also))
    return digest([(path.name, of_file(path)) for path in files])


def _sampled_digest(path: Path) -> str:
    """What the first release knew large files by. Its files are still matched to their weights with this."""
    size = path.stat().st_size
    if size <= 4 * _SAMPLES * _SAMPLE_BYTES:
        return digest(path.read_bytes())
    summary = hashlib.sha256(str(size).encode())
    with path.open("rb", buffering=0) as file:
        for sample in range(_SAMPLES):
            file.seek(sample * (size - _SAMPLE_BYTES) // (_SAMPLES - 1))
            summary.update(file.read(_SAMPLE_BYTES))
    return summary.hexdigest()
