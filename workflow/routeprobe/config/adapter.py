"""What can be known of an adapter's folder without PEFT: which of its files change the model."""

import re
from pathlib import Path

_WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth")
_NOT_BASE_WEIGHTS = re.compile("adapter_model|training_args|optimizer|scheduler|scaler|rng_state|sampler")


def extra_weight_files(folder: Path) -> list[Path]:
    """The files of weights beside the LoRA's own. Trainers put fully trained parts there, such as the projector."""
    files = sorted(path for path in folder.iterdir() if path.suffix in _WEIGHT_SUFFIXES and path.is_file())
    return [path for path in files if not _NOT_BASE_WEIGHTS.match(path.name) and not path.name.startswith(".")]
